// A region carries values of fixed types. So rows go into a buffer with room for every trip, and so does a
// value that changes size. The body is built again until what was supposed of its inputs holds of its
// results.

#include <utility>

#include "importer/control.h"
#include "importer/sequence.h"
#include "importer/translator.h"
#include "relay/regions.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/corners.h"
#include "topi/creation.h"
#include "topi/movement.h"

namespace heddle::importer {
namespace {

using tir::upper_bound;

/// What grows in a loop with no bound gets room for as many trips as fill this, within the range. Fewer, if
/// that would take more than the most.
constexpr double endless_room_bytes = 4 << 20;
constexpr double most_endless_room_bytes = 256 << 20;
constexpr tir::Interval endless_room_trips = {1024, 65536};
constexpr int64_t few_endless_trips = 16;
/// Keeps a step times an iteration far from overflow.
constexpr int64_t largest_step = 1 << 20;

double bytes_of(DType dtype, const Shape& shape) {
  auto bytes = static_cast<double>(size_of(dtype));
  for (const Expr& extent : shape) bytes *= static_cast<double>(upper_bound(extent));
  return bytes;
}

/// An integer that passes from trip to trip.
struct Progress {
  Expr first;
  std::optional<Expr> step;  ///< What each trip adds, for as long as that seems to be the same.
  bool has_been_corrected = false;
  Expr now;  ///< As a trip starts.
};

/// An extent of a carried tensor. One that has no step is carried beside the tensor, and measured.
struct Extent : Progress {
  int64_t growth = 0;  ///< At most, in the first trip.
  std::optional<int64_t> ceiling;
  Tensor parameter;
};

/// A carried tensor.
struct Slot {
  Tensor initial;
  std::vector<Extent> extents;
  /// If it is one integer that starts known. While that has a step, it is a formula and is not carried.
  Progress counter;
  Tensor parameter;
};

class RegionBuilder {
 public:
  RegionBuilder(Call& call, const LoopForm& loop)
      : call_(call), translator_(call.translator()), loop_(loop), trips_(loop.trips) {
    for (const Operand& operand : loop.initial) {
      Slot& slot = slots_.emplace_back(Slot{call.emit("initial", std::get<Tensor>(operand))});
      for (const Expr& extent : slot.initial.shape()) slot.extents.push_back({{extent, 0}});
      if (const auto value = known_integer(slot.initial)) slot.counter = {*value, 1};
    }
  }

  LoopResults emit() {
    start_ = translator_.node_count();
    build_body();
    while (correct_steps() || count_trips() || correct_ceilings() || limit_trips()) {
      translator_.take_nodes_since(start_);
      build_body();
    }
    return add_node();
  }

 private:
  std::optional<Expr> known_integer(const Tensor& x) const {
    if (x.dtype() != DType::i64 || !std::ranges::all_of(x.shape(), topi::is_one)) return std::nullopt;
    const auto known = call_.known_elements(x);
    return known && tir::is_index(known->front()) ? std::optional(known->front()) : std::nullopt;
  }

  Tensor parameter(const std::string& name, DType dtype, const Shape& shape) {
    return translator_.placeholder(translator_.graph().add_value({name, dtype, shape}));
  }

  const Tensor& next(const Slot& slot) const {
    return std::get<Tensor>(trip_.carried[&slot - slots_.data()]);
  }

  /// Whether the expression has a meaning outside the loop.
  bool is_outer(const Expr& expr) const {
    return !uses(expr, iteration_) &&
           !is_measured_by(std::span(translator_.graph().nodes).subspan(start_), expr);
  }

  static Expr after(const Progress& progress, const Expr& trips) {
    return simplify(progress.first + progress.step.value_or(0) * trips);
  }

  /// With no step to go by, the axis is supposed to grow in every trip as it can in the first.
  Expr room_of(const Extent& extent) const {
    if (extent.step) return after(extent, trips_);
    const double most = static_cast<double>(upper_bound(extent.first)) +
                        static_cast<double>(extent.growth) * static_cast<double>(upper_bound(trips_));
    return extent.ceiling.value_or(static_cast<int64_t>(std::min<double>(most, endless)));
  }
  Shape room_of(const Slot& slot) const {
    return map_to_vector(slot.extents, [&](const Extent& extent) { return room_of(extent); });
  }

