
#include "schedule/lower.h"
#include "schedule/lowering/gpu_passes.h"
#include "schedule/lowering/passes.h"
#include "schedule/lowering/procedures.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/extents.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"
#include "tir/verifier.h"

namespace heddle::schedule {

using namespace tir;

namespace {

void for_each_loop(Body& body, const std::function<void(For&)>& visitor) {
  walk(body, [&](Stmt& stmt) {
    if (auto* loop = stmt.as<For>()) visitor(*loop);
  });
}

/// A sum over blocks must be cleared by an earlier launch.
void initialize_reductions(Func& func, const Refusal& refuse) {
  NameSupply loop_names;
  for (const std::string& name : map_to_vector(blocks_in(func.body), &Block::name)) {
    const Site site = find_block(func, name);
    const auto depth = first_reduction_depth(site);
    if (!depth) continue;
    const bool is_atomic = site.loops[*depth]->kind == LoopKind::blocks;
    for (const Site& reader : readers_of(func, written_buffers(site.block()))) {
      if (is_atomic && reader.nest == site.nest)
        refuse("block {} reads {} while other blocks add to it", reader.block().name, name);
    }
    if (!site.block().initializes) continue;
    if (is_atomic) {
      func.body.insert(func.body.begin() + site.nest, initialization(site, 0, name + "_init", loop_names));
    } else {
      split_off_init(func, site, *depth, name + "_init", loop_names);
    }
  }
}

/// Grows a loop, and guards its blocks against the new iterations.
void extend(For& loop, const Axis& axis) {
  substitute(loop.body, {{loop.var, axis.var}});
  for (Block* block : blocks_in(loop.body)) {
    if (loop.extent != axis.extent) block->predicate = block->predicate && axis.var < loop.extent;
  }
  loop.var = axis.var;
  loop.extent = axis.extent;
}

struct Geometry {
  std::vector<Axis> blocks;
  Axis y{make_var("y"), 1};
  Axis x{make_var("x"), 1};
};

/// Checks how the loops nest, and gives all the thread loops one size. Where threads shuffle, groups are
/// padded to tile whole warps, so that every lane takes part.
Geometry arrange_threads(Body& body, const Target& target, const Refusal& refuse) {
  Geometry geometry;
  Body* inside = &body;
  const auto enter = [&](LoopKind kind) {
    For* loop = inside->size() == 1 ? inside->front().as<For>() : nullptr;
    if (loop == nullptr || loop->kind != kind) return static_cast<For*>(nullptr);
    inside = &loop->body;
    return loop;
  };
  while (const For* loop = enter(LoopKind::blocks)) geometry.blocks.push_back({loop->var, loop->extent});
  For* group = enter(LoopKind::thread_y);

  int64_t width = 1;
  bool shuffles = false;
  for_each_loop(*inside, [&](For& loop) {
    if (loop.kind == LoopKind::parallel) loop.kind = LoopKind::serial;
    if (loop.kind == LoopKind::blocks || loop.kind == LoopKind::thread_y)
      refuse("loop {} must be outermost, with nothing beside it", loop.var->name);
    // A branch on the group could part the threads before a barrier.
    if (group != nullptr) loop.partitioned = false;
    if (is_digit_loop(loop)) {
      for_each_loop(loop.body, [](For& inner) { inner.partitioned = false; });
      loop.partitioned = false;
      width = std::max(width, round_up(digit_period(loop), target.warp_size));
      shuffles = true;
    }
    if (loop.kind != LoopKind::thread_x) return;
    for_each_loop(loop.body, [&](const For& inner) {
      if (inner.kind == LoopKind::thread_x)
        refuse("loops {} and {} are both thread_x; fuse them first", loop.var->name, inner.var->name);
    });
    width = std::max(width, loop.extent.int_value());
    shuffles |= std::ranges::any_of(blocks_in(loop.body), [&](const Block* block) {
      return feeds(loop.var, *block, IterKind::reduction);
    });
  });
  if (shuffles) width = width < target.warp_size ? ceil_power(width) : round_up(width, target.warp_size);
  const int64_t groups_in_warp = shuffles && width < target.warp_size ? target.warp_size / width : 1;
  if (group == nullptr) width *= groups_in_warp;
  geometry.x.extent = width;
  for_each_loop(*inside, [&](For& loop) {
    if (loop.kind == LoopKind::thread_x) extend(loop, geometry.x);
  });
  if (group != nullptr) {
    geometry.y.extent = round_up(group->extent.int_value(), groups_in_warp);
    group->partitioned = false;
    extend(*group, geometry.y);
  }
  return geometry;
}

Body without_bound_loops(Body body) {
  Body result;
  for (Stmt& stmt : body) {
    for (Body* inner : bodies_of(stmt)) *inner = without_bound_loops(std::move(*inner));
    auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind >= LoopKind::blocks) {
      std::ranges::move(loop->body, std::back_inserter(result));
    } else {
      result.push_back(std::move(stmt));
    }
  }
  return result;
}

DeviceKernel lower_launch(Func launch, const Target& target, const Refusal& refuse) {
  const bool is_procedure = is_hand_written(launch);
  for (const Site& site : block_sites(launch)) require_distinct_digits(site, refuse);
  const Geometry geometry = arrange_threads(launch.body, target, refuse);
  DeviceKernel kernel{.blocks = simplify(element_count(extents_of(geometry.blocks))),
                      .threads = (geometry.y.extent * geometry.x.extent).int_value()};
  if (kernel.threads > target.max_threads)
    refuse("a block would have {} threads, and the limit is {}", kernel.threads, target.max_threads);
  // The runtime checks a symbolic grid.
  if (kernel.blocks.as_int() > INT32_MAX)
    refuse("the grid would have {} blocks, and the limit is {}", kernel.blocks.int_value(), INT32_MAX);
  const int64_t most_blocks = std::clamp<int64_t>(upper_bound(kernel.blocks), 1, INT32_MAX);

  lower_matrix_instructions(launch, target);
  lower_parallel_reductions(launch, geometry.x, target);
  remove_blocks(launch);
  simplify_statements(launch);
  place_temporaries(launch);
  gather_digit_loops(launch, geometry.x);
  const std::vector<Window> windows = pipeline_loops(launch, geometry.x, target);
  kernel.shared_bytes = plan_shared_memory(launch);
  if (kernel.shared_bytes > target.shared_limit())
    refuse("a block would need {} bytes of shared memory, and the limit is {}", kernel.shared_bytes,
           target.shared_limit());
  synchronize_threads(launch, geometry.x, is_procedure, windows);
  guard_empty_axes(launch);
  partition_loops(launch);
  flatten_buffers(launch);
  simplify_statements(launch);
  lower_matrix_loads(launch, target);
  turn_patches(launch, target);
  unroll_loops(launch);
  simplify_statements(launch);
  lower_vector_accesses(launch, target);

  launch.dims = concatenate(
      {make_dim("block", {0, most_blocks - 1}), make_dim("thread", {0, kernel.threads - 1})}, launch.dims);
  const Indices in_block = unflatten_index(launch.dims[1], {geometry.y.extent, geometry.x.extent});
  substitute(launch.body, digit_values(launch.body, geometry.x.var));
  launch.body = without_bound_loops(std::move(launch.body));
  substitute(launch.body,
             pair_up(concatenate(vars_of(geometry.blocks), {geometry.y.var, geometry.x.var}),
                     concatenate(unflatten_within(launch.dims[0], extents_of(geometry.blocks)), in_block)));
  simplify_statements(launch);
  verify(launch);
  kernel.func = std::move(launch);
  return kernel;
}

std::vector<Buffer> temporaries_between_nests(Func& func) {
  std::vector<Buffer> between = func.temporaries;
  std::erase_if(between, [&](const Buffer& temporary) {
    const std::vector<Site> sites = concatenate(writers_of(func, temporary), readers_of(func, {temporary}));
    return std::ranges::all_of(sites, [&](const Site& site) { return site.nest == sites[0].nest; });
  });
  return between;
}

/// Gives one launch of `func` the buffers that it uses.
void declare_buffers(Func& launch, const Func& func, const std::vector<Buffer>& workspace) {
  const std::vector<Buffer> global = concatenate(func.inputs, func.outputs, workspace);
  walk(launch.body, [&](const Stmt& stmt) {
    for (const Expr& target : targets_of(stmt)) {
      if (contains(global, target->buffer)) {
        push_unique(launch.outputs, target->buffer);
      } else if (contains(func.temporaries, target->buffer)) {
        push_unique(launch.temporaries, target->buffer);
      }
    }
  });
  for_each_expr(launch.body, [&](const Expr& expr) {
    for (const Expr& load : loads_in(expr)) {
      if (contains(global, load->buffer) && !contains(launch.outputs, load->buffer))
        push_unique(launch.inputs, load->buffer);
    }
  });
}

}  // namespace

