# tests/python/test_c_api.py compiles a module for this program, and runs it.
add_executable(c_api_check check.c)
set_target_properties(c_api_check PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_options(c_api_check PRIVATE -pedantic)
target_link_libraries(c_api_check PRIVATE Heddle::c)
heddle_enable_warnings(c_api_check)
