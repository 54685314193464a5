#include "tir/safety.h"

#include <algorithm>

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

class IndexChecker {
 public:
  explicit IndexChecker(Func& func) : func_(func), names_(names_beside(func)) {
    check(func.body, Analyzer());
  }

 private:
  void check(Body& body, const Analyzer& known) {
    for (Stmt& stmt : body) {
      map_own_exprs(stmt, [&](const Expr& expr) { return check(expr, known); });
      if (auto* loop = stmt.as<For>()) {
        Analyzer inside = known;
        inside.bind(loop->var, loop->extent);
        check(loop->body, inside);
      } else if (auto* branch = stmt.as<If>()) {
        check(branch->then_body, assuming(known, branch->condition));
        check(branch->else_body, assuming(known, !branch->condition));
      } else if (auto* allocate = stmt.as<Allocate>()) {
        check(allocate->body, known);
      }
    }
  }

  static Analyzer assuming(Analyzer known, const Expr& condition) {
    known.assume(condition);
    return known;
  }

  Expr check(const Expr& expr, const Analyzer& known) {
    return rewrite(expr, [&](const Expr& part) {
      if (part->op == Op::checked_index) return as_data_if_it_changes(part);
      if (part->op != Op::load) return part;
      const Shape& shape = part->buffer.shape();
      // A bad index is replaced by 0 until the run ends, and an empty buffer lacks even that element.
      if (contains(shape, Expr(0))) return stand_in(part->dtype)(checked_index(0, 0));
      Indices indices;
      for (const Expr& index : part->operands)
        indices.push_back(known.simplify(checked_index(index, shape[indices.size()])));
      return part->buffer(indices);
    });
  }

  /// The analyzer takes a checked index to keep its value, so a stale fact could remove a later check.
  Expr as_data_if_it_changes(const Expr& index) const {
    const auto is_input = [&](const Expr& load) { return contains(func_.inputs, load->buffer); };
    return std::ranges::all_of(loads_in(index), is_input) ? index : cast(DType::i64, cast(DType::u64, index));
  }

  Buffer stand_in(DType dtype) {
    return func_.temporaries.emplace_back(names_.fresh("nowhere"), dtype, Shape{1});
  }

  Func& func_;
  NameSupply names_;
};

bool any_is_of(const std::vector<Expr>& elements, const Buffer& buffer) {
  return std::ranges::any_of(elements, [&](const Expr& element) { return element->buffer == buffer; });
}

/// Whether a store that always runs inside `axes` sets every element.
bool sets_all(const Stmt& stmt, const Buffer& buffer, const std::vector<Axis>& axes) {
  const auto holds_inside = [&](const Body& body, const std::vector<Axis>& inner) {
    return std::ranges::any_of(body, [&](const Stmt& one) { return sets_all(one, buffer, inner); });
  };
  if (const auto* loop = stmt.as<For>())
    return holds_inside(loop->body, concatenate(axes, {{loop->var, loop->extent}}));
  if (const auto* allocate = stmt.as<Allocate>()) return holds_inside(allocate->body, axes);
  return extents_of(axes) == buffer.shape() && contains(targets_of(stmt), buffer(vars_of(axes)));
}

bool needs_zeros(const Buffer& buffer, const Body& scope) {
  for (const Stmt& stmt : scope) {
    bool is_read = false;
    walk(Body{stmt}, [&](const Stmt& inner) {
      const auto* atomic = inner.as<Atomic>();
      is_read |=
          any_is_of(reads_of(inner), buffer) || (atomic != nullptr && atomic->target->buffer == buffer);
    });
    if (is_read) return true;
    if (sets_all(stmt, buffer, {})) return false;
  }
  return true;
}

void zero_allocations(Body& body, std::vector<const For*>& loops) {
  for (Stmt& stmt : body) {
    auto* allocate = stmt.as<Allocate>();
    if (allocate != nullptr && needs_zeros(allocate->buffer, allocate->body))
      allocate->body.insert(allocate->body.begin(), fill_with_zeros(allocate->buffer, kind_for_fill(loops)));
    if (const auto* loop = stmt.as<For>()) loops.push_back(loop);
    for (Body* inner : bodies_of(stmt)) zero_allocations(*inner, loops);
    if (stmt.as<For>() != nullptr) loops.pop_back();
  }
}

