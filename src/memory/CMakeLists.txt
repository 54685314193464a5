heddle_library(memory USES support)
# The searches race a clock, in every kind of build.
set_source_files_properties(search.cpp squeezer.cpp PROPERTIES COMPILE_OPTIONS -O2)
