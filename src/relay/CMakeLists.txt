heddle_library(relay USES topi)
