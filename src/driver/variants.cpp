#include "driver/variants.h"

#include <algorithm>
#include <string>
#include <vector>

#include "driver/machine_code.h"
#include "support/error.h"

namespace heddle::driver {

Module compile_variants(const Graph& graph, const CompileOptions& options) {
  for (const std::string& target : options.targets) {
    resolve_target(target);  // A wrong one is refused before any is compiled.
    if (std::ranges::count(options.targets, target) > 1) fail("the target \"{}\" is given twice", target);
  }
  std::vector<Module> variants;
  for (std::string target : options.targets) {
    CompileOptions one = options;
    one.target = target;
    one.targets.clear();
    std::ranges::replace(target, ':', '-');
    if (!one.dump_dir.empty() && options.targets.size() > 1) one.dump_dir /= target;
    variants.push_back(compile(graph, one));
  }
  return Module(variants);
}

}  // namespace heddle::driver
