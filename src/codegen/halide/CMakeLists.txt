# Not find_package(Halide), which would replace LLVM 22's variables with those of Halide's LLVM.
find_path(HEDDLE_HALIDE_INCLUDE Halide.h PATH_SUFFIXES halide14)
find_library(HEDDLE_HALIDE_LIBRARY Halide14)
if(NOT HEDDLE_HALIDE_INCLUDE OR NOT HEDDLE_HALIDE_LIBRARY)
  message(STATUS "The Halide bridge is left out: install libhalide14-0-dev to build it")
  return()
endif()
cmake_path(REPLACE_FILENAME HEDDLE_HALIDE_LIBRARY halide14 OUTPUT_VARIABLE plugins)
find_package(CLI11 REQUIRED)

heddle_library(halide EXCEPT "/main\\.cpp$" USES tir LINKS ${HEDDLE_HALIDE_LIBRARY})
target_include_directories(heddle_halide SYSTEM PRIVATE ${HEDDLE_HALIDE_INCLUDE})
target_compile_definitions(heddle_halide PRIVATE HEDDLE_HALIDE_PLUGINS="${plugins}")

add_executable(heddle-halide main.cpp)
target_link_libraries(heddle-halide PRIVATE heddle_halide CLI11::CLI11)
set_target_properties(heddle-halide PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
heddle_enable_warnings(heddle-halide)
