function(heddle_enable_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                                           $<$<BOOL:${HEDDLE_WARNINGS_AS_ERRORS}>:-Werror>)
  # Clang reports a deprecated call inside libstdc++ 12's own std::stable_sort and std::inplace_merge.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

# heddle_library(<folder> [EXCEPT <regex>] [GENERATED <files>] [USES <folders>] [LINKS <private dependencies>])
# builds every source file under the folder.
function(heddle_library folder)
  cmake_parse_arguments(ARG "" "EXCEPT" "GENERATED;USES;LINKS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCEPT}")
  endif()
  list(TRANSFORM ARG_USES PREPEND heddle_)
  add_library(heddle_${folder} STATIC ${sources} ${ARG_GENERATED})
  target_include_directories(heddle_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_features(heddle_${folder} PUBLIC cxx_std_20)
  target_link_libraries(heddle_${folder} PUBLIC fmt::fmt ${ARG_USES} PRIVATE ${ARG_LINKS})
  heddle_enable_warnings(heddle_${folder})
endfunction()

# heddle_test(<folder> [LINKS <targets>]) builds the folder's *_test.cpp into <folder>_test, against src/<folder>.
function(heddle_test folder)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${folder}_test PRIVATE heddle_${folder} ${ARG_LINKS} GTest::gmock GTest::gtest_main)
  heddle_enable_warnings(${folder}_test)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT HEDDLE_CACHE_SIZE=0)
endfunction()
