# A sanitizer's runtime must be in the executable. This stands in for the Python of the environment, so that
# other programs which the tests start are left alone, as they would not be by LD_PRELOAD.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Embed)
add_executable(sanitized_python python.cpp)
target_link_libraries(sanitized_python PRIVATE Python::Python)
set_target_properties(sanitized_python PROPERTIES OUTPUT_NAME python
                                                  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(part pyvenv.cfg lib)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH bin)
  file(CREATE_LINK ${bin}/../${part} ${PROJECT_BINARY_DIR}/${part} SYMBOLIC)
endforeach()
