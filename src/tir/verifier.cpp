#include "tir/verifier.h"

#include <bit>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "tir/syntax.h"

namespace heddle::tir {
namespace {

/// No buffer is known to start at a multiple of more.
constexpr int64_t most_alignment = 64;

std::string type_of(const Expr& expr) {
  return std::string(name_of(expr->dtype)) + (expr->lanes == 1 ? "" : fmt::format(" x {}", expr->lanes));
}

class Verifier {
 public:
  Verifier(const Func& func, std::function<std::string(size_t)> locate)
      : func_(func), locate_(std::move(locate)), vars_(func.dims), read_only_(func.inputs) {
    std::erase_if(read_only_, [&](const Buffer& input) { return contains(func.outputs, input); });
    for (const Buffer& buffer : concatenate(read_only_, func.outputs, func.temporaries)) declare(buffer);
    check(func.body);
  }

  void operator()(const For& loop) {
    check_scalar(loop.extent, DType::i64);
    const bool needs_constant = loop.kind == LoopKind::vectorized || loop.kind == LoopKind::unrolled ||
                                loop.kind == LoopKind::thread_digit;
    if (loop.kind == LoopKind::thread_digit && loop.digit_stride < 1)
      reject("loop {} needs a positive stride", loop.var->name);
    if (needs_constant && !loop.extent.as_int()) reject("loop {} needs a constant extent", loop.var->name);
    if (contains(vars_, loop.var)) reject("{} is bound twice", loop.var->name);
    vars_.push_back(loop.var);
    check(loop.body);
    vars_.pop_back();
  }

  void operator()(const Block& block) {
    if (contains(block_names_, block.name)) reject("two blocks are named {}", block.name);
    block_names_.push_back(block.name);
    check_scalar(block.predicate, DType::boolean);
    for (const Iter& iter : block.iters) check_scalar(iter.binding, DType::i64);

    const std::vector<Var> loop_vars = std::exchange(vars_, func_.dims);
    for (const Iter& iter : block.iters) check_scalar(iter.extent, DType::i64);
    vars_ = concatenate(vars_, vars_of(axes_of(block)));
    check(block.assignments);
    check_reduction(block);
    vars_ = loop_vars;
  }

  void operator()(const Store& store) { check(store.assignments); }
  void operator()(const Prefetch& prefetch) { check_access(prefetch.element); }
  void operator()(const Commit& /*commit*/) {}
  void operator()(const Await& /*await*/) {}

  void operator()(const WarpCall& call) {
    for (const Expr& operand : call.operands) check(operand);
    for (const Expr& result : call.results) check(std::vector<Assignment>{{result, result}});
  }

  void operator()(const Barrier& /*barrier*/) {}
  void operator()(const Atomic& atomic) {
    check(std::vector<Assignment>{{atomic.target, atomic.value}});
    if (atomic.result) check(std::vector<Assignment>{{*atomic.result, atomic.target}});
    const std::string_view name = syntax::name_of(atomic.op);
    const DType dtype = atomic.target->dtype;
    const bool is_bitwise = atomic.op >= AtomicOp::bit_and && atomic.op <= AtomicOp::bit_xor;
    if (dtype != DType::i32 && dtype != DType::i64 && (is_bitwise || !is_float(dtype) || is_half(dtype))) {
      reject("{} takes {}, and {} is {}", name, is_bitwise ? "i32 or i64" : "i32, i64, f32 or f64",
             to_text(atomic.target), name_of(dtype));
    }
    check_scalar(atomic.target, dtype);
    const auto size = static_cast<int64_t>(size_of(dtype));
    const int64_t alignment = atomic.alignment == 0 ? size : atomic.alignment;
    if (alignment < size || alignment > most_alignment ||
        !std::has_single_bit(static_cast<uint64_t>(alignment)))
      reject("the alignment of {} must be a power of two from {} to {}", name, size, most_alignment);
  }

  void operator()(const If& branch) {
    check(branch.condition);
    if (branch.condition->dtype != DType::boolean)
      reject("condition {} is not a bool", to_text(branch.condition));
    if (branch.condition->lanes > 1 && !branch.else_body.empty())
      reject("mask {} has an else", to_text(branch.condition));
    check(branch.then_body);
    check(branch.else_body);
  }

  void operator()(const Allocate& allocate) {
    declare(allocate.buffer);
    check(allocate.body);
    buffers_.pop_back();
  }

 private:
  template <class... Args>
  [[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) const {
    fail("{}: {}", locate_ && statements_ > 0 ? locate_(statements_ - 1) : "invalid function " + func_.name,
         fmt::format(format, std::forward<Args>(args)...));
  }

  void declare(const Buffer& buffer) {
    if (contains(buffers_, buffer)) reject("buffer {} is declared twice", buffer.name());
    for (const Expr& extent : buffer.shape()) check_scalar(extent, DType::i64);
    buffers_.push_back(buffer);
  }

  void check(const Body& body) {
    for (const Stmt& stmt : body) {
      ++statements_;
      std::visit(*this, stmt);
    }
  }

  void check(const Expr& expr) const {
    visit(expr, [&](const Expr& part) {
      if (part->op == Op::variable && !contains(vars_, part))
        reject("variable {} is not in scope", part->name);
      if (part->op == Op::load && !contains(buffers_, part->buffer))
        reject("buffer {} is not in scope", part->buffer.name());
    });
  }

  void check_scalar(const Expr& expr, DType dtype) const {
    check(expr);
    if (expr->dtype != dtype || expr->lanes != 1)
      reject("{} is not a scalar {}", to_text(expr), name_of(dtype));
  }

  void check_access(const Expr& access) const {
    if (access->op != Op::load) reject("{} is not an element of a buffer", to_text(access));
    check(access);
  }

  void check(const std::vector<Assignment>& assignments) const {
    if (assignments.empty()) reject("a statement assigns nothing");
    for (const auto& [target, value] : assignments) {
      check_access(target);
      check(value);
      if (contains(read_only_, target->buffer)) reject("input {} is written", target->buffer.name());
      if (target->dtype != value->dtype || target->lanes != value->lanes) {
        reject("{} is given {}, which has another type: {}, not {}", to_text(target), to_text(value),
               type_of(value), type_of(target));
      }
    }
  }

  void check_reduction(const Block& block) {
    const std::vector<Var> reduced = vars_of(axes_of(block, IterKind::reduction));
    if (reduced.empty() == block.combiner.has_value())
      reject("block {} needs both a combiner and a reduction iterator, or neither", block.name);
    if (!block.combiner) return;
    const Combiner& combiner = *block.combiner;
    vars_ = concatenate(combiner.left, combiner.right);
    for (const std::vector<Expr>* tuple :
         {&combiner.left, &combiner.right, &combiner.merged, &combiner.identity}) {
      if (tuple->size() != block.assignments.size())
        reject("the combiner of block {} has the wrong length", block.name);
      for (size_t i = 0; i < tuple->size(); ++i)
        check_scalar((*tuple)[i], block.assignments[i].target->dtype);
    }
    for (const Assignment& assignment : block.assignments) {
      if (uses_any(assignment.target, reduced))
        reject("target {} depends on a reduction iterator", to_text(assignment.target));
    }
  }

  const Func& func_;
  std::function<std::string(size_t)> locate_;
  size_t statements_ = 0;
  std::vector<Var> vars_;
  std::vector<Buffer> read_only_;
  std::vector<Buffer> buffers_;
  std::vector<std::string> block_names_;
};

}  // namespace

void verify(const Func& func, const std::function<std::string(size_t)>& locate) {
  const Verifier verifier(func, locate);
}

}  // namespace heddle::tir
