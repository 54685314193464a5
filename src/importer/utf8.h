#pragma once

#include <string>
#include <string_view>

namespace heddle::importer {

/// The text with each byte that is null, or no part of a UTF-8 character, written as `\xe9`. Protobuf does
/// not check names, but Python, JSON and LLVM do.
std::string as_utf8(std::string_view text);

}  // namespace heddle::importer
