# Read before project(). Every way to build Heddle has the same defaults, so that ccache serves one from another:
# `pip install .` after scripts/test.sh compiles almost nothing.
find_program(HEDDLE_CLANG clang-22)
find_program(HEDDLE_CLANGXX clang++-22)
if(HEDDLE_CLANG AND HEDDLE_CLANGXX AND NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CXX})
  set(CMAKE_C_COMPILER ${HEDDLE_CLANG})
  set(CMAKE_CXX_COMPILER ${HEDDLE_CLANGXX})
endif()

find_program(HEDDLE_CCACHE ccache)
if(HEDDLE_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER AND NOT DEFINED ENV{CMAKE_CXX_COMPILER_LAUNCHER})
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_IGNOREOPTIONS=-Werror ${HEDDLE_CCACHE})
endif()

# A model's time is in its kernels, which these flags do not reach. The few hot files ask for more themselves.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_CXX_FLAGS_INIT -O1)
endif()
