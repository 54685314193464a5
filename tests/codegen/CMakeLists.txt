heddle_test(codegen LINKS heddle_emulator heddle_runtime random_schedule)

if(TARGET heddle_halide)
  add_subdirectory(halide)
endif()