/// A parallel loop, all of whose iterations reach some statement.
struct Crowd {
  const For* loop;
  std::vector<Buffer> own;  ///< Allocated inside it.

  bool agrees_on(const Expr& expr) const { return !uses(expr, loop->var) && loads_in(expr).empty(); }
};

void refuse_shared_target(const Expr& target, const std::vector<Crowd>& crowds) {
  for (const Crowd& crowd : crowds) {
    const auto is_shared = [&](const Expr& index) { return crowd.agrees_on(index); };
    if (contains(crowd.own, target->buffer) || !std::ranges::all_of(target->operands, is_shared)) continue;
    fail(
        "every iteration of loop {0} writes {1} at once; use an atomic, allocate {2} inside the loop, or "
        "make "
        "loop {0} serial",
        crowd.loop->var->name, to_text(target), target->buffer.name());
  }
}

void refuse_races_in(Body& body, const std::vector<Crowd>& around) {
  for (Stmt& stmt : body) {
    std::vector<Crowd> crowds = around;
    const auto follow = [&](const Expr& control) {
      std::erase_if(crowds, [&](const Crowd& crowd) { return !crowd.agrees_on(control); });
    };
    if (const auto* loop = stmt.as<For>()) {
      follow(loop->extent);
      if (loop->kind != LoopKind::serial && Analyzer().bounds(loop->extent).max > 1)
        crowds.push_back({loop, {}});
    } else if (const auto* branch = stmt.as<If>()) {
      follow(branch->condition);
    } else if (const auto* allocate = stmt.as<Allocate>()) {
      for (Crowd& crowd : crowds) crowd.own.push_back(allocate->buffer);
    } else if (const auto* atomic = stmt.as<Atomic>()) {
      if (atomic->result) refuse_shared_target(*atomic->result, crowds);
    } else {
      for (const Expr& target : targets_of(stmt)) refuse_shared_target(target, crowds);
    }
    for (Body* inner : bodies_of(stmt)) refuse_races_in(*inner, crowds);
  }
}

}  // namespace

void refuse_certain_races(Func func) { refuse_races_in(func.body, {}); }

void resize_buffers(Func& func, const std::function<Shape(const Buffer&)>& shape_of,
                    const std::function<Expr(const Expr&)>& rewrite) {
  BufferMap resized;
  const auto resize = [&](Buffer& buffer) {
    buffer = resized.try_emplace(buffer, buffer.name(), buffer.dtype(), shape_of(buffer)).first->second;
  };
  for (auto* buffers : {&func.inputs, &func.outputs, &func.temporaries})
    std::ranges::for_each(*buffers, resize);
  walk(func.body, [&](Stmt& stmt) {
    if (auto* allocate = stmt.as<Allocate>()) resize(allocate->buffer);
  });
  map_exprs(func.body, [&](const Expr& expr) { return replace_buffers(rewrite(expr), resized); });
}

Func with_sizes(Func func, const std::vector<int64_t>& sizes) {
  const Substitution values = pair_up(std::exchange(func.dims, {}), to_shape(sizes));
  const auto shape_of = [&](const Buffer& buffer) {
    Shape shape = substitute(buffer.shape(), values);
    if (std::ranges::any_of(shape, [](const Expr& extent) { return extent.int_value() < 0; }))
      fail("{} would be {}", buffer.name(), type_text(buffer.dtype(), shape));
    most_bytes(buffer.dtype(), shape);
    return shape;
  };
  resize_buffers(func, shape_of, [&](const Expr& expr) { return substitute(expr, values); });
  return func;
}

Func with_checked_indices(Func func) {
  const IndexChecker checker(func);
  return func;
}

Func with_zeroed_buffers(Func func) {
  std::vector<const For*> loops;
  zero_allocations(func.body, loops);
  Body fills;
  for (const Buffer& buffer : concatenate(func.outputs, func.temporaries)) {
    if (needs_zeros(buffer, func.body)) fills.push_back(fill_with_zeros(buffer));
  }
  func.body = concatenate(std::move(fills), func.body);
  return func;
}

}  // namespace heddle::tir
