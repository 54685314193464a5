#include "tir/parser.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/lexer.h"
#include "tir/syntax.h"
#include "tir/verifier.h"

namespace heddle::tir {
namespace {

constexpr int max_nesting = 500;

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Var declare(const Var& var) { return vars_[var->name] = var; }
  void finish() { lexer_.expect(""); }

  Func func() {
    lexer_.expect("func");
    Func f{.name = lexer_.word()};
    if (lexer_.peek() == "<") f.dims = list("<", ">", [&] { return dim(); });
    f.inputs = list("(", ")", [&] { return buffer(); });
    lexer_.expect("->");
    f.outputs = list("(", ")", [&] { return buffer(); });
    lexer_.expect("{");
    while (lexer_.accept("temporary")) f.temporaries.push_back(buffer());
    while (!lexer_.accept("}")) f.body.push_back(stmt());
    return f;
  }

  IndexMap index_map() {
    IndexMap map{.from = list("(", ")", [&] { return declare(make_var(lexer_.word())); })};
    lexer_.expect("->");
    map.to = exprs("(", ")");
    return map;
  }

  Expr expr(int least_precedence = 0) {
    enter();
    Expr left = operand();
    while (true) {
      const auto* infix = std::ranges::find(syntax::infixes, lexer_.peek(), &syntax::Infix::symbol);
      if (infix == syntax::infixes.end() || infix->precedence < least_precedence) break;
      const Lexer place = lexer_;
      lexer_.take();
      const Expr right = expr(infix->precedence + 1);
      left = located(place, [&] { return apply(infix->op, {left, right}); });
    }
    --depth_;
    return left;
  }

 private:
  void enter() {
    if (++depth_ > max_nesting) lexer_.reject("nested too deeply");
  }

  /// Gives a type error the position of its operator.
  static Expr located(const Lexer& place, const std::function<Expr()>& build) {
    try {
      return build();
    } catch (const Error& error) {
      place.reject(error.what());
    }
  }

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

