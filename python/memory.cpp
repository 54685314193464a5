#include "bindings.h"

namespace heddle {

void bind_memory(nanobind::module_& /*module*/) {}

}  // namespace heddle
