heddle_test(relay)
