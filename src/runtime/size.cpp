#include "runtime/size.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/math.h"

namespace heddle::runtime {
namespace {

using Op = Size::Op;

size_t arity(Op op) { return op == Op::select ? 3 : op >= Op::add ? 2 : 0; }

int64_t apply(Op op, int64_t a, int64_t b) {
  if (op >= Op::div && op <= Op::floor_mod && b == 0) return 0;
  // The least integer has no such quotient, and the processor would trap.
  if (op >= Op::div && op <= Op::floor_mod && b == -1)
    return op == Op::div || op == Op::floor_div ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : 0;
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::rem: return a % b;
    case Op::floor_div: return floor_div(a, b);
    case Op::floor_mod: return floor_mod(a, b);
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    case Op::both: return a != 0 && b != 0;
    default: return a != 0 || b != 0;
  }
}

/// Takes the formula that ends `terms` off them, and combines its parts from the leaves up.
template <class T, class Combine>
T fold(std::span<const Size::Term>& terms, const Combine& combine) {
  const Size::Term& term = terms.back();
  terms = terms.first(terms.size() - 1);
  std::array<T, 3> operands{};
  for (size_t i = arity(term.op); i-- > 0;) operands[i] = fold<T>(terms, combine);
  return combine(term, operands);
}

}  // namespace

std::optional<int64_t> Size::only(Op op) const {
  return terms_.size() == 1 && terms_[0].op == op ? std::optional(terms_[0].value) : std::nullopt;
}

bool Size::is_well_formed(size_t dims) const {
  size_t depth = 0;
  for (const auto& [op, value] : terms_) {
    if (op > Op::select || depth < arity(op) || (op == Op::dim && static_cast<size_t>(value) >= dims))
      return false;
    depth = depth - arity(op) + 1;
  }
  return depth == 1;
}

int64_t Size::operator()(std::span<const int64_t> dims) const {
  std::span<const Term> terms = terms_;
  return fold<int64_t>(terms, [&](const Term& term, const std::array<int64_t, 3>& x) {
    if (term.op == Op::constant) return term.value;
    if (term.op == Op::dim) return dims[term.value];
    return term.op == Op::select ? x[x[0] != 0 ? 1 : 2] : apply(term.op, x[0], x[1]);
  });
}

std::string Size::to_text(std::span<const Dimension> dims) const {
  static constexpr std::array symbols{"",    "",    "+",  "-",  "*", "/",  "%",   "//", "%",
                                      "min", "max", "==", "!=", "<", "<=", "and", "or"};
  std::span<const Term> terms = terms_;
  const std::string text =
      fold<std::string>(terms, [&](const Term& term, const std::array<std::string, 3>& x) {
        if (term.op == Op::constant) return std::to_string(term.value);
        if (term.op == Op::dim) return dims[term.value].name;
        if (term.op == Op::select) return fmt::format("({} if {} else {})", x[1], x[0], x[2]);
        const char* symbol = symbols.at(static_cast<size_t>(term.op));
        if (term.op == Op::min || term.op == Op::max) return fmt::format("{}({}, {})", symbol, x[0], x[1]);
        return fmt::format("({} {} {})", x[0], symbol, x[1]);
      });
  return terms_.size() > 1 && text.starts_with('(') ? text.substr(1, text.size() - 2) : text;
}

}  // namespace heddle::runtime
