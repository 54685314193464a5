# A user's project. tests/python/test_install.py builds it against an installed Heddle.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C CXX)

find_package(Heddle 0.1 REQUIRED)

add_executable(compile compile.cpp)
target_link_libraries(compile PRIVATE Heddle::compiler)
add_executable(run run.cpp)
target_link_libraries(run PRIVATE Heddle::runtime)
add_executable(load_in_c load.c)
target_link_libraries(load_in_c PRIVATE Heddle::c)
