#include "importer/formula.h"

#include <cctype>

#include "tir/analyzer.h"
#include "tir/fraction.h"

namespace heddle::importer {
namespace {

using tir::Expr;
using tir::Fraction;

/// With these, neither the stack nor the expanded products grow far.
constexpr size_t longest_formula = 200;
constexpr size_t most_digits = 9;

struct NotAFormula {};

class FormulaReader {
 public:
  FormulaReader(std::string_view text, const ExtentLookup& lookup) : rest_(text), lookup_(lookup) {}

  Expr whole() {
    const Fraction value = sum();
    skip_spaces();
    if (!rest_.empty()) throw NotAFormula{};
    return simplify(value.floor());
  }

 private:
  Fraction sum() {
    for (Fraction value = product();;) {
      if (take("+")) {
        value = value + product();
      } else if (take("-")) {
        value = value - product();
      } else {
        return value;
      }
    }
  }

  Fraction product() {
    for (Fraction value = factor();;) {
      if (take("*")) {
        value = value * factor();
      } else if (take("//")) {
        value = {(value / factor()).floor()};
      } else if (take("/")) {
        value = value / factor();
      } else if (take("%")) {
        value = {floor_mod(value.floor(), factor().floor())};
      } else {
        return value;
      }
    }
  }

  Fraction factor() {
    if (take("-")) return -factor();
    const Fraction base = take("(") ? closed(sum()) : named(word());
    return take("**2") ? base * base : base;
  }

  Fraction named(const std::string& name) {
    if (take("(")) return closed(function(name));
    if (name.size() <= most_digits && name.find_first_not_of("0123456789") == std::string::npos)
      return {int64_t{std::stoi(name)}};
    if (const std::optional<Expr> extent = lookup_(name)) return {*extent};
    throw NotAFormula{};
  }

  Fraction function(const std::string& name) {
    const Fraction first = sum();
    if (name == "floor") return {first.floor()};
    if (name == "ceiling" || name == "ceil") return {first.ceil()};
    if (!take(",")) throw NotAFormula{};
    const Expr second = sum().floor();
    if (name == "Max" || name == "max") return {max(first.floor(), second)};
    if (name == "Min" || name == "min") return {min(first.floor(), second)};
    if (name == "Mod") return {floor_mod(first.floor(), second)};
    throw NotAFormula{};
  }

  Fraction closed(Fraction value) {
    if (!take(")")) throw NotAFormula{};
    return value;
  }

  std::string word() {
    skip_spaces();
    std::string letters;
    for (; !rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_[0])) != 0 || rest_[0] == '_');
         rest_.remove_prefix(1))
      letters += rest_[0];
    if (letters.empty()) throw NotAFormula{};
    return letters;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  std::string_view rest_;
  const ExtentLookup& lookup_;
};

}  // namespace

std::optional<Expr> read_formula(const std::string& text, const ExtentLookup& lookup) {
  if (text.size() > longest_formula) return std::nullopt;
  try {
    return FormulaReader(text, lookup).whole();
  } catch (const NotAFormula&) {
    return std::nullopt;
  }
}

}  // namespace heddle::importer
