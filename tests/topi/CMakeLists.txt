heddle_test(topi LINKS random_schedule)
