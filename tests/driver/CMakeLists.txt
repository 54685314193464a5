heddle_test(driver LINKS random_schedule)
