heddle_test(halide LINKS heddle_topi)
