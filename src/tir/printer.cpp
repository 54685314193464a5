#include "tir/printer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "support/dtype.h"
#include "support/error.h"
#include "support/names.h"
#include "tir/syntax.h"

namespace heddle::tir {
namespace {

/// Integers are i64 and other numbers f32, unless a type is written around them.
std::string constant_text(const Expr& expr) {
  const auto [integer, real] = expr->value;
  if (expr->dtype == DType::boolean) return integer != 0 ? "true" : "false";
  if (expr->dtype == DType::i64) return std::to_string(integer);
  if (!is_float(expr->dtype)) return fmt::format("{}({})", name_of(expr->dtype), integer);
  std::string digits =
      expr->dtype == DType::f32 ? fmt::format("{}", static_cast<float>(real)) : fmt::format("{}", real);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return expr->dtype == DType::f32 ? digits : fmt::format("{}({})", name_of(expr->dtype), digits);
}

class Printer {
 public:
  std::string expr(const Expr& e, int outer_precedence = 0) {
    const auto* infix = std::ranges::find(syntax::infixes, e->op, &syntax::Infix::op);
    if (infix != syntax::infixes.end()) {
      const std::string left = expr(e->operands[0], infix->precedence);
      const std::string text =
          fmt::format("{} {} {}", left, infix->symbol, expr(e->operands[1], infix->precedence + 1));
      return infix->precedence < outer_precedence ? "(" + text + ")" : text;
    }
    switch (e->op) {
      case Op::constant: return constant_text(e);
      case Op::variable: return var_names_.contains(e) ? var_names_.at(e) : e->name;
      case Op::load: return fmt::format("{}[{}]", name(e->buffer), list(e->operands));
      case Op::cast: return fmt::format("{}({})", name_of(e->dtype), list(e->operands));
      case Op::bitcast: return fmt::format("bitcast({}, {})", name_of(e->dtype), list(e->operands));
      case Op::ramp:
      case Op::broadcast: return fmt::format("{}({}, {})", name_of(e->op), list(e->operands), e->lanes);
      default: return fmt::format("{}({})", name_of(e->op), list(e->operands));
    }
  }

  std::string list(const std::vector<Expr>& exprs) {
    return join(exprs, [&](const Expr& e) { return expr(e); });
  }

  std::string func(const Func& f) {
    for (const std::string_view word : {"true", "false", "inf", "nan"}) {
      var_supply_.fresh(word);
    }
    const std::string dims = join(f.dims, [&](const Var& dim) {
      return fmt::format("{} in {}..{}", declare(dim), dim->range.min, dim->range.max);
    });
    const std::string inputs = join(f.inputs, [&](const Buffer& input) { return declare(input); });
    const std::string outputs = join(f.outputs, [&](const Buffer& output) { return declare(output); });
    open(fmt::format("func {}{}({}) -> ({})", NameSupply().fresh(f.name),
                     dims.empty() ? "" : "<" + dims + ">", inputs, outputs));
    for (const Buffer& temporary : f.temporaries) line("temporary " + declare(temporary));
    close(f.body);
    return std::move(text_);
  }

  void operator()(const For& loop) {
    const std::string extent = expr(loop.extent);
    std::string kind(loop.kind == LoopKind::serial ? ""
                                                   : syntax::loop_kinds.at(static_cast<size_t>(loop.kind)));
    if (loop.kind == LoopKind::thread_digit) kind += fmt::format("({})", loop.digit_stride);
    if (!kind.empty()) kind += " ";
    if (!loop.instruction.empty()) kind += fmt::format("tensorized({}) ", loop.instruction);
    if (loop.stages > 1) kind += fmt::format("pipelined({}) ", loop.stages);
    open(fmt::format("{}{}for {} in {}", loop.partitioned ? "partitioned " : "", kind, declare(loop.var),
                     extent));
    close(loop.body);
    var_supply_.release(expr(loop.var));
  }

  void operator()(const Block& block) {
    const std::string iters = join(block.iters, [&](const Iter& iter) {
      const std::string kind =
          iter.kind == IterKind::spatial
              ? ""
              : fmt::format("{} ", syntax::iter_kinds.at(static_cast<size_t>(iter.kind)));
      return fmt::format("{}{} in {} = {}", kind, declare(iter.var, "v"), expr(iter.extent),
                         expr(iter.binding));
    });
    const std::string predicate = block.predicate.as_int() == 1 ? "" : " where " + expr(block.predicate);
    open(fmt::format("block {}({}){}", block.name, iters, predicate));
    assignments(block.assignments, block.combiner ? "<-" : "=");
    if (block.combiner) combiner(*block.combiner, block.initializes);
    close({});
    for (const Iter& iter : block.iters) var_supply_.release(expr(iter.var));
  }

