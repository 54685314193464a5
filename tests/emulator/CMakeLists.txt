heddle_test(emulator)
