#include "importer/utf8.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>

namespace heddle::importer {
namespace {

/// The bytes in the character that starts the text, or 0 if it is malformed.
size_t character_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length == 0) return first == 0 ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char character : text.substr(1, length - 1)) {
    const auto byte = static_cast<uint8_t>(character);
    if (std::countl_one(byte) != 1) return 0;
    code = code << 6U | (byte & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> least_of_length{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least_of_length.at(length) && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string as_utf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    result += length > 0 ? text.substr(0, length) : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace heddle::importer
