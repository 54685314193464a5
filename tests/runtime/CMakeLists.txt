heddle_test(runtime)
target_compile_definitions(runtime_test PRIVATE ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}")

foreach(factor 1 2)
  add_library(test_kernels_${factor} MODULE kernels.cpp)
  target_include_directories(test_kernels_${factor} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(test_kernels_${factor} PRIVATE FACTOR=${factor})
  heddle_enable_warnings(test_kernels_${factor})
  add_dependencies(runtime_test test_kernels_${factor})
endforeach()

add_subdirectory(gpu)
