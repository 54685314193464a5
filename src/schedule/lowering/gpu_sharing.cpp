#include <map>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/extents.h"
#include "tir/procedure.h"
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

int64_t bytes_of(const Buffer& buffer) { return round_up(most_bytes(buffer), widest_access_bytes); }

struct Touched {
  std::vector<Buffer> reads;
  std::vector<Buffer> writes;

  void add(const Touched& more) {
    for (const Buffer& buffer : more.reads) push_unique(reads, buffer);
    for (const Buffer& buffer : more.writes) push_unique(writes, buffer);
  }
};

/// Leaves out the statements inside it.
Touched touched_directly_by(const Stmt& stmt) {
  Touched touched;
  for (const Expr& target : targets_of(stmt)) push_unique(touched.writes, target->buffer);
  for (const Expr& load : reads_of(stmt)) push_unique(touched.reads, load->buffer);
  return touched;
}

Touched touched_by(const Body& body) {
  Touched touched;
  walk(body, [&](const Stmt& stmt) { touched.add(touched_directly_by(stmt)); });
  return touched;
}

/// Whether the threads go through the statements inside together, and may wait for each other between them.
bool is_joint(const Stmt& stmt) {
  if (stmt.as<If>() != nullptr) return has_loop({stmt}, is_thread_loop);
  const auto* loop = stmt.as<For>();
  return stmt.as<Allocate>() != nullptr ||
         (loop != nullptr && loop->kind != LoopKind::thread_x && loop->kind != LoopKind::vectorized);
}

bool repeats(const Stmt& stmt) {
  return stmt.as<For>() != nullptr && stmt.as<For>()->kind < LoopKind::blocks;
}

/// A loop that repeats counts as one step, since what it uses must survive from one iteration to the next.
void find_lifetimes(Body& body, int64_t& step, std::unordered_map<Buffer, Span>& lifetimes) {
  for (Stmt& stmt : body) {
    const bool is_opened = is_joint(stmt) && !repeats(stmt);
    const Touched touched = is_opened ? touched_directly_by(stmt) : touched_by({stmt});
    for (const Buffer& buffer : concatenate(touched.reads, touched.writes))
      lifetimes.try_emplace(buffer, Span{step, step}).first->second.end = step + 1;
    ++step;
    if (!is_opened) continue;
    for (Body* inner : bodies_of(stmt)) find_lifetimes(*inner, step, lifetimes);
  }
}

class Synchronizer {
 public:
  Synchronizer(const Func& launch, const Axis& thread, bool rewrites, const std::vector<Window>& windows)
      : thread_(thread),
        windows_(windows),
        visible_(visible_buffers(launch)),
        ordered_(rewrites ? visible_ : touched_by(launch.body).reads) {
    walk(launch.body, [&](const Stmt& stmt) {
      const auto* allocate = stmt.as<Allocate>();
      if (allocate == nullptr || !allocate->shared_offset) return;
      places_[allocate->buffer] = {*allocate->shared_offset,
                                   *allocate->shared_offset + bytes_of(allocate->buffer)};
    });
  }

  void synchronize(Body& body) {
    for (size_t i = 0; i < body.size(); ++i) {
      if (body[i].as<Barrier>() != nullptr) {
        pending_ = {};
        continue;
      }
      const bool is_opened = is_joint(body[i]);
      const Touched touched = is_opened ? touched_directly_by(body[i]) : touched_by({body[i]});
      if (meet(touched.reads, pending_.writes) ||
          meet(touched.writes, concatenate(pending_.reads, pending_.writes))) {
        body.insert(body.begin() + i++, Barrier{});
        pending_ = {};
      }
      pending_.add(touched);
      is_opened ? synchronize_inside(body[i]) : leave_to_one_thread(body[i], touched);
    }
  }

 private:
  void synchronize_inside(Stmt& stmt) {
    const Touched before = pending_;
    const auto* loop = stmt.as<For>();
    const bool may_be_skipped = repeats(stmt) && !loop->extent.as_int();
    Touched after = may_be_skipped ? before : Touched{};
    const std::vector<Buffer> outer_windows = open_windows_;
    for (const Window& window : windows_) {
      if (loop != nullptr && window.loop == loop->var) open_windows_.push_back(window.buffer);
    }
    for (Body* inner : bodies_of(stmt)) {
      pending_ = before;
      synchronize(*inner);
      if (repeats(stmt)) synchronize(*inner);  // The next iteration follows this one.
      after.add(pending_);
    }
    pending_ = after;
    open_windows_ = outer_windows;
  }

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

  /// An output that nothing reads or rewrites needs no order.
  bool meet(const std::vector<Buffer>& some, const std::vector<Buffer>& others) const {
    return std::ranges::any_of(some, [&](const Buffer& a) {
      return std::ranges::any_of(others, [&](const Buffer& b) {
        if (a == b && contains(open_windows_, a)) return false;
        if (places_.contains(a) && places_.contains(b)) return places_.at(a).overlaps(places_.at(b));
        return a == b && contains(visible_, a) && contains(ordered_, a);
      });
    });
  }

  const Axis& thread_;
  const std::vector<Window>& windows_;
  std::vector<Buffer> open_windows_;  ///< Those of the loops around the statement at hand.
  const std::vector<Buffer> visible_;
  const std::vector<Buffer> ordered_;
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

void synchronize_threads(Func& launch, const Axis& thread, bool rewrites,
                         const std::vector<Window>& windows) {
  if (thread.extent.as_int() != 1) Synchronizer(launch, thread, rewrites, windows).synchronize(launch.body);
}

}  // namespace heddle::schedule
