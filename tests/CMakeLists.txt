find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

foreach(folder support runtime c_api tir schedule topi relay importer memory codegen emulator tune driver)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(fuzz)

# Compiled here only so that the linter sees them.
add_library(consumer OBJECT consumer/compile.cpp consumer/load.c consumer/run.cpp)
target_link_libraries(consumer PRIVATE Heddle::compiler)

if(HEDDLE_SANITIZE)
  add_subdirectory(sanitizers)
endif()
