heddle_library(memory USES support)
# The search races a clock, in every kind of build.
set_source_files_properties(search.cpp PROPERTIES COMPILE_OPTIONS -O2)
