#include <algorithm>
#include <optional>
#include <utility>

#include "schedule/lowering/gpu_accesses.h"
#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/passes.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// Routes the accesses of one vectorized store through buffers of the thread's own.
class VectorStager {
 public:
  VectorStager(const For& loop, const std::vector<Buffer>& visible, const Target& target)
      : lanes_{loop.var, loop.extent}, visible_(visible), target_(target) {}

  Body stage(const Store& store) {
    if (Body direct = copy_directly(store); !direct.empty()) return direct;
    Body before;
    Body after;
    Substitution staged;
    for (const GuardedLoad& read : guarded_loads(map_to_vector(store.assignments, &Assignment::value))) {
      if (const int64_t width = width_of(read.load, read.guard); width > 1)
        before = concatenate(before, copy(staged[read.part] = own_copy(read.load), read, width));
    }
    Store scalar = store;
    for (auto& [target, value] : scalar.assignments) {
      value = substitute(value, staged);
      if (const int64_t width = width_of(target, boolean(true)); width > 1) {
        const Expr far = std::exchange(target, own_copy(target));
        after = concatenate(after, copy(far, *as_copy(target), width));
      }
    }
    Body body = concatenate(
        before,
        {For{.var = lanes_.var, .extent = lanes_.extent, .kind = LoopKind::unrolled, .body = {scalar}}},
        after);
    for (const Buffer& buffer : buffers_) body = {Allocate{buffer, std::move(body)}};
    return body;
  }

 private:
  bool is_visible(const Expr& access) const { return contains(visible_, access->buffer); }

  int64_t width_of(const Expr& access, const Expr& guard) const {
    return is_visible(access) ? widest_access({access}, guard, lanes_, target_) : 0;
  }

  Expr own_copy(const Expr& access) {
    return buffers_.emplace_back(access->buffer.name() + "_lanes", access->dtype,
                                 Shape{lanes_.extent})(lanes_.var);
  }

  /// An asynchronous copy passes through no register, and elements that share one are best never taken apart.
  Body copy_directly(const Store& store) const {
    const auto& [target, value] = store.assignments[0];
    const auto source = store.assignments.size() == 1 ? as_copy(value) : std::nullopt;
    if (!source) return {};
    if (store.is_async) return copy(target, *source, lanes_.extent.int_value(), true);
    if (size_of(value->dtype) >= 4 || is_visible(target) == is_visible(source->load)) return {};
    const int64_t width = widest_access({target, source->load}, source->guard, lanes_, target_);
    return width > 1 ? copy(target, *source, width) : Body{};
  }

  Body copy(const Expr& target, const GuardedLoad& source, int64_t width, bool is_async = false) const {
    Body copies;
    for (int64_t run = 0; run < lanes_.extent.int_value() / width; ++run) {
      const auto vector = [&](const Expr& access) {
        return access->buffer(
            ramp(at_start_of_run(access->operands[0], lanes_, run, width), 1, static_cast<int>(width)));
      };
      const GuardedLoad wide{.load = vector(source.load),
                             .guard = at_start_of_run(source.guard, lanes_, run, width)};
      copies.emplace_back(Store{{{vector(target), wide.early()}}, is_async});
    }
    return copies;
  }

  const Axis lanes_;
  const std::vector<Buffer>& visible_;
  const Target& target_;
  std::vector<Buffer> buffers_;
};

/// The single store of a vectorized loop, if it has one, and the guard around that.
std::pair<const Store*, Expr> guarded_store(const For& loop) {
  const auto* guard = loop.body[0].as<If>();
  if (guard == nullptr) return {loop.body[0].as<Store>(), boolean(true)};
  return {guard->then_body[0].as<Store>(), guard->condition};
}

std::optional<Stmt> turned(const For& rows, const For& lanes, const std::vector<Buffer>& visible,
                           const Target& target) {
  const auto [store, guard] = guarded_store(lanes);
  if (store == nullptr || store->assignments.size() != 1 || uses_any(guard, Indices{rows.var, lanes.var}))
    return std::nullopt;
  const Expr& place = store->assignments[0].target;
  const Expr& value = store->assignments[0].value;
  const auto width_along = [&](const For& loop) {
    return widest_access({place}, boolean(true), {loop.var, loop.extent}, target);
  };
  const auto is_updated = [&](const Expr& load) { return load->buffer == place->buffer; };
  if (!contains(visible, place->buffer) || width_along(lanes) > 1 || width_along(rows) < 2 ||
      std::ranges::any_of(loads_in(value), is_updated))
    return std::nullopt;

  const Buffer patch(place->buffer.name() + "_patch", place->dtype, {rows.extent * lanes.extent});
  const Expr held = patch(rows.var * lanes.extent + lanes.var);
  const auto nest = [](const For& outer, const For& inner, const Assignment& assignment) {
    const For vector{.var = inner.var,
                     .extent = inner.extent,
                     .kind = LoopKind::vectorized,
                     .body = {Store{{assignment}}}};
    return For{.var = outer.var, .extent = outer.extent, .kind = LoopKind::unrolled, .body = {vector}};
  };
  return If{guard, {Allocate{patch, {nest(rows, lanes, {held, value}), nest(lanes, rows, {place, held})}}}};
}

}  // namespace

void turn_patches(Func& launch, const Target& target) {
  const std::vector<Buffer> visible = visible_buffers(launch);
  walk(launch.body, [&](Stmt& stmt) {
    const auto* rows = stmt.as<For>();
    if (rows == nullptr || rows->kind != LoopKind::unrolled || rows->body.size() != 1) return;
    const auto* lanes = rows->body[0].as<For>();
    if (lanes == nullptr || lanes->kind != LoopKind::vectorized) return;
    if (auto nests = turned(*rows, *lanes, visible, target)) stmt = std::move(*nests);
  });
}

void lower_vector_accesses(Func& launch, const Target& target) {
  const std::vector<Buffer> visible = visible_buffers(launch);
  walk(launch.body, [&](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::vectorized) return;
    loop->kind = LoopKind::unrolled;
    const auto [store, condition] = guarded_store(*loop);
    if (store != nullptr && !uses(condition, loop->var))
      stmt = If{condition, VectorStager(*loop, visible, target).stage(*store)};
  });
  unroll_loops(launch);
}

}  // namespace heddle::schedule
