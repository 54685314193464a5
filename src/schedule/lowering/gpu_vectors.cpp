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

}  // namespace

void lower_vector_accesses(Func& launch, const Target& target) {
  const std::vector<Buffer> visible = visible_buffers(launch);
  walk(launch.body, [&](Stmt& stmt) {
    auto* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::vectorized) return;
    loop->kind = LoopKind::unrolled;
    const auto* guard = loop->body[0].as<If>();
    const Expr condition = guard == nullptr ? boolean(true) : guard->condition;
    const auto* store = (guard == nullptr ? loop->body : guard->then_body)[0].as<Store>();
    if (store != nullptr && !uses(condition, loop->var))
      stmt = If{condition, VectorStager(*loop, visible, target).stage(*store)};
  });
  unroll_loops(launch);
}

}  // namespace heddle::schedule
