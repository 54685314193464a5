#include <map>

#include "schedule/lowering/gpu_passes.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

constexpr int64_t widest_access_bytes = 16;

/// A half-open range, of bytes or of steps.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;
  bool overlaps(const Span& other) const { return begin < other.end && other.begin < end; }
};

int64_t bytes_of(const Buffer& buffer) {
  return round_up(element_count(buffer.shape()).int_value() * static_cast<int64_t>(size_of(buffer.dtype())),
                  widest_access_bytes);
}

struct Touched {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;
};

Touched touched_by(const Stmt& stmt) {
  Touched touched;
  const auto add = [&](const Expr& target, const Expr& value) {
    push_unique(touched.writes, target->buffer);
    for (const Expr& part : concatenate(target->operands, {value})) {
      for (const Expr& load : loads_in(part)) push_unique(touched.reads, load->buffer);
    }
  };
  const Body body{stmt};
  walk(body, [&](const Stmt& inner) {
    if (const auto* atomic = inner.as<Atomic>()) add(atomic->target, atomic->value);
    if (const auto* store = inner.as<Store>()) {
      for (const auto& [target, value] : store->assignments) add(target, value);
    }
  });
  return touched;
}

/// The statements inside, if the threads go through them together, and may wait for each other between them.
Body* joint_body(Stmt& stmt) {
  if (auto* allocate = stmt.as<Allocate>()) return &allocate->body;
  auto* loop = stmt.as<For>();
  return loop != nullptr && loop->kind != LoopKind::thread_x && loop->kind != LoopKind::vectorized
             ? &loop->body
             : nullptr;
}

bool repeats(const Stmt& stmt) {
  return stmt.as<For>() != nullptr && stmt.as<For>()->kind < LoopKind::blocks;
}

/// A loop that repeats counts as one step, since what it uses must survive from one iteration to the next.
void find_lifetimes(Body& body, int64_t& step, std::unordered_map<Buffer, Span>& lifetimes) {
  for (Stmt& stmt : body) {
    if (Body* inner = joint_body(stmt); inner != nullptr && !repeats(stmt)) {
      find_lifetimes(*inner, step, lifetimes);
      continue;
    }
    const Touched touched = touched_by(stmt);
    for (const Buffer& buffer : concatenate(touched.reads, touched.writes))
      lifetimes.try_emplace(buffer, Span{step, step}).first->second.end = step + 1;
    ++step;
  }
}

class Synchronizer {
 public:
  Synchronizer(const Func& launch, const Axis& thread) : thread_(thread), visible_(visible_buffers(launch)) {
    for (const Stmt& stmt : launch.body) read_ = concatenate(read_, touched_by(stmt).reads);
    walk(launch.body, [&](const Stmt& stmt) {
      const auto* allocate = stmt.as<Allocate>();
      if (allocate == nullptr || !allocate->shared_offset) return;
      places_[allocate->buffer] = {*allocate->shared_offset,
                                   *allocate->shared_offset + bytes_of(allocate->buffer)};
    });
  }

  void synchronize(Body& body) {
    for (size_t i = 0; i < body.size(); ++i) {
      if (Body* inner = joint_body(body[i])) {
        synchronize(*inner);
        if (repeats(body[i])) synchronize(*inner);  // The next iteration follows this one.
      } else if (body[i].as<Barrier>() != nullptr) {
        pending_ = {};
      } else {
        const Touched touched = touched_by(body[i]);
        leave_to_one_thread(body[i], touched);
        if (meet(touched.reads, pending_.writes) ||
            meet(touched.writes, concatenate(pending_.reads, pending_.writes))) {
          body.insert(body.begin() + i++, Barrier{});
          pending_ = {};
        }
        pending_ = {concatenate(pending_.reads, touched.reads), concatenate(pending_.writes, touched.writes)};
      }
    }
  }

 private:
  void leave_to_one_thread(Stmt& stmt, const Touched& touched) const {
    const auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::thread_x) return;
    if (std::ranges::none_of(touched.writes,
                             [&](const Buffer& buffer) { return contains(visible_, buffer); }))
      return;
    stmt = For{.var = thread_.var,
               .extent = thread_.extent,
               .kind = LoopKind::thread_x,
               .body = {If{eq(thread_.var, 0), {stmt}}}};
  }

  /// An output that nothing reads has each element written once, so it needs no order.
  bool meet(const std::vector<Buffer>& some, const std::vector<Buffer>& others) const {
    return std::ranges::any_of(some, [&](const Buffer& a) {
      return std::ranges::any_of(others, [&](const Buffer& b) {
        if (places_.contains(a) && places_.contains(b)) return places_.at(a).overlaps(places_.at(b));
        return a == b && contains(visible_, a) && contains(read_, a);
      });
    });
  }

  const Axis& thread_;
  const std::vector<Buffer> visible_;
  std::vector<Buffer> read_;
  std::unordered_map<Buffer, Span> places_;
  Touched pending_;  ///< Since the last barrier.
};

}  // namespace

int64_t plan_shared_memory(Func& launch) {
  std::unordered_map<Buffer, Span> lifetimes;
  int64_t steps = 0;
  find_lifetimes(launch.body, steps, lifetimes);

  std::multimap<int64_t, Buffer> by_offset;
  int64_t total = 0;
  walk(launch.body, [&](Stmt& stmt) {
    auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr || !allocate->shared_offset) return;
    const Buffer& buffer = allocate->buffer;
    int64_t offset = 0;
    for (const auto& [start, other] : by_offset) {
      const Span taken{start, start + bytes_of(other)};
      if (lifetimes[buffer].overlaps(lifetimes[other]) && taken.overlaps({offset, offset + bytes_of(buffer)}))
        offset = taken.end;
    }
    by_offset.emplace(offset, buffer);
    allocate->shared_offset = offset;
    total = std::max(total, offset + bytes_of(buffer));
  });
  return total;
}

void synchronize_threads(Func& launch, const Axis& thread) {
  if (thread.extent.as_int() != 1) Synchronizer(launch, thread).synchronize(launch.body);
}

}  // namespace heddle::schedule
