#include "bindings.h"

namespace heddle {

void bind_autodiff(nanobind::module_& /*module*/) {}

}  // namespace heddle
