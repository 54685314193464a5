heddle_test(tune LINKS heddle_driver)
add_dependencies(tune_test heddle-worker)

# A worker whose card is the stand-in for HIP's.
if(TARGET fake_rocm)
  add_executable(fake_card_worker fake_card_worker.cpp)
  target_include_directories(fake_card_worker PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fake_card_worker PRIVATE heddle_runtime fake_rocm)
  heddle_enable_warnings(fake_card_worker)
  add_dependencies(tune_test fake_card_worker)
  target_compile_definitions(tune_test PRIVATE FAKE_CARD_WORKER="$<TARGET_FILE:fake_card_worker>")
endif()
