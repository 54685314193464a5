// Maps the hand-written loops of a procedure to blocks and threads.
//
// The outer parallel loops of a nest usually give each thread one iteration. If the nest names thread loops,
// or has few outer iterations and more parallel loops inside, they give each block one instead, and its
// threads share the inner loops.

#include <utility>

#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/procedures.h"
#include "support/containers.h"
#include "support/math.h"
#include "support/names.h"
#include "tir/barriers.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

constexpr int64_t usual_threads = 256;
/// With this many outer iterations, one thread for each fills a GPU.
constexpr int64_t many_iterations = 8192;
/// The grid for a loop whose length the host cannot know.
constexpr int64_t blocks_for_unknown_length = 128;
constexpr int64_t most_private_bytes = 512;
/// A launch whose buffers would need more takes its iterations in several rounds.
constexpr int64_t most_workspace_bytes = int64_t{64} << 20;

Expr iteration_count(const std::vector<Axis>& axes) {
  return simplify(element_count(map_to_vector(axes, [](const Axis& axis) { return max(axis.extent, 0); })));
}

/// Has `worker`, one of at most `workers`, run its share of the iterations.
Stmt share_of(const std::vector<Axis>& axes, Body body, const Expr& worker, int64_t workers) {
  const Expr count = iteration_count(axes);
  const bool takes_one = upper_bound(count) <= workers;
  const Axis round{make_var("round"), ceil_div(count - worker, workers)};
  substitute(body, pair_up(vars_of(axes), unflatten_within(takes_one ? worker : round.var * workers + worker,
                                                           extents_of(axes))));
  if (takes_one) return If{worker < count, std::move(body)};
  return nest_in_loops({&round, 1}, std::move(body))[0];
}

/// Whether a block's threads can share this loop's iterations.
bool is_for_threads(const For& loop) {
  return is_thread_loop(loop) || (has_independent_iterations(loop) && !has_loop(loop.body, is_thread_loop));
}

Body without_barriers(Body body) { return split_at_barriers({.body = std::move(body)}).body; }

class NestMapper {
 public:
  NestMapper(Func& func, NameSupply& names, const Target& target)
      : func_(func), names_(names), target_(target) {}

  Stmt map(Stmt nest) {
    Body body{std::move(nest)};
    const std::vector<Axis> axes = peel_loops(body, has_independent_iterations);
    const bool is_few = upper_bound(iteration_count(axes)) < many_iterations;
    return has_loop(body, is_thread_loop) || (is_few && has_loop(body, is_for_threads))
               ? one_block_each(axes, std::move(body))
               : one_thread_each(axes, std::move(body));
  }

 private:
  Stmt one_thread_each(const std::vector<Axis>& axes, Body body) {
    body = without_barriers(std::move(body));
    fix_allocation_sizes(body, Analyzer(axes));
    serialize_loops(body);
    // So far a block has one thread.
    const Expr count = iteration_count(axes);
    threads_ = std::max<int64_t>(std::min({usual_threads, upper_bound(count), affordable_blocks(body)}), 1);
    const Grid grid = make_grid(simplify(ceil_div(count, threads_)), body);
    return in_every_block(grid, in_every_thread(share_of(axes, std::move(body), block_ * threads_ + thread_,
                                                         grid.most * threads_)));
  }

  Stmt one_block_each(const std::vector<Axis>& axes, Body body) {
    count_threads(body);
    if (!barriers_span_block(body)) body = without_barriers(std::move(body));
    fix_allocation_sizes(body, Analyzer(axes));
    body = cooperate(std::move(body));
    const Grid grid = make_grid(iteration_count(axes), body);
    return in_every_block(grid, share_of(axes, std::move(body), block_, grid.most));
  }

  struct Grid {
    Expr blocks;
    int64_t most = 1;
  };

  /// As many of the `wanted` blocks as the workspace allows, into which it moves the large allocations.
  Grid make_grid(const Expr& wanted, Body& body) {
    const bool host_can_count = loads_in(wanted).empty();
    const int64_t most = std::clamp<int64_t>(std::min(upper_bound(wanted), affordable_blocks(body)), 1,
                                             host_can_count ? INT32_MAX : blocks_for_unknown_length);
    body = move_to_workspace(std::move(body), most);
    return {host_can_count ? simplify(min(wanted, most)) : most, most};
  }

  Stmt in_every_block(const Grid& grid, Stmt stmt) const {
    return For{.var = block_, .extent = grid.blocks, .kind = LoopKind::blocks, .body = {std::move(stmt)}};
  }

  Stmt in_every_thread(Stmt stmt) const {
    return For{.var = thread_, .extent = threads_, .kind = LoopKind::thread_x, .body = {std::move(stmt)}};
  }

  /// Calls `visitor` with the outermost loop, the iteration count and the body of each nest of loops that the
  /// threads share.
  static void for_each_thread_nest(const Body& body,
                                   const std::function<void(const For&, const Expr&, const Body&)>& visitor) {
    for (Stmt stmt : body) {
      if (const auto* loop = stmt.as<For>(); loop != nullptr && is_for_threads(*loop)) {
        Body inside{stmt};
        const Expr count = iteration_count(peel_loops(inside, is_for_threads));
        visitor(*loop, count, inside);
      } else {
        for (const Body* inner : bodies_of(stmt)) for_each_thread_nest(*inner, visitor);
      }
    }
  }

  void count_threads(const Body& body) {
    for_each_thread_nest(body, [&](const For& outermost, const Expr& count, const Body& /*inside*/) {
      const bool is_chosen = is_thread_loop(outermost) && count.as_int();
      threads_ =
          std::max(threads_, std::min(upper_bound(count), is_chosen ? target_.max_threads : usual_threads));
    });
  }

