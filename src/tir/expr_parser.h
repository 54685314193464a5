#pragma once

#include <charconv>
#include <functional>
#include <map>
#include <unordered_map>

#include "tir/expr.h"
#include "tir/lexer.h"

namespace heddle::tir {

/// The half of the parser that reads expressions. parser.cpp has the other.
class ExprParser {
 public:
  explicit ExprParser(std::string_view text) : lexer_(text) {}

  Var declare(const Var& var) { return vars_[var->name] = var; }
  void finish() { lexer_.expect(""); }
  Expr expr();

 protected:
  /// Counts one level of recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(ExprParser& parser);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --parser_.nesting_; }

   private:
    ExprParser& parser_;
  };

  /// An expression in which a literal takes the type of `target`.
  Expr value_for(const Expr& target);
  Expr element();
  std::vector<Expr> exprs(std::string_view open, std::string_view close);
  DType dtype();
  /// Gives a type error the position of its operator.
  Expr located(const Lexer& place, const std::function<Expr()>& build);

  template <class Item>
  std::vector<std::invoke_result_t<Item>> separated(const Item& item) {
    std::vector<std::invoke_result_t<Item>> items{item()};
    while (lexer_.accept(",")) items.push_back(item());
    return items;
  }

  template <class Item>
  std::vector<std::invoke_result_t<Item>> list(std::string_view open, std::string_view close,
                                               const Item& item) {
    lexer_.expect(open);
    if (lexer_.accept(close)) return {};
    auto items = separated(item);
    lexer_.expect(close);
    return items;
  }

  template <class Number>
  Number number() {
    const std::string sign = lexer_.accept("-") ? "-" : "";
    const std::string text = sign + std::string(lexer_.peek());
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) lexer_.reject("expected a number");
    lexer_.take();
    return value;
  }

  Lexer lexer_;
  std::map<std::string, Expr> vars_;
  std::map<std::string, Buffer> buffers_;

 private:
  struct Term {
    Expr value;
    /// Whether it is made of real literals alone, and is an f64 only until something gives it a type.
    bool is_untyped = false;

    Expr as(DType dtype) const;
  };

  Term term(int least_precedence = 0);
  Term operand();
  Term call(const std::string& name, const Lexer& place);
  Term combine(Op op, const std::vector<Term>& terms, const Lexer& place);

  int nesting_ = 0;
  std::unordered_map<Expr, int> heights_;
};

}  // namespace heddle::tir
