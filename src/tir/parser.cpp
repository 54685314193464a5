#include "tir/parser.h"

#include <algorithm>
#include <tuple>

#include "support/containers.h"
#include "support/error.h"
#include "tir/expr_parser.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"
#include "tir/verifier.h"

namespace heddle::tir {
namespace {

/// A `let` of a larger expression is stored, so that a chain of them cannot grow without bound.
constexpr int64_t largest_alias = 64;

class Parser : public ExprParser {
 public:
  using ExprParser::ExprParser;

  Func func() {
    lexer_.expect("func");
    Func f{.name = lexer_.word()};
    if (lexer_.peek() == "<") f.dims = list("<", ">", [&] { return dim(); });
    read_only_ = f.inputs = list("(", ")", [&] { return parameter(); });
    lexer_.expect("->");
    f.outputs = list("(", ")", [&] { return output(); });
    lexer_.expect("{");
    while (accept_keyword("temporary")) f.temporaries.push_back(parameter());
    f.body = rest_of_body();
    lexer_.expect("}");
    finish();
    verify(f, [&](size_t statement) { return statements_.at(statement).position(); });
    return f;
  }

  IndexMap index_map() {
    IndexMap map{.from = list("(", ")", [&] { return declare(make_var(lexer_.word())); })};
    lexer_.expect("->");
    map.to = exprs("(", ")");
    return map;
  }

