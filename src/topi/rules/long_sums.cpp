// Sums in chunks, which bounds their rounding error, keeps operands in cache and gives threads something to
// share.

#include "support/containers.h"
#include "tir/compute.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t vectors_per_panel = 4;

/// Keeps a partial result for each iteration of `chunks`.
void factor_out(Schedule& s, const Block& block, const Loop& chunks) {
  s.reorder(concatenate({chunks}, loops_of(s, block.name, vars_of(axes_of(block, IterKind::spatial)))));
  s.rfactor(chunks);
}

void chunk_reduction(const RuleContext& context, const Block& block) {
  Schedule& s = context.s;
  const std::vector<Axis> reduced = axes_of(block, IterKind::reduction);
  // A sum along its row already has a partial result in each lane.
  const int64_t chunk = longest_serial_sum * (is_tiled(context, block) ? 1 : context.lanes(block));
  if (typical_size(extents_of(reduced)) <= 2 * chunk) return;
  factor_out(s, block, s.split(s.fuse(loops_of(s, block.name, vars_of(reduced))), chunk)[0]);
}

/// For a small result of large operands, such as the gradient of a weight. The chunks are all equal, since a
/// guard would not suit the inner loop.
void chunk_contraction(const RuleContext& context, const Block& block, const Contraction& match) {
  if (context.is_constant(match.weights->buffer)) return;
  Schedule& s = context.s;
  const int64_t terms = typical_size(extents_of(axes_of(block, IterKind::reduction)));
  const int64_t cached = context.target.l2_bytes / 4 / (vectors_per_panel * context.target.vector_bytes);
  const int64_t operands =
      typical_size(match.data->buffer.shape()) + typical_size(match.weights->buffer.shape());
  const int64_t most_chunks = operands / typical_size(extents_of(axes_of(block, IterKind::spatial)));
  if (terms <= 2 * cached || most_chunks < 2) return;
  const int64_t wanted = std::max(cached, terms / most_chunks);

  std::vector<Loop> outer =
      loops_of(s, block.name, by_falling_stride(vars_of(axes_of(block, IterKind::reduction)), match.data));
  s.reorder(outer);
  int64_t chunk = 1;
  for (; !outer.empty() && chunk * typical_size(s.extent(outer.back())) <= wanted; outer.pop_back())
    chunk *= typical_size(s.extent(outer.back()));
  if (outer.empty()) return;
  const int64_t extent = s.extent(outer.back()).as_int().value_or(1);
  int64_t factor = wanted / chunk;
  while (extent % factor != 0) --factor;
  if (chunk * factor < wanted / 2) {
    outer.pop_back();
  } else {
    outer.back() = s.split(outer.back(), factor)[0];
  }
  if (!outer.empty()) factor_out(s, block, s.fuse(outer));
}

}  // namespace

void sum_in_chunks(const RuleContext& context, const std::string& name) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it moves.
  const Block block = context.s.block(name);
  if (!block.combiner || !is_sum(*block.combiner)) return;
  if (const auto match = match_contraction(block)) return chunk_contraction(context, block, *match);
  if (!slides_window(block)) chunk_reduction(context, block);
}

}  // namespace heddle::topi
