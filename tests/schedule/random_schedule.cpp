#include "schedule/random_schedule.h"

#include <numeric>

#include "support/containers.h"
#include "support/error.h"
#include "support/property.h"
#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// Each takes a matrix and gives one, and may add inputs.
class Operators {
 public:
  std::vector<Tensor> inputs;

  Tensor input(const Shape& shape) { return inputs.emplace_back("x", DType::f32, shape); }

  Tensor apply_random(const Tensor& x) {
    const Expr& rows = x.shape()[0];
    const Expr& columns = x.shape()[1];
    switch (pick(0, 7)) {
      case 0: return matmul(x);
      case 1: return window(x);
      case 2: return normalize(x);
      case 3: return argmax(x);
      case 4: return compute("transpose", {columns, rows}, [&](const Indices& i) { return x(i[1], i[0]); });
      case 5:
        return compute("reshape", {1, rows * columns},
                       [&](const Indices& i) { return x(unflatten_index(i[1], x.shape())); });
      case 6:
        return compute("slice", {rows, ceil_div(columns, 2)},
                       [&](const Indices& i) { return x(i[0], i[1] * 2); });
      default: {
        const Tensor bias = input({columns});
        return compute("relu", x.shape(), [&](const Indices& i) { return max(x(i) + bias(i[1]), -2); });
      }
    }
  }

 private:
  Tensor matmul(const Tensor& x) {
    const Axis k = make_axis("k", x.shape()[1]);
    const Tensor w = input({k.extent, pick(1, 7)});
    return reduce("matmul", {x.shape()[0], w.shape()[1]}, {k}, sum_of(DType::f32),
                  [&](const Indices& i) { return x(i[0], k.var) * w(k.var, i[1]); });
  }

  static Tensor window(const Tensor& x) {
    const Shape& shape = x.shape();
    const Tensor padded = compute("pad", {shape[0] + 1, shape[1] + 2}, [&](const Indices& i) {
      return if_then_else(i[0] < shape[0] && Expr(1) <= i[1] && i[1] <= shape[1], x(i[0], i[1] - 1), 0);
    });
    const std::vector<Axis> taps{make_axis("r", 2), make_axis("c", 3)};
    const int stride = pick(1, 2);
    return reduce("pool", {shape[0], ceil_div(shape[1], stride)}, taps,
                  pick(0, 1) == 0 ? sum_of(DType::f32) : max_of(DType::f32),
                  [&](const Indices& i) { return padded(i[0] + taps[0].var, i[1] * stride + taps[1].var); });
  }

  static Tensor normalize(const Tensor& x) {
    const Axis k = make_axis("k", x.shape()[1]);
    const Tensor top = reduce("top", {x.shape()[0]}, {k}, max_of(DType::f32),
                              [&](const Indices& i) { return x(i[0], k.var); });
    return compute("shift", x.shape(), [&](const Indices& i) { return x(i) - top(i[0]); });
  }

  static Tensor argmax(const Tensor& x) {
    const Axis k = make_axis("k", x.shape()[0]);
    const Combiner first_greatest =
        make_combiner({lowest(DType::f32), highest(DType::i64)}, [](const Tuple& a, const Tuple& b) {
          return Tuple{max(a[0], b[0]), select(a[0] > b[0] || (eq(a[0], b[0]) && a[1] < b[1]), a[1], b[1])};
        });
    const auto best = reduce_tuple("best", {x.shape()[1]}, {k}, first_greatest,
                                   [&](const Indices& i) { return Tuple{x(k.var, i[0]), k.var}; });
    return compute("pair", {1, x.shape()[1]},
                   [&](const Indices& i) { return best[0](i[1]) + cast(DType::f32, best[1](i[1])); });
  }
};

IndexMap random_layout(int rank) {
  return make_index_map(rank, [&](Indices i) {
    if (rank == 0) return i;
    std::swap(i[pick(0, rank - 1)], i.back());
    if (const int block = pick(1, 4); block > 2) {
      i.insert(i.begin(), floor_div(i.back(), block));
      i.back() = floor_mod(i.back(), block);
    }
    return i;
  });
}

/// Swaps or fuses two neighbouring iterators.
IndexMap random_regrouping(const Block& block) {
  return make_index_map(static_cast<int>(block.iters.size()), [&](Indices i) {
    if (i.size() < 2) return i;
    const int first = pick(0, static_cast<int>(i.size()) - 2);
    std::swap(i[first], i[first + 1]);
    if (pick(0, 1) == 0) return i;
    i[first] = i[first] * block.iters[first].extent + i[first + 1];
    i.erase(i.begin() + first + 1);
    return i;
  });
}

