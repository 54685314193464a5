#include <stdexcept>

#include "fuzz/harness.h"
#include "tir/parser.h"
#include "tir/printer.h"

void heddle::fuzz(std::string_view input) {
  const std::string printed = tir::to_text(tir::parse_func(input));
  try {
    tir::parse_func(printed);
  } catch (const Error& error) {
    throw std::logic_error(printed + "was printed, and does not parse: " + error.what());
  }
}