 private:
  Var dim() {
    if (vars_.contains(std::string(lexer_.peek()))) lexer_.reject("this name is taken");
    const std::string name = lexer_.word();
    if (!lexer_.accept("in")) return declare(make_dim(name, {0, INT32_MAX}));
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

  Buffer parameter() {
    if (buffers_.contains(std::string(lexer_.peek()))) lexer_.reject("this name is taken");
    return buffer();
  }

  /// One that has the name of an input is that input, updated in place.
  Buffer output() {
    const auto input = std::ranges::find(read_only_, lexer_.peek(), &Buffer::name);
    if (input == read_only_.end()) return parameter();
    const Lexer place = lexer_;
    const Buffer again = buffer();
    if (again.dtype() != input->dtype() || again.shape() != input->shape())
      place.reject("an output that updates an input must have its type");
    buffers_[again.name()] = *input;
    read_only_.erase(input);
    return buffers_.at(again.name());
  }

  /// No word is reserved: one that is indexed is a buffer.
  bool accept_keyword(std::string_view word) { return lexer_.peek_second() != "[" && lexer_.accept(word); }

  template <class Kind, size_t Count>
  Kind kind(const std::array<std::string_view, Count>& words) {
    const auto index = index_of(words, lexer_.peek());
    if (index) lexer_.take();
    return static_cast<Kind>(index.value_or(0));
  }

  Body body() {
    lexer_.expect("{");
    Body statements = rest_of_body();
    lexer_.expect("}");
    return statements;
  }

  /// Up to the closing brace. What is declared there ends there.
  Body rest_of_body() {
    const Nesting nesting(*this);
    const auto outer = std::pair(vars_, buffers_);
    Body statements;
    while (lexer_.peek() != "}") {
      if (lexer_.peek() == "let" && lexer_.peek_second() != "[") {
        let(statements);
      } else {
        statements.push_back(stmt());
      }
    }
    std::tie(vars_, buffers_) = outer;
    return statements;
  }

  /// Names a value. One that could change, or is large, is kept in a scalar for the rest of the body.
  void let(Body& statements) {
    const Lexer place = lexer_;
    lexer_.expect("let");
    const std::string name = lexer_.word();
    lexer_.expect("=");
    std::optional<Atomic> update = at_atomic() ? std::optional(atomic()) : std::nullopt;
    const Expr value = update ? update->target : expr();
    const auto is_fixed = [&](const Expr& load) { return contains(read_only_, load->buffer); };
    if (!update && value->tree_size <= largest_alias && std::ranges::all_of(loads_in(value), is_fixed)) {
      vars_[name] = value;
      return;
    }
    const Buffer scalar(name, value->dtype, {});
    const Expr kept = vars_[name] = scalar(Indices{});
    if (update) update->result = kept;
    statements_.insert(statements_.end(), 2, place);
    const Stmt first = update ? Stmt(*update) : Store{{{kept, value}}};
    statements.emplace_back(Allocate{scalar, concatenate({first}, rest_of_body())});
  }

  Stmt stmt() {
    statements_.push_back(lexer_);
    if (lexer_.peek_second() == "[") return store();
    if (lexer_.peek_second() == "=") lexer_.reject("only an element of a buffer can be assigned");
    if (lexer_.accept("block")) return block();
    if (lexer_.accept("prefetch")) return Prefetch{expr()};
    if (lexer_.accept("allocate")) return allocate();
    if (lexer_.accept("barrier")) return Barrier{};
    if (at_atomic()) return atomic();
    if (lexer_.accept("if")) return branch();
    return loop();
  }

  If branch() {
    const Nesting nesting(*this);
    If result{expr(), body()};
    if (accept_keyword("else")) result.else_body = lexer_.peek() == "if" ? Body{stmt()} : body();
    return result;
  }

  /// With no braces, the buffer lives for the rest of the body.
  Allocate allocate() {
    const auto outer = buffers_;
    Allocate a{.buffer = buffer()};
    if (accept_keyword("shared")) {
      lexer_.expect("at");
      a.shared_offset = number<int64_t>();
    }
    a.body = lexer_.peek() == "{" ? body() : rest_of_body();
    buffers_ = outer;
    return a;
  }

  Stmt store() {
    const std::vector<Expr> targets = separated([&] { return element(); });
    const Expr& target = targets[0];
    for (const auto& [sign, op] : {std::pair{"+=", Op::add}, {"-=", Op::sub}, {"*=", Op::mul}}) {
      const Lexer place = lexer_;
      if (targets.size() > 1 || !lexer_.accept(sign)) continue;
      const std::vector<Expr> operands{target, value_for(target)};
      const Op operation = op;
      return Store{{{target, located(place, [&] { return apply(operation, operands); })}}};
    }
    lexer_.expect("=");
    if (targets.size() > 1 || !at_atomic()) return Store{assign(targets)};
    Atomic update = atomic();
    update.result = target;
    return update;
  }

  bool at_atomic() const {
    return contains(syntax::atomic_ops, lexer_.peek()) && lexer_.peek_second() != "[";
  }

  Atomic atomic() {
    Atomic a{.op = kind<AtomicOp>(syntax::atomic_ops)};
    a.target = element();
    lexer_.expect(",");
    a.value = value_for(a.target);
    if (accept_keyword("order")) {
      if (!contains(syntax::memory_orders, lexer_.peek()))
        lexer_.reject("expected one of " + join(syntax::memory_orders));
      a.order = kind<MemoryOrder>(syntax::memory_orders);
    }
    if (accept_keyword("align")) a.alignment = number<int64_t>();
    return a;
  }

  For loop() {
    For f;
    f.partitioned = lexer_.accept("partitioned");
    f.kind = kind<LoopKind>(syntax::loop_kinds);
    if (f.kind == LoopKind::thread_digit) {
      lexer_.expect("(");
      f.digit_stride = number<int64_t>();
      lexer_.expect(")");
    }
    if (lexer_.accept("tensorized")) {
      lexer_.expect("(");
      f.instruction = lexer_.word();
      lexer_.expect(")");
    }
    if (lexer_.accept("pipelined")) {
      lexer_.expect("(");
      f.stages = number<int>();
      lexer_.expect(")");
    }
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

  std::vector<Assignment> assign(const std::vector<Expr>& targets) {
    std::vector<Assignment> all;
    for (const Expr& target : targets) {
      if (!all.empty()) lexer_.expect(",");
      all.push_back({target, value_for(target)});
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
    const std::vector<Expr> targets = separated([&] { return element(); });
    lexer_.expect(reduces ? "<-" : "=");
    b.assignments = assign(targets);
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
    size_t part = 0;
    c.identity =
        list("(", ")", [&] { return value_for(b.assignments[part++ % b.assignments.size()].target); });
  }

  std::vector<Buffer> read_only_;
  std::vector<Lexer> statements_;  ///< Where each starts, in the order of `walk`.
};

}  // namespace

Func parse_func(std::string_view text) { return Parser(text).func(); }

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