  void build_body() {
    iteration_ = translator_.new_dim("iteration", {0, std::max<int64_t>(upper_bound(trips_) - 1, 0)});
    Operands carried;
    for (Slot& slot : slots_) carried.emplace_back(receive(slot));
    trip_ = take_trip(call_, loop_, iteration_, carried);
    goes_on_ = is_counted_ ? tir::boolean(true) : known_condition(call_, trip_.goes_on);
  }

  Tensor receive(Slot& slot) {
    if (slot.counter.step) {
      slot.counter.now = after(slot.counter, iteration_);
      return call_.emit("counter", topi::full(slot.initial.shape(), slot.counter.now));
    }
    for (Extent& extent : slot.extents) {
      if (!extent.step) extent.parameter = parameter("extent", DType::i64, {});
      extent.now = extent.step ? after(extent, iteration_)
                               : call_.measure_within(extent.parameter, {0, room_of(extent).int_value()});
    }
    const std::string name = translator_.graph().values[call_.value_of(slot.initial)].name;
    slot.parameter = parameter(name, slot.initial.dtype(), room_of(slot));
    return call_.emit("crop", topi::cropped_to(slot.parameter, map_to_vector(slot.extents, &Extent::now)));
  }

  /// Tries one other step, and then gives up. Says whether the step was wrong.
  bool correct(Progress& progress, const std::optional<Expr>& next, int64_t least_step) const {
    if (!progress.step || (next && topi::is_same_extent(*next, progress.now + *progress.step))) return false;
    progress.step.reset();
    if (!next || std::exchange(progress.has_been_corrected, true)) return true;
    const Expr step = simplify(*next - progress.now);
    const tir::Interval range = tir::Analyzer().bounds(step);
    if (is_outer(step) && range.min >= least_step && range.max <= largest_step) progress.step = step;
    return true;
  }

  bool correct_steps() {
    bool was_wrong = false;
    for (Slot& slot : slots_) {
      const Tensor& result = next(slot);
      if (result.rank() != slot.initial.rank() || result.dtype() != slot.initial.dtype()) {
        fail(
            "a carried value changes its rank or type ({}), which is supported only if the number of trips "
            "is "
            "known at compile time",
            topi::describe({slot.initial, result}));
      }
      if (slot.counter.step) {
        was_wrong |= correct(slot.counter, known_integer(result), -largest_step);
        continue;
      }
      for (int axis = 0; axis < result.rank(); ++axis) {
        Extent& extent = slot.extents[axis];
        const Expr& size = result.shape()[axis];
        if (extent.step == Expr(0))
          extent.growth = std::clamp<int64_t>(upper_bound(size) - upper_bound(extent.first), 0, endless);
        was_wrong |= correct(extent, size, 0);
      }
    }
    return was_wrong;
  }

  /// Turns a condition such as `counter < n` into a number of trips.
  bool count_trips() {
    const std::optional<tir::Linear> slack = goes_on_ ? tir::slack_of(*goes_on_) : std::nullopt;
    const int64_t pace = slack ? -slack->coefficient_of(iteration_) : 0;
    if (!slack || pace <= 0) return false;
    const Expr first_slack = simplify(slack->to_expr() + iteration_ * pace);
    if (!is_outer(first_slack)) return false;
    trips_ = simplify(min(trips_, max(floor_div(first_slack, pace) + 2, 1)));
    is_counted_ = true;
    return true;
  }

  bool correct_ceilings() {
    bool has_changed = false;
    for (Slot& slot : slots_) {
      for (size_t axis = 0; axis < slot.extents.size(); ++axis) {
        Extent& extent = slot.extents[axis];
        if (extent.step || extent.ceiling) continue;
        const int64_t most = upper_bound(next(slot).shape()[axis]);
        const int64_t excess = most - room_of(extent).int_value();
        if (excess < 0) {
          extent.ceiling = std::max(most, upper_bound(extent.first));
        } else if (excess > extent.growth) {  // It grows ever faster.
          const double bytes = bytes_of(slot.initial.dtype(), topi::replaced(slot.initial.shape(), axis, 1));
          extent.ceiling = upper_bound(extent.first) + extent.growth +
                           static_cast<int64_t>(endless_room_bytes / std::max(bytes, 1.0));
        }
        has_changed |= extent.ceiling.has_value();
      }
    }
    return has_changed;
  }

