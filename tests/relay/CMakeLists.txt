heddle_test(relay LINKS rapidcheck)
