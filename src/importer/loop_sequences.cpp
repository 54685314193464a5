// A region carries only tensors, so each sequence that a loop carries is given a form in terms of those.

#include <utility>

#include "importer/control.h"
#include "importer/sequence.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/extents.h"
#include "topi/corners.h"
#include "topi/creation.h"

namespace heddle::importer {
namespace {

/// Items that keep growing would never settle on a size.
constexpr int most_packing_rounds = 4;

/// How one operand passes from trip to trip.
class Carrier {
 public:
  /// `later` is what the nodes of `trial` make of `initial`.
  Carrier(Call& call, const Operand& initial, const Operand& later, std::span<const relay::Node> trial,
          bool packs)
      : call_(call), initial_(initial) {
    const auto* before = std::get_if<Sequence>(&initial);
    const auto* after = std::get_if<Sequence>(&later);
    if (before == nullptr || after == nullptr) {
      form_ = Form::plain;
    } else if (!packs && after->parts.size() == before->parts.size() + 1) {
      form_ = Form::appended;
      earlier_ = Tensor("earlier", DType::boolean, {});
    } else if (after->parts.empty()
                   ? before->parts.empty()
                   : !packs && separate_items(*before) && after->parts.size() == before->parts.size()) {
      form_ = Form::separate;
    } else {
      form_ = Form::packed;
      choose_room(length_of(*before) != Expr(0) || after->parts.empty() ? *before : *after, trial);
    }
  }

  bool is_appended() const { return form_ == Form::appended; }
  /// Makes room for the items that did not fit so far, and says whether there were any.
  bool widen() { return std::exchange(packing_, needed_) != needed_; }

  /// Adds the tensors that stand for `operand` to `carried`.
  void pass_on(const Operand& operand, Operands& carried) {
    if (operand.index() != initial_.index()) refuse("a carried value changes its kind");
    const auto* sequence = std::get_if<Sequence>(&operand);
    if (sequence == nullptr) {
      if (std::holds_alternative<Tensor>(operand)) carried.push_back(operand);
      return;
    }
    const Tensors tensors =
        form_ == Form::packed ? to_packed(*sequence) : items_of(*sequence, initial_count());
    carried.insert(carried.end(), tensors.begin(), tensors.end());
  }

  Tensor new_item(const Operand& operand) const {
    return items_of(sequence_in(operand, "a carried value"), 1)[0];
  }

  /// The reverse of `pass_on`, for the tensors at the front of `carried`, which it removes.
  Operand receive(std::span<const Operand>& carried) const {
    const auto take = [&](size_t count) {
      const std::span<const Operand> taken = std::exchange(carried, carried.subspan(count)).first(count);
      return map_to_vector(taken, [](const Operand& operand) { return std::get<Tensor>(operand); });
    };
    switch (form_) {
      case Form::plain: return std::holds_alternative<Tensor>(initial_) ? Operand(take(1)[0]) : initial_;
      case Form::separate: return sequence_of(take(initial_count()));
      case Form::appended: return Sequence{.earlier = earlier_};
      case Form::packed: break;
    }
    return Sequence{{from_tensors(take(1 + packing_.ragged.size()), packing_.ragged)}};
  }

 private:
  enum class Form : uint8_t {
    plain,     ///< Not a sequence.
    separate,  ///< It keeps its length, and each item is carried.
    appended,  ///< It gains one item in each trip, which is a row of the loop.
    packed,    ///< It is carried as a run.
  };

  [[noreturn]] static void refuse(const std::string& what) {
    fail("{}, which is supported only if the number of trips is known at compile time", what);
  }

  size_t initial_count() const { return std::get<Sequence>(initial_).parts.size(); }

  Tensors items_of(const Sequence& sequence, size_t count) const {
    std::optional<Tensors> items = separate_items(sequence);
    if (!items || items->size() != count || sequence.earlier != earlier_)
      refuse("a carried sequence changes in different ways in different trips");
    return *std::move(items);
  }

  void choose_room(const Sequence& sample, std::span<const relay::Node> trial) {
    const Sequence::Part& part = sample.parts.back();
    const auto* run = std::get_if<Run>(&part);
    const Tensor& tensor = run != nullptr ? run->items : std::get<Tensor>(part);
    dtype_ = tensor.dtype();
    needed_.room = topi::subrange(tensor.shape(), run != nullptr ? 1 : 0);
    for (size_t axis = 0; axis < needed_.room.size(); ++axis) {
      if (is_measured_by(trial, needed_.room[axis])) need_ragged(axis, needed_.room[axis]);
    }
    widen();
  }

