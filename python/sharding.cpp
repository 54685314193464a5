#include "bindings.h"

namespace heddle {

void bind_sharding(nanobind::module_& /*module*/) {}

}  // namespace heddle
