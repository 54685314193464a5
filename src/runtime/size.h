#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace heddle::runtime {

/// An extent that is known only when a program runs: an input's, a measured one, a loop's counter or the
/// rank.
struct Dimension {
  std::string name;
  int64_t min = 0;
  int64_t max = 0;
};

/// An integer formula over a program's dimensions. Conditions give 0 or 1, and dividing by 0 gives 0.
class Size {
 public:
  /// Module files store these numbers. From `add` to `either`, each takes two operands.
  enum class Op : uint8_t {
    constant,
    dim,
    add,
    sub,
    mul,
    div,
    rem,
    floor_div,
    floor_mod,
    min,
    max,
    eq,
    ne,
    lt,
    le,
    both,
    either,
    select
  };
  struct Term {
    Op op = Op::constant;
    int64_t value = 0;  ///< The constant, or the index of the dimension.
  };

  Size(int64_t value = 0) : terms_{{Op::constant, value}} {}
  /// Each term comes after its operands.
  explicit Size(std::vector<Term> terms) : terms_(std::move(terms)) {}
  static Size dim(int64_t index) { return Size(std::vector<Term>{{Op::dim, index}}); }

  const std::vector<Term>& terms() const { return terms_; }
  std::optional<int64_t> as_constant() const { return only(Op::constant); }
  std::optional<int64_t> as_dim() const { return only(Op::dim); }
  /// Whether it is one whole formula that names only the first `dims` dimensions.
  bool is_well_formed(size_t dims) const;

  int64_t operator()(std::span<const int64_t> dims) const;
  /// "past + seq".
  std::string to_text(std::span<const Dimension> dims) const;

 private:
  std::optional<int64_t> only(Op op) const;

  std::vector<Term> terms_;
};

}  // namespace heddle::runtime
