#include "emulator/code.h"
#include "emulator/ptx/syntax.h"
#include "fuzz/harness.h"

void heddle::fuzz(std::string_view input) {
  emulator::Memory memory;
  const auto code = emulator::read_ptx(std::string(input), memory);
  for (const auto& [name, function] : emulator::ptx::parse(input).functions) {
    if (function.is_kernel) code->decode(std::string(name));
  }
}
