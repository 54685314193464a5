heddle_test(support)