  bool is_conditional() const { return loop_.starts || goes_on_ != tir::boolean(true); }

  bool limit_trips() {
    if (limit_ || upper_bound(trips_) <= (is_conditional() ? endless_room_trips.max : endless / 2))
      return false;
    double bytes = 0;
    for (const Tensor& row : trip_.rows) bytes += std::max(bytes_of(row.dtype(), row.shape()), 1.0);
    for (const Slot& slot : slots_) {
      for (size_t axis = 0; axis < slot.extents.size(); ++axis) {
        const Extent& extent = slot.extents[axis];
        const Expr growth = extent.step.value_or(extent.ceiling ? 0 : extent.growth);
        if (growth != Expr(0))
          bytes += std::max(
              bytes_of(slot.initial.dtype(), topi::replaced(slot.initial.shape(), axis, growth)), 1.0);
      }
    }
    if (bytes == 0) return false;
    limit_ = std::clamp(static_cast<int64_t>(endless_room_bytes / bytes), endless_room_trips.min,
                        endless_room_trips.max);
    limit_ = std::clamp<int64_t>(static_cast<int64_t>(most_endless_room_bytes / bytes), few_endless_trips,
                                 *limit_);
    wanted_trips_ = std::exchange(trips_, simplify(min(trips_, *limit_)));
    return true;
  }

  /// Adds a value for the region to carry. `first` is emitted later, outside the region.
  void carry(const Tensor& first, const Tensor& parameter, relay::ValueId result) {
    firsts_.push_back(first);
    fragment_.parameters.push_back(call_.value_of(parameter));
    fragment_.results.push_back(result);
  }

  void carry_scalar(const Expr& first, const Tensor& parameter, const Expr& next) {
    carry(topi::full({}, first), parameter, call_.value_of(topi::full({}, next)));
  }

  relay::ValueId write_corner(const Tensor& target, const Tensor& source) {
    if (topi::is_empty(source.shape())) return call_.value_of(target);
    return add_corner_update(translator_.graph(), call_.value_of(target), call_.value_of(source),
                             {call_.origin()});
  }

  relay::ValueId write_row(const Tensor& rows, const Tensor& row) {
    if (topi::is_empty(rows.shape())) return call_.value_of(rows);
    return add_row_update(translator_.graph(), call_.value_of(rows), call_.value_of(row),
                          {iteration_, trips_}, {call_.origin()});
  }

  /// The node gives the tensor, and then each extent that has no step.
  void carry(const Slot& slot) {
    const Tensor& result = next(slot);
    const Shape room = room_of(slot);
    for (size_t axis = 0; axis < room.size(); ++axis) {
      if (slot.extents[axis].step) continue;
      call_.require(result.shape()[axis] <= room[axis],
                    fmt::format("{} grows beyond the {} elements that it has room for along axis {}",
                                result.name(), room[axis].int_value(), axis));
    }
    const bool keeps_size =
        std::ranges::all_of(slot.extents, [](const Extent& extent) { return extent.step == Expr(0); });
    carry(topi::padded_to(slot.initial, room), slot.parameter,
          keeps_size ? call_.value_of(topi::cropped_to(result, room)) : write_corner(slot.parameter, result));
    for (size_t axis = 0; axis < room.size(); ++axis) {
      const Extent& extent = slot.extents[axis];
      if (!extent.step) carry_scalar(extent.first, extent.parameter, result.shape()[axis]);
    }
  }

  void carry_rows(const Tensor& row) {
    const Shape room = map_to_vector(row.shape(), [&](const Expr& extent) {
      return is_outer(extent) ? extent : Expr(upper_bound(extent));
    });
    const Tensor rows = parameter("rows", row.dtype(), topi::inserted(room, 0, trips_));
    carry(topi::full(rows.shape(), tir::int_constant(row.dtype(), 0)), rows,
          write_row(rows, topi::padded_to(row, room)));
  }

