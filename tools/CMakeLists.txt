find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(MINIZIP minizip REQUIRED)

foreach(script bundle_script peer_script)
  file(READ ${script}.py ${script})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.py)
endforeach()
configure_file(scripts.h.in scripts.h @ONLY)

# The report page, with its styles and scripts in it.
function(read_page_files variable)
  set(joined "")
  foreach(name ${ARGN})
    file(READ page/${name} text)
    string(APPEND joined "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()
read_page_files(page_style page.css)
read_page_files(page_script common.js model.js overview.js table.js graph.js roofline.js memory.js sharding.js
                details.js main.js)
read_page_files(page_html page.html)
string(CONFIGURE "${page_html}" page_html @ONLY)
configure_file(page/page.h.in page.h @ONLY)

add_library(heddle_run_command STATIC bundle.cpp check_log.cpp command_line.cpp elements.cpp files.cpp
                                      input_files.cpp onnx_writer.cpp run.cpp signals.cpp tensor_proto.cpp)
target_compile_definitions(heddle_run_command PRIVATE HEDDLE_VERSION="${PROJECT_VERSION}")
target_include_directories(heddle_run_command PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(heddle_run_command PUBLIC Heddle::runtime CLI11::CLI11
                                         PRIVATE nlohmann_json::nlohmann_json ${MINIZIP})

add_executable(heddle-run heddle_run_main.cpp)
target_link_libraries(heddle-run PRIVATE heddle_run_command)
set(targets heddle_run_command heddle-run)

if(NOT HEDDLE_RUNTIME_ONLY)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  get_target_property(run_sources heddle_run_command SOURCES)
  list(REMOVE_ITEM sources ${run_sources} heddle_main.cpp heddle_run_main.cpp heddle_worker_main.cpp)
  add_library(heddle_commands STATIC ${sources})
  target_include_directories(heddle_commands INTERFACE .)
  target_link_libraries(heddle_commands PUBLIC Heddle::compiler
                                        PRIVATE heddle_run_command nlohmann_json::nlohmann_json)

  add_executable(heddle heddle_main.cpp)
  target_link_libraries(heddle PRIVATE heddle_commands)

  add_executable(heddle-worker heddle_worker_main.cpp)
  target_link_libraries(heddle-worker PRIVATE heddle_emulator)
  add_dependencies(heddle_commands heddle-worker)
  list(APPEND targets heddle_commands heddle heddle-worker)
endif()

set_target_properties(${targets} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(target ${targets})
  heddle_enable_warnings(${target})
endforeach()
