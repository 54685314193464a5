#include "driver/source.h"
#include "heddle/heddle.h"

namespace heddle {

std::string Graph::describe_producer(const std::string& /*value*/) const { return ""; }

}  // namespace heddle
