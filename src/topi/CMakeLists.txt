heddle_library(topi USES schedule)
