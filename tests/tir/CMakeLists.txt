heddle_test(tir LINKS rapidcheck)
