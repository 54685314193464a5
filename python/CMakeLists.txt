find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(heddle_python NB_DOMAIN heddle NB_SUPPRESS_WARNINGS ${bindings})
target_compile_definitions(heddle_python PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(heddle_python PRIVATE heddle_commands)
# Other extensions in the process carry their own ONNX, protobuf or LLVM. None may bind to ours.
target_link_options(heddle_python PRIVATE LINKER:--exclude-libs,ALL)
heddle_enable_warnings(heddle_python)

# With links to the sources beside the extension, PYTHONPATH=<build>/python imports the package as it is edited.
set(package ${CMAKE_CURRENT_BINARY_DIR}/heddle)
set_target_properties(heddle_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/heddle heddle/*.py)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/heddle/${source} ${package}/${source} SYMBOLIC)
endforeach()
