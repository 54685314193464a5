heddle_library(memory USES support)