  /// Whether each barrier is in a nest with exactly one iteration for each thread, and so can stay as it is.
  bool barriers_span_block(const Body& body) const {
    bool spans = true;
    for_each_thread_nest(body, [&](const For& /*outermost*/, const Expr& count, const Body& inside) {
      spans &= std::ranges::none_of(inside, has_barrier) ||
               (count.as_int() == threads_ && !has_loop(inside, is_for_threads));
    });
    return spans;
  }

  /// The threads go through `body` together. They share its thread loops, and leave the rest to the first.
  Body cooperate(Body body) {
    Body result;
    Body alone;
    const auto finish_alone = [&] {
      if (!alone.empty()) result.push_back(in_every_thread(If{eq(thread_, 0), std::exchange(alone, {})}));
    };
    for (Stmt& stmt : body) {
      if (!has_loop({stmt}, is_for_threads)) {
        alone = concatenate(std::move(alone), without_barriers({stmt}));
        continue;
      }
      finish_alone();
      result.push_back(cooperate_in(std::move(stmt)));
    }
    finish_alone();
    return result;
  }

  Stmt cooperate_in(Stmt stmt) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && is_for_threads(*loop)) {
      Body inside{std::move(stmt)};
      const std::vector<Axis> axes = peel_loops(inside, is_for_threads);
      serialize_loops(inside);
      return in_every_thread(share_of(axes, std::move(inside), thread_, threads_));
    }
    if (loop != nullptr) loop->kind = LoopKind::serial;
    if (auto* allocate = stmt.as<Allocate>()) {
      allocate->shared_offset = 0;
      const int64_t bytes = round_up(most_bytes(allocate->buffer), target_.vector_bytes);
      if (shared_bytes_ + bytes > target_.shared_bytes) {
        too_large_to_share_.push_back(allocate->buffer);
      } else {
        shared_bytes_ += bytes;
      }
    }
    for (Body* inner : bodies_of(stmt)) *inner = cooperate(std::move(*inner));
    return stmt;
  }

  /// How many copies of the buffer a block keeps in global memory.
  int64_t copies_in_workspace(const Allocate& allocate) const {
    if (allocate.shared_offset) return contains(too_large_to_share_, allocate.buffer) ? 1 : 0;
    return most_bytes(allocate.buffer) > most_private_bytes ? threads_ : 0;
  }

  int64_t affordable_blocks(const Body& body) const {
    int64_t bytes = 0;
    walk(body, [&](const Stmt& stmt) {
      if (const auto* allocate = stmt.as<Allocate>())
        bytes += most_bytes(allocate->buffer) * copies_in_workspace(*allocate);
    });
    return bytes == 0 ? INT64_MAX : most_workspace_bytes / bytes;
  }

  Body move_to_workspace(Body body, int64_t blocks) {
    Body result;
    for (Stmt& stmt : body) {
      for (Body* inner : bodies_of(stmt)) *inner = move_to_workspace(std::move(*inner), blocks);
      auto* allocate = stmt.as<Allocate>();
      const int64_t copies = allocate == nullptr ? 0 : copies_in_workspace(*allocate);
      if (copies == 0) {
        result.push_back(std::move(stmt));
        continue;
      }
      // Neighbouring threads keep their elements side by side.
      const Buffer& own = allocate->buffer;
      const Buffer all = func_.temporaries.emplace_back(names_.fresh(own.name()), own.dtype(),
                                                        concatenate({blocks}, own.shape(), {copies}));
      const Expr copy = allocate->shared_offset ? Expr(0) : thread_;
      rewrite_accesses(allocate->body, own,
                       [&](const Indices& indices) { return all(concatenate({block_}, indices, {copy})); });
      std::ranges::move(allocate->body, std::back_inserter(result));
    }
    return result;
  }

  Func& func_;
  NameSupply& names_;
  const Target& target_;
  const Var block_ = make_var("block");
  const Var thread_ = make_var("thread");
  int64_t threads_ = 1;
  int64_t shared_bytes_ = 0;
  std::vector<Buffer> too_large_to_share_;
};

/// An allocation around parallel nests becomes a temporary, so that each nest is a launch.
Body open_outer_allocations(Body body, std::vector<Buffer>& temporaries) {
  Body result;
  for (Stmt& stmt : body) {
    auto* allocate = stmt.as<Allocate>();
    if (allocate == nullptr || !has_loop(allocate->body, has_independent_iterations)) {
      result.push_back(std::move(stmt));
      continue;
    }
    push_unique(temporaries, allocate->buffer);
    std::ranges::move(open_outer_allocations(std::move(allocate->body), temporaries),
                      std::back_inserter(result));
  }
  return result;
}

}  // namespace

void map_to_gpu_threads(Func& func, const Target& target) {
  func.body = open_outer_allocations(std::move(func.body), func.temporaries);
  walk(func.body, [](Stmt& stmt) {
    if (auto* allocate = stmt.as<Allocate>()) allocate->shared_offset.reset();
  });
  // Launches find their buffers by name.
  NameSupply names;
  for (const Buffer& parameter : concatenate(func.inputs, func.outputs)) names.fresh(parameter.name());
  for (Buffer& temporary : func.temporaries) {
    const Buffer renamed(names.fresh(temporary.name()), temporary.dtype(), temporary.shape());
    rewrite_accesses(func.body, std::exchange(temporary, renamed), renamed);
  }
  for (Stmt& nest : func.body) nest = NestMapper(func, names, target).map(std::move(nest));
}

}  // namespace heddle::schedule
