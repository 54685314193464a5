heddle_library(schedule USES tir)
