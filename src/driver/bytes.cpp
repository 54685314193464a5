#include <charconv>
#include <map>

#include "heddle/heddle.h"
#include "support/error.h"

namespace heddle {

int64_t parse_bytes(const std::string& text) {
  static const std::map<std::string_view, double> units{
      {"", 1},      {"B", 1},        {"kB", 1e3},     {"KB", 1e3},     {"MB", 1e6},    {"GB", 1e9},
      {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  double count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  std::string_view unit_name(end, text.data() + text.size());
  if (unit_name.starts_with(' ')) unit_name.remove_prefix(1);
  const auto unit = units.find(unit_name);
  const bool is_amount =
      error == std::errc() && unit != units.end() && count >= 0 && count * unit->second < 0x1p62;
  if (!is_amount) fail("\"{}\" is not an amount of memory, such as 128MiB, 2GB or a number of bytes", text);
  return static_cast<int64_t>(count * unit->second);
}

}  // namespace heddle
