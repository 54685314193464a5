add_library(random_schedule STATIC random_schedule.cpp)
target_include_directories(random_schedule PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(random_schedule PUBLIC heddle_schedule rapidcheck GTest::gtest)
heddle_enable_warnings(random_schedule)

heddle_test(schedule LINKS random_schedule)
