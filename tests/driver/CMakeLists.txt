heddle_test(driver LINKS random_schedule)

find_program(HEDDLE_CLANG clang-22 clang)
find_program(HEDDLE_QEMU qemu-aarch64)
set_property(SOURCE instruction_sets_test.cpp PROPERTY COMPILE_DEFINITIONS
  HEDDLE_CLANG="${HEDDLE_CLANG}"
  HEDDLE_QEMU="${HEDDLE_QEMU}"
  HEDDLE_AARCH64_ROOT="/usr/aarch64-linux-gnu"
  HEDDLE_AARCH64_HARNESS="${CMAKE_CURRENT_SOURCE_DIR}/aarch64/harness.c")
