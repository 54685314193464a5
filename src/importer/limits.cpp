#include "importer/limits.h"

#include <algorithm>

#include "support/error.h"
#include "tir/printer.h"
#include "topi/tensor.h"

namespace heddle::importer {

void require_within_limits(std::string_view what, const tir::Buffer& tensor) {
  require_few_axes(what, tensor.shape().size());
  double elements = 1;
  for (const tir::Expr& extent : tensor.shape()) {
    require_modest_formula(what, extent);
    const int64_t size = extent.as_int().value_or(1);
    if (size < 0) fail("the size of {} overflows: {}", what, topi::shape_text(tensor.shape()));
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (elements > topi::most_elements)
    fail("{} is {}, and the limit is 2^48 elements", what, tir::type_text(tensor.dtype(), tensor.shape()));
}

void require_few_axes(std::string_view what, size_t axes) {
  if (axes > most_axes) fail("{} has {} axes, and the limit is {}", what, axes, most_axes);
}

void require_modest_formula(std::string_view what, const tir::Expr& formula) {
  if (formula->tree_size > most_formula_terms) {
    fail("{} depends on open dimensions through a formula of more than {} terms; give them fixed sizes", what,
         most_formula_terms);
  }
}

}  // namespace heddle::importer
