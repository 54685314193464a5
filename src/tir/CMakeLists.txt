heddle_library(tir USES support)
