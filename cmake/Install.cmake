# What `cmake --install` gives: the commands, the headers, and shared libraries for find_package(Heddle).
# They hide what Heddle is built from, so a user's project needs no LLVM, ONNX or fmt of its own.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# heddle_shared_library(<name> <folders>) joins the folders into Heddle::<name>. The last uses the others.
function(heddle_shared_library name)
  cmake_parse_arguments(ARG "" "ON_TOP_OF" "" ${ARGN})
  set(folders ${ARG_UNPARSED_ARGUMENTS})
  list(GET folders -1 top)
  list(TRANSFORM folders REPLACE ".+" "$<TARGET_OBJECTS:heddle_\\0>")
  set(target heddle_shared_${name})
  add_library(${target} SHARED ${folders})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC ${ARG_ON_TOP_OF} PRIVATE heddle_${top})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME heddle_${name} EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN
                                             VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

heddle_shared_library(runtime support runtime)
set_target_properties(heddle_c PROPERTIES EXPORT_NAME c)
set(libraries heddle_shared_runtime heddle_c)
set(programs heddle-run)
if(NOT HEDDLE_RUNTIME_ONLY)
  heddle_shared_library(compiler tir schedule topi relay importer memory codegen emulator tune driver
                        ON_TOP_OF heddle_shared_runtime)
  list(APPEND libraries heddle_shared_compiler)
  list(APPEND programs heddle heddle-worker)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Heddle)
install(TARGETS ${programs})
install(TARGETS ${libraries} EXPORT HeddleTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/heddle TYPE INCLUDE)
install(EXPORT HeddleTargets NAMESPACE Heddle:: DESTINATION ${package_folder})
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/HeddleConfig.cmake ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake DESTINATION ${package_folder})
