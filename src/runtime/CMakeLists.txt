find_package(nlohmann_json REQUIRED)
find_path(DLPACK_HEADERS dlpack/dlpack.h REQUIRED)
find_program(FLATC flatc REQUIRED)
find_library(PTHREADPOOL pthreadpool REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/runtime/manifest_generated.h
  COMMAND ${FLATC} --cpp -o ${generated}/runtime ${CMAKE_CURRENT_SOURCE_DIR}/manifest.fbs
  DEPENDS manifest.fbs)

heddle_library(runtime
  GENERATED ${generated}/runtime/manifest_generated.h
  USES support
  LINKS nlohmann_json::nlohmann_json ${PTHREADPOOL} ${CMAKE_DL_LIBS})
target_include_directories(heddle_runtime SYSTEM PRIVATE ${generated})
target_include_directories(heddle_runtime SYSTEM PUBLIC $<BUILD_INTERFACE:${DLPACK_HEADERS}>)
add_library(Heddle::runtime ALIAS heddle_runtime)
# A streamed run takes the checksum of every weight that it reads, in every kind of build.
set_source_files_properties(container.cpp PROPERTIES COMPILE_OPTIONS -O2)
