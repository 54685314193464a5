# Each stand-in is compiled against its vendor's header, so it is built where that header is installed.
find_path(CUDA_DRIVER_HEADERS cuda.h HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include)
find_path(HIP_HEADERS hip/hip_runtime_api.h HINTS /opt/rocm/include)

function(add_card_test family source file_name headers)
  add_library(fake_${family} SHARED ${source} fake_machine.cpp)
  set_target_properties(fake_${family} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file_name})
  target_include_directories(fake_${family} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(fake_${family} SYSTEM PRIVATE ${headers})
  target_compile_definitions(fake_${family} PRIVATE __HIP_PLATFORM_AMD__)
  # The runtime calls these through its own types for the handles, as it does the vendors' libraries.
  target_compile_options(fake_${family} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  heddle_enable_warnings(fake_${family})

  set(test ${family}_card_test)
  add_executable(${test} card_test.cpp)
  string(TOUPPER ${family} upper)
  target_compile_definitions(${test} PRIVATE FAMILY="${family}" FAMILY_IS_${upper}
                                             ARCHITECTURE="${CMAKE_SYSTEM_PROCESSOR}")
  target_include_directories(${test} PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(${test} PRIVATE heddle_run_command heddle_runtime fake_${family} GTest::gmock
                                        GTest::gtest_main)
  # The sample program reads its CPU kernels from beside the test.
  set_target_properties(${test} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
  add_dependencies(${test} test_kernels_1 test_kernels_2)
  heddle_enable_warnings(${test})
  gtest_discover_tests(${test} TEST_PREFIX ${family}. DISCOVERY_MODE PRE_TEST)
endfunction()

if(CUDA_DRIVER_HEADERS)
  add_card_test(cuda fake_cuda.cpp libcuda.so.1 ${CUDA_DRIVER_HEADERS})
endif()
if(HIP_HEADERS)
  add_card_test(rocm fake_hip.cpp libamdhip64.so ${HIP_HEADERS})
endif()

find_path(NCCL_HEADERS nccl.h HINTS ${CUDA_DRIVER_HEADERS})
if(CUDA_DRIVER_HEADERS AND NCCL_HEADERS AND EXISTS ${CUDA_DRIVER_HEADERS}/crt)
  add_library(fake_nccl SHARED fake_nccl.cpp)
  set_target_properties(fake_nccl PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME libnccl.so.2)
  target_include_directories(fake_nccl SYSTEM PRIVATE ${CUDA_DRIVER_HEADERS} ${NCCL_HEADERS})
  target_link_libraries(fake_nccl PRIVATE fake_cuda)
  heddle_enable_warnings(fake_nccl)

  add_executable(nccl_test nccl_test.cpp)
  target_include_directories(nccl_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Nothing names a symbol of the stand-in, which must be loaded for the runtime to find it.
  target_link_options(nccl_test PRIVATE LINKER:--no-as-needed)
  target_link_libraries(nccl_test PRIVATE heddle_runtime fake_cuda fake_nccl GTest::gmock GTest::gtest_main)
  heddle_enable_warnings(nccl_test)
  gtest_discover_tests(nccl_test DISCOVERY_MODE PRE_TEST)
endif()
