heddle_test(memory)