void apply_random_step(Schedule& s) {
  const Block block = *pick(blocks_in(s.func().body));
  const std::vector<Loop> loops = s.loops(block.name);
  if (loops.empty()) return;
  const int depth = pick(0, static_cast<int>(loops.size()) - 1);
  const Loop& loop = loops[depth];
  // The blocks that feed or follow this one are the likeliest to be accepted in its loops.
  const auto neighbour = [&](const std::vector<Buffer>& shared, auto buffers_of) {
    std::vector<std::string> names;
    for (const Block* other : blocks_in(s.func().body)) {
      if (std::ranges::any_of(buffers_of(*other), [&](const Buffer& one) { return contains(shared, one); }))
        names.push_back(other->name);
    }
    return names.empty() || pick(0, 9) == 9 ? pick(blocks_in(s.func().body))->name : pick(names);
  };
  std::vector<size_t> all_iterators(block.iters.size());
  std::iota(all_iterators.rbegin(), all_iterators.rend(), 0);
  const Buffer buffer = pick(concatenate(written_buffers(block), read_buffers(block)));
  switch (pick(0, 27)) {
    case 0:
    case 1: pick(0, 3) == 0 ? s.split_evenly(loop, pick(1, 4)) : s.split(loop, pick(1, 4)); break;
    case 2: s.fuse({loop, loops[std::min<size_t>(depth + 1, loops.size() - 1)]}); break;
    case 3:
    case 4: s.reorder({pick(loops), loop}); break;
    case 5: s.tile(loop, pick(loops), 2, 3); break;
    case 6: s.parallel(loop); break;
    case 7: s.vectorize(loops.back()); break;
    case 8: s.unroll(loop); break;
    case 9: s.partition(loop); break;
    case 10:
      pick(0, 1) == 0 ? s.prefetch(buffer.name(), loop, pick(loops))
                      : s.prefetch_for(block.name, buffer.name(), loop);
      break;
    case 11:
    case 12: s.compute_at(neighbour(read_buffers(block), written_buffers), loop); break;
    case 13:
    case 14: s.reverse_compute_at(neighbour(written_buffers(block), read_buffers), loop); break;
    case 15: s.compute_inline(block.name); break;
    case 16: s.reverse_compute_inline(block.name); break;
    case 17: s.cache_read(block.name, buffer.name()); break;
    case 18: s.cache_write(block.name); break;
    case 19: s.transform_layout(buffer.name(), random_layout(buffer.rank())); break;
    case 20: s.pad(loop, pick(2, 4)); break;
    case 21: s.rfactor(loop); break;
    case 22: s.reindex(block.name, random_regrouping(block)); break;
    case 23: s.cache_operand(block.name, pick(0, 1), all_iterators); break;
    case 24: s.bind(loop, pick<LoopKind>({LoopKind::blocks, LoopKind::thread_y, LoopKind::thread_x})); break;
    case 25: s.grow(loop, pick(2, 4)); break;
    case 26: s.cache_partial(block.name, loop); break;
    default: s.decompose_reduction(block.name, loop);
  }
}

}  // namespace

Func random_func() {
  Operators operators;
  const auto extent = [](const char* name, int most) {
    return pick(0, 3) == 3 ? make_dim(name, {pick(0, 1), 8}) : Expr(pick(1, most));
  };
  const Expr rows = extent("n", 7);
  std::vector<Tensor> chain{operators.input({rows, extent("m", 9)})};
  for (int count = pick(1, 3); count > 0; --count) chain.push_back(operators.apply_random(chain.back()));
  std::vector<Tensor> outputs{chain.back()};
  if (pick(0, 5) == 5) outputs.push_back(pick(chain));
  return make_func("random", operators.inputs, outputs);
}

std::vector<int64_t> random_dims(const Func& func, int least) {
  return map_to_vector(func.dims, [&](const Var& dim) -> int64_t {
    return pick(std::max(static_cast<int>(dim->range.min), least), 8);
  });
}

void apply_random_steps(Schedule& s, int attempts) {
  for (; attempts > 0; --attempts) {
    try {
      apply_random_step(s);
    } catch (const Error& refusal) {
      if (!std::string_view(refusal.what()).starts_with("cannot ")) throw;
    }
  }
}

}  // namespace heddle::schedule
