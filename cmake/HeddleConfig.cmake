# Defines Heddle::runtime, Heddle::c and, unless only the runtime was built, Heddle::compiler.
find_path(Heddle_DLPACK_HEADERS dlpack/dlpack.h)
if(NOT Heddle_DLPACK_HEADERS)
  set(Heddle_FOUND FALSE)
  set(Heddle_NOT_FOUND_MESSAGE "Heddle's headers need dlpack/dlpack.h; install libdlpack-dev")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/HeddleTargets.cmake)
set_property(TARGET Heddle::runtime Heddle::c APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${Heddle_DLPACK_HEADERS})