  void operator()(const Store& store) { assignments(store.assignments, store.is_async ? "= async" : "="); }
  void operator()(const Prefetch& prefetch) { line("prefetch " + expr(prefetch.element)); }

  void operator()(const Barrier& /*barrier*/) { line("barrier"); }
  void operator()(const Commit& /*commit*/) { line("commit"); }
  void operator()(const Await& await) { line(fmt::format("await {}", await.in_flight)); }
  void operator()(const WarpCall& call) {
    line(fmt::format("warp {}({}) -> ({})", call.instruction, list(call.operands), list(call.results)));
  }
  void operator()(const Atomic& atomic) {
    std::string text = atomic.result ? expr(*atomic.result) + " = " : "";
    text += fmt::format("{} {}, {}", syntax::name_of(atomic.op), expr(atomic.target), expr(atomic.value));
    if (atomic.order != MemoryOrder::relaxed)
      text += fmt::format(" order {}", syntax::memory_orders.at(static_cast<size_t>(atomic.order)));
    if (atomic.alignment != 0) text += fmt::format(" align {}", atomic.alignment);
    line(text);
  }

  void operator()(const If& branch) {
    open("if " + expr(branch.condition));
    close(branch.then_body);
    if (branch.else_body.empty()) return;
    open("else");
    close(branch.else_body);
  }

  void operator()(const Allocate& allocate) {
    const std::string place =
        allocate.shared_offset ? fmt::format(" shared at {}", *allocate.shared_offset) : "";
    open("allocate " + declare(allocate.buffer) + place);
    close(allocate.body);
    buffer_supply_.release(name(allocate.buffer));
    buffer_names_.erase(allocate.buffer);
  }

 private:
  void assignments(const std::vector<Assignment>& all, std::string_view sign) {
    line(fmt::format("{} {} {}", join(all, [&](const Assignment& one) { return expr(one.target); }), sign,
                     join(all, [&](const Assignment& one) { return expr(one.value); })));
  }

  void combiner(const Combiner& c, bool initializes) {
    const std::string left = join(c.left, [&](const Var& var) { return declare(var); });
    const std::string right = join(c.right, [&](const Var& var) { return declare(var); });
    line(fmt::format("merge ({}), ({}) as ({}) {} ({})", left, right, list(c.merged),
                     initializes ? "from" : "identity", list(c.identity)));
    for (const Var& var : c.left) var_supply_.release(expr(var));
    for (const Var& var : c.right) var_supply_.release(expr(var));
  }

  std::string declare(const Var& var, const std::string& prefix = "") {
    return var_names_[var] =
               var_supply_.fresh(var->name.starts_with(prefix) ? var->name : prefix + var->name);
  }

  std::string declare(const Buffer& buffer) {
    if (!buffer_names_.contains(buffer)) buffer_names_[buffer] = buffer_supply_.fresh(buffer.name());
    return fmt::format("{}: {}[{}]", name(buffer), name_of(buffer.dtype()), list(buffer.shape()));
  }

  std::string name(const Buffer& buffer) const {
    return buffer_names_.contains(buffer) ? buffer_names_.at(buffer) : buffer.name();
  }

  void line(std::string_view text) { text_ += fmt::format("{:{}}{}\n", "", 2 * depth_, text); }

  void open(const std::string& header) {
    line(header + " {");
    ++depth_;
  }

  void close(const Body& body) {
    for (const Stmt& stmt : body) std::visit(*this, stmt);
    --depth_;
    line("}");
  }

  std::string text_;
  int depth_ = 0;
  NameSupply var_supply_;
  NameSupply buffer_supply_;
  std::unordered_map<Var, std::string> var_names_;
  std::unordered_map<Buffer, std::string> buffer_names_;
};

}  // namespace

std::string to_text(const Expr& expr) { return Printer().expr(expr); }
std::string to_text(const Func& func) { return Printer().func(func); }
std::string to_text(const IndexMap& map) {
  return fmt::format("({}) -> ({})", Printer().list(map.from), Printer().list(map.to));
}
std::string to_text(const Layout& layout) {
  return join(layout, [](const IndexMap& map) { return to_text(map); }, " then ");
}
std::string type_text(DType dtype, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(dtype), Printer().list(shape));
}

}  // namespace heddle::tir
