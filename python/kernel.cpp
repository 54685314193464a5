#include "bindings.h"

namespace heddle {

void bind_kernel(nanobind::module_& /*module*/) {}

}  // namespace heddle
