#include "tir/expr_parser.h"

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/syntax.h"

namespace heddle::tir {
namespace {

constexpr int max_nesting = 500;

/// The digits of the literal that comes next, or nothing.
std::string_view literal_at(Lexer ahead) {
  ahead.accept("-");
  const std::string_view token = ahead.peek();
  if (ahead.peek_second() == "[") return "";
  return token == "inf" || token == "nan" || token.find_first_of("0123456789") == 0 ? token : "";
}

}  // namespace

ExprParser::Nesting::Nesting(ExprParser& parser) : parser_(parser) {
  if (++parser.nesting_ > max_nesting) parser.lexer_.reject("nested too deeply");
}

Expr ExprParser::Term::as(DType dtype) const {
  return is_untyped ? cast(is_float(dtype) ? dtype : DType::f32, value) : value;
}

Expr ExprParser::expr() { return term().as(DType::f32); }

Expr ExprParser::value_for(const Expr& target) {
  const Expr value = term().as(target->dtype);
  const bool is_whole_number = value->dtype == DType::i64 && value.as_int();
  return is_whole_number && target->dtype != DType::boolean ? cast(target->dtype, value) : value;
}

std::vector<Expr> ExprParser::exprs(std::string_view open, std::string_view close) {
  return list(open, close, [&] { return expr(); });
}

Expr ExprParser::element() {
  const Lexer place = lexer_;
  const std::string name = lexer_.word();
  if (!buffers_.contains(name)) place.reject("unknown buffer");
  const Indices indices = map_to_vector(exprs("[", "]"), [](const Expr& index) {
    return is_int(index->dtype) ? cast(DType::i64, index) : index;
  });
  return located(place, [&] { return buffers_.at(name)(indices); });
}

DType ExprParser::dtype() {
  const auto type = dtype_named(lexer_.peek());
  if (!type) lexer_.reject("expected an element type");
  lexer_.take();
  return *type;
}

Expr ExprParser::located(const Lexer& place, const std::function<Expr()>& build) {
  Expr built;
  try {
    built = build();
  } catch (const Error& error) {
    place.reject(error.what());
  }
  // A long sum is read in a loop, but every pass recurses through it.
  int height = 0;
  for (const Expr& operand : built->operands) height = std::max(height, heights_[operand] + 1);
  if (height > max_nesting) place.reject("nested too deeply");
  heights_[built] = height;
  return built;
}

ExprParser::Term ExprParser::term(int least_precedence) {
  Term left = operand();
  while (true) {
    const Lexer place = lexer_;
    const bool is_mirrored = place.peek() == ">" || place.peek() == ">=";
    const std::string symbol =
        is_mirrored ? "<" + std::string(place.peek().substr(1)) : std::string(place.peek());
    const auto* infix = std::ranges::find(syntax::infixes, symbol, &syntax::Infix::symbol);
    if (infix == syntax::infixes.end() || infix->precedence < least_precedence) return left;
    lexer_.take();
    const Term right = term(infix->precedence + 1);
    left = combine(infix->op, is_mirrored ? std::vector{right, left} : std::vector{left, right}, place);
  }
}

ExprParser::Term ExprParser::operand() {
  const Nesting nesting(*this);
  if (const std::string_view digits = literal_at(lexer_); !digits.empty()) {
    const bool is_real = digits.find_first_of(".en") != std::string_view::npos;
    return is_real ? Term{number<double>(), true} : Term{number<int64_t>()};
  }
  const Lexer place = lexer_;
  if (lexer_.accept("-")) return combine(Op::neg, {operand()}, place);
  if (lexer_.accept("!")) return combine(Op::bit_not, {operand()}, place);
  if (lexer_.accept("(")) {
    Term inner = term();
    lexer_.expect(")");
    return inner;
  }
  if (lexer_.peek_second() == "[") return {element()};
  const std::string name = lexer_.word();
  if (lexer_.peek() == "(") return call(name, place);
  if (name == "true" || name == "false") return {boolean(name == "true")};
  if (!vars_.contains(name))
    place.reject(buffers_.contains(name) ? "a buffer needs indices" : "unknown variable");
  return {vars_.at(name)};
}

ExprParser::Term ExprParser::call(const std::string& name, const Lexer& place) {
  const std::optional<Op> op = op_named(name);
  if (op == Op::bitcast || dtype_named(name)) {
    lexer_.expect("(");
    const DType type = op ? dtype() : *dtype_named(name);
    if (op) lexer_.expect(",");
    const Expr value = op ? expr() : term().value;
    lexer_.expect(")");
    return {located(place, [&] { return op ? bitcast(type, value) : cast(type, value); })};
  }
  if (!op) place.reject("unknown function");
  if (op != Op::ramp && op != Op::broadcast && op != Op::shuffle_xor)
    return combine(*op, list("(", ")", [&] { return term(); }), place);
  const std::vector<Expr> args = exprs("(", ")");
  return {located(place, [&] {
    const auto lanes = [&] {
      return static_cast<int>(std::clamp<int64_t>(args.back().int_value(), 1, 1024));
    };
    if (op == Op::ramp && args.size() == 3) return ramp(args[0], args[1], lanes());
    if (op == Op::shuffle_xor && args.size() == 2) return shuffle_xor(args[0], args[1].int_value());
    if (op == Op::broadcast && args.size() == 2) return broadcast(args[0], lanes());
    return apply(*op, args);
  })};
}

ExprParser::Term ExprParser::combine(Op op, const std::vector<Term>& terms, const Lexer& place) {
  const auto typed = std::ranges::find_if(
      terms, [](const Term& term) { return !term.is_untyped && is_float(term.value->dtype); });
  const bool is_literal = typed == terms.end() && std::ranges::all_of(terms, [](const Term& term) {
                            return term.value->op == Op::constant;
                          });
  const DType other = typed == terms.end() ? DType::f32 : typed->value->dtype;
  const auto operands =
      map_to_vector(terms, [&](const Term& term) { return is_literal ? term.value : term.as(other); });
  const Expr value = located(place, [&] { return apply(op, operands); });
  return {value, is_literal && is_float(value->dtype)};
}

}  // namespace heddle::tir
