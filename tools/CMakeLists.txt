find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(READ bundle_script.py bundle_script)
configure_file(bundle_script.h.in bundle_script.h @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bundle_script.py)

add_library(heddle_run_command STATIC bundle.cpp check_log.cpp command_line.cpp elements.cpp files.cpp run.cpp)
target_compile_definitions(heddle_run_command PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
target_include_directories(heddle_run_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heddle_run_command PUBLIC Heddle::runtime CLI11::CLI11 PRIVATE nlohmann_json::nlohmann_json)

add_executable(heddle-run heddle_run_main.cpp)
target_link_libraries(heddle-run PRIVATE heddle_run_command)
set(targets heddle_run_command heddle-run)

if(NOT HEDDLE_RUNTIME_ONLY)
  add_library(heddle_commands STATIC bench.cpp case_model.cpp cases.cpp check.cpp commands.cpp compile_flags.cpp
                                     counters.cpp inspect.cpp onnx_writer.cpp random_inputs.cpp sharding_flags.cpp)
  target_include_directories(heddle_commands INTERFACE .)
  target_link_libraries(heddle_commands PUBLIC Heddle::compiler
                                        PRIVATE heddle_run_command nlohmann_json::nlohmann_json)

  add_executable(heddle heddle_main.cpp)
  target_link_libraries(heddle PRIVATE heddle_commands)
  list(APPEND targets heddle_commands heddle)
endif()

set_target_properties(${targets} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(target ${targets})
  heddle_enable_warnings(${target})
endforeach()
