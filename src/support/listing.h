#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "support/error.h"

namespace heddle {

/// The first few names in quotes, for an error to offer.
inline std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t most_shown = 12;
  const std::span shown = std::span(names).first(std::min(names.size(), most_shown));
  return join(shown, [](const std::string& name) { return '"' + name + '"'; }) +
         (names.size() > most_shown ? fmt::format(" and {} more", names.size() - most_shown) : "");
}

}  // namespace heddle
