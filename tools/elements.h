#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "heddle/array.h"

namespace heddle::tools {

double element_at(const Array& array, int64_t position);
/// Rounds a 16-bit float towards zero, and an integer down. `value` is finite and fits.
void set_element(const Array& array, int64_t position, double value);

/// Says where and by how much `actual` differs, if it does. Integers must be equal, as must infinities and
/// the places of NaNs. Other floats may differ by rounding, `slack` times what one kernel is allowed.
std::optional<std::string> find_difference(const Array& actual, const Array& expected, double slack = 1);

/// The slack that a result of that type needs if it was compiled at a precision such as "f16".
double slack_for(DType dtype, std::string_view precision);

}  // namespace heddle::tools