Indices unflatten_within(const Expr& position, const Shape& shape) {
  Indices indices = unflatten_index(position, shape);
  // Dividing by a symbolic extent leaves the range that its least value would.
  if (shape.size() > 1 && !constant_sizes({shape.begin() + 1, shape.end()}) &&
      upper_bound(shape[0]) < INT32_MAX)
    indices[0] = min(indices[0], std::max<int64_t>(upper_bound(shape[0]), 1) - 1);
  return indices;
}

std::vector<Buffer> visible_buffers(const Func& launch) {
  std::vector<Buffer> buffers = concatenate(launch.inputs, launch.outputs);
  walk(launch.body, [&](const Stmt& stmt) {
    if (const auto* allocate = stmt.as<Allocate>(); allocate != nullptr && allocate->shared_offset)
      buffers.push_back(allocate->buffer);
  });
  return buffers;
}

Launches lower_for_gpu(Func func, const Target& target) {
  const Refusal refuse("run {} on {}", func.name, target.name);
  Launches launches;
  if (is_hand_written(func)) {
    prepare_procedure(func);
    map_to_gpu_threads(func, target);
    launches.workspace = func.temporaries;
  } else {
    initialize_reductions(func, refuse);
    launches.workspace = temporaries_between_nests(func);
  }
  for (const Stmt& nest : func.body) {
    Func launch{.name = func.body.size() == 1 ? func.name
                                              : fmt::format("{}_part{}", func.name, launches.kernels.size()),
                .dims = func.dims,
                .body = {nest}};
    declare_buffers(launch, func, launches.workspace);
    launches.kernels.push_back(lower_launch(std::move(launch), target, refuse));
  }
  return launches;
}

}  // namespace heddle::schedule
