heddle_library(support)