  /// The node gives the rows, and then their extents along each of the axes that this gives.
  Ints carry_ragged_rows(const Tensor& row) {
    Ints ragged = topi::axis_range(0, row.rank());
    std::erase_if(ragged, [&](int64_t axis) { return is_outer(row.shape()[axis]); });
    carry_rows(row);
    for (const int64_t axis : ragged) carry_rows(topi::full({}, row.shape()[axis]));
    return ragged;
  }

  LoopResults add_node() {
    if (is_conditional()) {
      const Expr yes = tir::boolean(true);
      carry_scalar(loop_.starts ? topi::only_element(*loop_.starts) : yes,
                   parameter("goes_on", DType::boolean, {}),
                   trip_.goes_on && !is_counted_ ? topi::only_element(*trip_.goes_on) : yes);
      carry_scalar(0, parameter("trips", DType::i64, {}), iteration_ + 1);
    }
    const size_t first_result = firsts_.size();
    for (const Slot& slot : slots_) {
      if (!slot.counter.step) carry(slot);
    }
    const std::vector<Ints> ragged =
        map_to_vector(trip_.rows, [&](const Tensor& row) { return carry_ragged_rows(row); });
    fragment_.nodes = translator_.take_nodes_since(start_);

    if (!is_conditional()) require_room(tir::boolean(true));
    relay::Node node{
        .op = "loop",
        .inputs = map_to_vector(firsts_, [&](const Tensor& first) { return call_.value_of(first); }),
        .origins = {call_.origin()},
        .action = relay::Loop{iteration_, trips_, is_conditional()}};
    const Tensors outputs =
        map_to_vector(add_control_flow(translator_.graph(), std::move(node), {std::move(fragment_)}),
                      [&](relay::ValueId result) { return translator_.placeholder(result); });
    if (!is_conditional()) return results_from(outputs, trips_, ragged);
    if (limit_)
      require_room(eq(call_.measure_within(topi::full({}, cast(DType::i64, outputs[0]())), {0, 1}), 1));
    return results_from(std::span(outputs).subspan(first_result),
                        call_.measure_within(outputs[1], {0, upper_bound(trips_)}), ragged);
  }

  void require_room(const Expr& would_go_on) {
    if (!limit_) return;
    call_.require(
        !would_go_on || wanted_trips_ <= *limit_,
        fmt::format("its trips have no bound at compile time, so its results have room for only {}; "
                    "a count that is a constant, a size or an input with a range sets the room",
                    *limit_));
  }

  LoopResults results_from(std::span<const Tensor> outputs, const Expr& taken,
                           const std::vector<Ints>& ragged) {
    const auto take = [&] { return std::exchange(outputs, outputs.subspan(1))[0]; };
    LoopResults results;
    for (const Slot& slot : slots_) {
      if (slot.counter.step) {
        results.carried.emplace_back(topi::full(slot.initial.shape(), after(slot.counter, taken)));
        continue;
      }
      const Tensor padded = take();
      const Shape shape = map_to_vector(slot.extents, [&](const Extent& extent) {
        return extent.step ? after(extent, taken)
                           : call_.measure_within(take(), {0, room_of(extent).int_value()});
      });
      results.carried.emplace_back(topi::cropped_to(padded, shape));
    }
    for (const Ints& axes : ragged) {
      Tensors tensors;
      while (tensors.size() <= axes.size()) {
        const Tensor rows = take();
        tensors.push_back(topi::cropped_to(rows, topi::replaced(rows.shape(), 0, taken)));
      }
      results.rows.push_back({{from_tensors(tensors, axes)}});
    }
    return results;
  }

  Call& call_;
  Translator& translator_;
  const LoopForm& loop_;
  std::vector<Slot> slots_;
  size_t start_ = 0;  ///< The body's first node.

  Expr trips_;
  bool is_counted_ = false;       ///< Whether `trips_` says all that the body's condition does.
  std::optional<int64_t> limit_;  ///< If room was made for fewer trips than `wanted_trips_` can be.
  Expr wanted_trips_;

  tir::Var iteration_;
  Trip trip_;
  std::optional<Expr> goes_on_;

  Tensors firsts_;
  relay::Fragment fragment_;
};

}  // namespace

LoopResults emit_region_of_tensors(Call& call, const LoopForm& loop) {
  return RegionBuilder(call, loop).emit();
}

}  // namespace heddle::importer