  void need_ragged(size_t axis, const Expr& extent) {
    push_unique(needed_.ragged, static_cast<int64_t>(axis));
    needed_.room[axis] = std::max(tir::upper_bound(needed_.room[axis]), tir::upper_bound(extent));
  }

  Tensors to_packed(const Sequence& sequence) {
    if (length_of(sequence) == Expr(0)) {
      const Tensor none = topi::full(topi::inserted(packing_.room, 0, 0), tir::int_constant(dtype_, 0));
      return to_tensors(run_of(none), packing_.ragged);
    }
    const Run run = packed(call_, sequence);
    if (run.shape.size() != packing_.room.size()) refuse("the items of a carried sequence differ in rank");
    for (size_t axis = 0; axis < run.shape.size(); ++axis) {
      if (run.shape[axis] != packing_.room[axis]) need_ragged(axis, run.items.shape()[axis + 1]);
    }
    Tensors tensors = to_tensors(run, packing_.ragged);
    tensors[0] = topi::padded_to(run.items, topi::inserted(packing_.room, 0, run.count()));
    return tensors;
  }

  struct Packing {
    Shape room;  ///< For one item.
    Ints ragged;
    bool operator==(const Packing&) const = default;
  };

  Call& call_;
  const Operand& initial_;
  Form form_;
  std::optional<Tensor> earlier_;
  DType dtype_ = DType::f32;
  Packing packing_;
  Packing needed_;
};

LoopResults emit_with(Call& call, const LoopForm& loop, std::vector<Carrier>& carriers) {
  const auto received = [&](std::span<const Operand> tensors) {
    return map_to_vector(carriers, [&](const Carrier& carrier) { return carrier.receive(tensors); });
  };
  LoopForm of_tensors{loop.trips, loop.starts, {}, loop.row_count};
  for (size_t i = 0; i < carriers.size(); ++i) {
    if (carriers[i].is_appended()) {
      ++of_tensors.row_count;
    } else {
      carriers[i].pass_on(loop.initial[i], of_tensors.initial);
    }
  }
  of_tensors.body = [&](const Expr& iteration, const Operands& tensors) {
    Trip trip = loop.body(iteration, received(tensors));
    const Operands carried = std::exchange(trip.carried, {});
    for (size_t i = 0; i < carriers.size(); ++i) {
      if (carriers[i].is_appended()) {
        trip.rows.push_back(carriers[i].new_item(carried[i]));
      } else {
        carriers[i].pass_on(carried[i], trip.carried);
      }
    }
    return trip;
  };
  LoopResults results = emit_region_of_tensors(call, of_tensors);
  results.carried = received(results.carried);
  for (size_t i = carriers.size(); i-- > 0;) {
    if (!carriers[i].is_appended()) continue;
    Sequence sequence = std::get<Sequence>(loop.initial[i]);
    sequence.parts.push_back(results.rows.back().parts[0]);
    results.carried[i] = std::move(sequence);
    results.rows.pop_back();
  }
  return results;
}

LoopResults emit_with(Call& call, const LoopForm& loop, const Trial& trial, bool packs) {
  std::vector<Carrier> carriers;
  for (size_t i = 0; i < loop.initial.size(); ++i)
    carriers.emplace_back(call, loop.initial[i], trial.trip.carried[i], trial.nodes, packs);
  const size_t start = call.translator().node_count();
  for (int round = 0; round < most_packing_rounds; ++round) {
    LoopResults results = emit_with(call, loop, carriers);
    if (std::ranges::count_if(carriers, &Carrier::widen) == 0) return results;
    call.translator().take_nodes_since(start);
  }
  fail(
      "the items of a carried sequence keep growing, which is supported only if the number of trips is known "
      "at "
      "compile time");
}

}  // namespace

LoopResults emit_region(Call& call, const LoopForm& loop, const Trial& first) {
  if (std::ranges::none_of(loop.initial,
                           [](const Operand& operand) { return std::holds_alternative<Sequence>(operand); }))
    return emit_with(call, loop, first, false);
  if (LoopResults results; attempt(call, [&] { results = emit_with(call, loop, first, false); }))
    return results;
  if (LoopResults results; attempt(call, [&] { results = emit_with(call, loop, first, true); }))
    return results;
  // The first trip may have added no item to tell the type of the others.
  const tir::Var iteration = call.translator().new_dim("iteration", {0, tir::upper_bound(loop.trips)});
  Trial any = try_trip(call, loop, iteration, loop.initial);
  any.nodes.push_back({.action = relay::Measure{iteration}});  // It too has no meaning outside the trial.
  return emit_with(call, loop, any, true);
}

}  // namespace heddle::importer