  std::vector<Expr> exprs(std::string_view open, std::string_view close) {
    return list(open, close, [&] { return expr(); });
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

  /// The digits of the literal that comes next, or nothing.
  static std::string_view literal_at(Lexer ahead) {
    ahead.accept("-");
    const std::string_view token = ahead.peek();
    return token == "inf" || token == "nan" || token.find_first_of("0123456789") == 0 ? token : "";
  }

  static bool is_real(std::string_view digits) {
    return digits.find_first_of(".en") != std::string_view::npos;
  }

  Expr operand() {
    if (const std::string_view digits = literal_at(lexer_); !digits.empty()) {
      return is_real(digits) ? float_constant(DType::f32, number<float>()) : Expr(number<int64_t>());
    }
    if (lexer_.accept("(")) {
      Expr inner = expr();
      lexer_.expect(")");
      return inner;
    }
    const Lexer place = lexer_;
    const std::string name = lexer_.word();
    if (lexer_.peek() == "(") return call(name, place);
    if (lexer_.peek() == "[") {
      if (!buffers_.contains(name)) place.reject("unknown buffer");
      const Indices indices = exprs("[", "]");
      return located(place, [&] { return buffers_.at(name)(indices); });
    }
    if (name == "true" || name == "false") return boolean(name == "true");
    if (!vars_.contains(name)) place.reject("unknown variable");
    return vars_.at(name);
  }

  Expr call(const std::string& name, const Lexer& place) {
    const std::optional<Op> op = op_named(name);
    if (op == Op::bitcast || dtype_named(name)) {
      lexer_.expect("(");
      const DType type = op ? dtype() : *dtype_named(name);
      if (op) lexer_.expect(",");
      const Expr value = op ? expr() : cast_operand();
      lexer_.expect(")");
      return located(place, [&] { return op ? bitcast(type, value) : cast(type, value); });
    }
    if (!op) place.reject("unknown function");
    const std::vector<Expr> args = exprs("(", ")");
    return located(place, [&] {
      const auto lanes = [&] {
        return static_cast<int>(std::clamp<int64_t>(args.back().int_value(), 1, 1024));
      };
      if (op == Op::ramp && args.size() == 3) return ramp(args[0], args[1], lanes());
      if (op == Op::shuffle_xor && args.size() == 2) return shuffle_xor(args[0], args[1].int_value());
      if (op == Op::broadcast && args.size() == 2) return broadcast(args[0], lanes());
      return apply(*op, args);
    });
  }

  /// A lone literal keeps all its digits, so that `f64(0.1)` is exact.
  Expr cast_operand() {
    Lexer ahead = lexer_;
    ahead.accept("-");
    ahead.take();
    return is_real(literal_at(lexer_)) && ahead.peek() == ")" ? Expr(number<double>()) : expr();
  }

  DType dtype() {
    const auto type = dtype_named(lexer_.peek());
    if (!type) lexer_.reject("expected an element type");
    lexer_.take();
    return *type;
  }

  Var dim() {
    const std::string name = lexer_.word();
    lexer_.expect("in");
    const auto least = number<int64_t>();
    lexer_.expect("..");
    return declare(make_dim(name, {least, number<int64_t>()}));
  }

  Buffer buffer() {
    const std::string name = lexer_.word();
    lexer_.expect(":");
    const DType type = dtype();
    return buffers_[name] = Buffer(name, type, exprs("[", "]"));
  }

  template <class Kind, size_t Count>
  Kind kind(const std::array<std::string_view, Count>& words) {
    const auto index = index_of(words, lexer_.peek());
    if (index) lexer_.take();
    return static_cast<Kind>(index.value_or(0));
  }

  Body body() {
    enter();
    Body statements;
    lexer_.expect("{");
    while (!lexer_.accept("}")) statements.push_back(stmt());
    --depth_;
    return statements;
  }

  Stmt stmt() {
    Lexer ahead = lexer_;
    ahead.take();
    if (ahead.peek() == "[") return Store{assignments("=")};
    if (lexer_.accept("block")) return block();
    if (lexer_.accept("prefetch")) return Prefetch{expr()};
    if (lexer_.accept("allocate")) return allocate();
    if (lexer_.accept("barrier")) return Barrier{};
    if (lexer_.accept("atomic_add")) return atomic_add();
    if (lexer_.accept("if")) return If{expr(), body(), lexer_.accept("else") ? body() : Body{}};
    return loop();
  }

  Allocate allocate() {
    Allocate a{.buffer = buffer()};
    if (lexer_.accept("shared")) {
      lexer_.expect("at");
      a.shared_offset = number<int64_t>();
    }
    a.body = body();
    return a;
  }

  Atomic atomic_add() {
    const Expr target = operand();
    lexer_.expect(",");
    return {target, expr()};
  }

  For loop() {
    For f;
    f.partitioned = lexer_.accept("partitioned");
    f.kind = kind<LoopKind>(syntax::loop_kinds);
    if (!lexer_.accept("for")) lexer_.reject("expected a statement");
    f.var = make_var(lexer_.word());
    lexer_.expect("in");
    f.extent = expr();
    const auto outer = vars_;
    declare(f.var);
    f.body = body();
    vars_ = outer;
    return f;
  }

  std::vector<Assignment> assignments(std::string_view sign) {
    std::vector<Assignment> all = separated([&] { return Assignment{.target = operand()}; });
    for (Assignment& one : all) {
      lexer_.expect(&one == all.data() ? sign : ",");
      one.value = expr();
    }
    return all;
  }

  Iter iter() {
    Iter it{.kind = kind<IterKind>(syntax::iter_kinds)};
    it.var = make_var(lexer_.word());
    lexer_.expect("in");
    it.extent = expr();
    lexer_.expect("=");
    it.binding = expr();
    return it;
  }

  Block block() {
    Block b{.name = lexer_.word(), .iters = list("(", ")", [&] { return iter(); })};
    if (lexer_.accept("where")) b.predicate = expr();
    const auto outer = vars_;
    for (const Iter& it : b.iters) declare(it.var);
    const bool reduces = !axes_of(b, IterKind::reduction).empty();
    lexer_.expect("{");
    b.assignments = assignments(reduces ? "<-" : "=");
    if (reduces) combiner(b);
    lexer_.expect("}");
    vars_ = outer;
    return b;
  }

  void combiner(Block& b) {
    const auto tuple = [&] {
      size_t part = 0;
      return list("(", ")", [&] {
        if (part == b.assignments.size()) lexer_.reject("more parts than the block has targets");
        return declare(make_var(lexer_.word(), b.assignments[part++].target->dtype));
      });
    };
    Combiner& c = b.combiner.emplace();
    lexer_.expect("merge");
    c.left = tuple();
    lexer_.expect(",");
    c.right = tuple();
    lexer_.expect("as");
    c.merged = exprs("(", ")");
    b.initializes = lexer_.accept("from");
    if (!b.initializes) lexer_.expect("identity");
    c.identity = exprs("(", ")");
  }

  Lexer lexer_;
  int depth_ = 0;
  std::map<std::string, Var> vars_;
  std::map<std::string, Buffer> buffers_;
};

}  // namespace

Func parse_func(std::string_view text) {
  Parser parser(text);
  Func func = parser.func();
  parser.finish();
  verify(func);
  return func;
}

Expr parse_expr(std::string_view text, const std::vector<Var>& vars) {
  Parser parser(text);
  for (const Var& var : vars) parser.declare(var);
  Expr expr = parser.expr();
  parser.finish();
  return expr;
}

IndexMap parse_index_map(std::string_view text, const std::vector<Var>& dims) {
  Parser parser(text);
  for (const Var& dim : dims) parser.declare(dim);
  IndexMap map = parser.index_map();
  parser.finish();
  return map;
}

}  // namespace heddle::tir
