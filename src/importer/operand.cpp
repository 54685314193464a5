#include "importer/operand.h"

#include <array>

#include "support/error.h"

namespace heddle::importer {
namespace {

template <class Kind>
const Kind& require_kind(const Operand& operand, std::string_view what) {
  static constexpr std::array kinds = {"an empty optional", "a tensor", "a sequence"};
  if (const auto* found = std::get_if<Kind>(&operand)) return *found;
  fail("{} is {}, and only {} is supported there", what, kinds.at(operand.index()),
       kinds.at(Operand(Kind()).index()));
}

}  // namespace

const Tensor& tensor_in(const Operand& operand, std::string_view what) {
  return require_kind<Tensor>(operand, what);
}

const Sequence& sequence_in(const Operand& operand, std::string_view what) {
  return require_kind<Sequence>(operand, what);
}

}  // namespace heddle::importer
