find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(ZLIB REQUIRED)
find_library(HEDDLE_LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(HEDDLE_LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
find_library(HEDDLE_ZSTD zstd REQUIRED)

heddle_library(codegen
  EXCEPT "/codegen/halide/[^/]*$"
  USES tir
  LINKS ${HEDDLE_LLD_ELF} ${HEDDLE_LLD_COMMON} LLVM ZLIB::ZLIB ${HEDDLE_ZSTD} ${CMAKE_DL_LIBS})
target_include_directories(heddle_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

add_subdirectory(halide)
