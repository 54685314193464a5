#include "topi/detection.h"

#include <array>

#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/procedure.h"
#include "topi/selection.h"
#include "topi/sort.h"

namespace heddle::topi {
namespace {

/// A box is compared with this many kept ones between looks at whether it is suppressed yet.
constexpr int64_t comparisons_per_look = 32;

/// [batch, boxes, 4]: the low ends on both axes, then the high ends.
Tensor box_edges(const Tensor& boxes, bool has_centres) {
  return compute("edges", boxes.shape(), [&](const Indices& i) {
    const Expr a = widen(boxes(i[0], i[1], floor_mod(i[2], 2)));
    const Expr b = widen(boxes(i[0], i[1], floor_mod(i[2], 2) + 2));
    return has_centres ? select(i[2] < 2, a - b / 2, a + b / 2) : select(i[2] < 2, min(a, b), max(a, b));
  });
}

Expr overlaps(const Tensor& edges, const Expr& image, const Expr& a, const Expr& b, const Expr& limit) {
  const auto edge = [&](const Expr& box, int which) { return edges(image, box, which); };
  const auto area = [&](const Expr& box) {
    return (edge(box, 2) - edge(box, 0)) * (edge(box, 3) - edge(box, 1));
  };
  const auto shared = [&](int axis) {
    return min(edge(a, axis + 2), edge(b, axis + 2)) - max(edge(a, axis), edge(b, axis));
  };
  const Expr both = shared(0) * shared(1);
  return shared(0) > 0 && shared(1) > 0 && both / (area(a) + area(b) - both) > cast(both->dtype, limit);
}

/// [batch, classes, room]: the boxes that are kept, and then -1.
Tensor kept_boxes(Emitter& graph, const Tensor& edges, const Tensor& scores, const Suppression& options) {
  const Expr& boxes = scores.shape()[2];
  const Tensor ranked = top_positions(graph, scores, 2, boxes, Extreme::greatest);
  const Expr room = options.most_per_class.as_int() ? clamp(options.most_per_class, 0, boxes) : boxes;
  Procedure p("suppress");
  const Tensor kept = p.result("kept", DType::i64, replaced(scores.shape(), 2, room));
  p.fill(kept, [](const Indices&) { return -1; });
  p.parallel(subrange(scores.shape(), 0, 2), [&](const Indices& i) {
    const Expr count = p.variable("count", 0);
    p.repeat(boxes, [&](const Expr& rank) {
      const Expr box = ranked(i[0], i[1], rank);
      const Expr score = scores(i[0], i[1], box);
      const Expr is_good = options.score_threshold ? score > *options.score_threshold : tir::boolean(true);
      p.when(count < options.most_per_class && is_good, [&] {
        const Expr is_free = p.variable("is_free", tir::boolean(true));
        p.repeat(ceil_div(count, comparisons_per_look), [&](const Expr& look) {
          const Expr first = look * comparisons_per_look;
          p.repeat(select(is_free, min(count - first, comparisons_per_look), 0), [&](const Expr& k) {
            p.set(is_free,
                  is_free && !overlaps(edges, i[0], box, kept(i[0], i[1], first + k), options.most_overlap));
          });
        });
        p.when(is_free, [&] {
          p.set(kept(i[0], i[1], count), box);
          p.set(count, count + 1);
        });
      });
    });
  });
  return p.emit(graph)[0];
}

void require_regions(const Tensor& x, const Tensor& regions, int64_t width, const Bins& bins) {
  require_float(x);
  require_rank(x, 4);
  require_same_dtype({x, regions});
  require_rank(regions, 2);
  require_shape(regions, {regions.shape()[0], width});
  if (bins.rows < 1 || bins.columns < 1)
    fail("cannot divide a region into {} by {} bins", bins.rows, bins.columns);
  if (is_empty(without(x.shape(), 1))) fail("there is no image to read: {}", describe(x));
}

/// The greatest of some counts, as the extent of a loop that each uses a part of.
Expr measure_greatest(Emitter& graph, const Tensor& counts, const Expr& most) {
  const Tensor greatest = max(counts, axis_range(0, counts.rank()), Dims::drop);
  return graph.measure(map("clamp", greatest, [&](const Expr& count) { return clamp(count, 0, most); }),
                       most);
}

/// Where regions are sampled along one axis of the image: 0 for its rows, 1 for its columns.
class SampledAxis {
 public:
  SampledAxis(Emitter& graph, const Tensor& x, Tensor regions, int axis, const Bins& bins,
              const RegionSampling& sampling)
      : regions_(std::move(regions)),
        extent_(x.shape()[2 + axis]),
        field_(1 - axis),
        bins_(axis == 0 ? bins.rows : bins.columns),
        scale_(bins.scale),
        sampling_(sampling) {
    if (sampling.samples > 0) {
      loop = tir::make_axis("sample", sampling.samples);
      return;
    }
    const Tensor counts =
        tir::compute("samples", {regions_.shape()[0]}, [&](const Indices& i) { return count(i[0]); });
    // The margin is for the samples that `first_sample` keeps beyond the image.
    loop = tir::make_axis("sample", measure_greatest(graph, counts, extent_ * 2 + 8));
  }

  Expr count(const Expr& region) const {
    if (sampling_.samples > 0) return sampling_.samples;
    return max(cast(DType::i64, cast(DType::i32, ceil(bin_size(region)))), 0);
  }

  struct Sample {
    Expr exists;
    Expr is_inside;
    std::array<Expr, 2> positions;
    std::array<Expr, 2> weights;
  };

  /// The one that `loop` is at.
  Sample sample(const Expr& region, const Expr& bin) const {
    const DType dtype = working_dtype(regions_.dtype());
    const Expr start = edge(region, 0) + cast(dtype, bin) * bin_size(region);
    const Expr number = first_sample(region, start) + loop.var;
    const Expr at = start + (cast(dtype, number) + 0.5) * bin_size(region) / cast(dtype, count(region));
    const Expr inside = clamp(at, 0, cast(dtype, extent_ - 1));
    const Expr low = min(cast(DType::i64, inside), extent_ - 1);
    const Expr fraction = inside - cast(dtype, low);
    return {number < count(region),
            at >= -1 && at <= cast(dtype, extent_),
            {checked_index(low, extent_), checked_index(min(low + 1, extent_ - 1), extent_)},
            {1 - fraction, fraction}};
  }

  Axis loop;

 private:
  Expr edge(const Expr& region, int end) const {
    return widen(regions_(region, field_ + 2 * end)) * scale_ - (sampling_.is_centred ? 0.5 : 0.0);
  }

  Expr bin_size(const Expr& region) const {
    const Expr size = edge(region, 1) - edge(region, 0);
    return (sampling_.is_centred ? size : max(size, 1)) / bins_;
  }

  /// Samples far before the image are all 0 and are skipped, so that a huge region takes bounded work.
  Expr first_sample(const Expr& region, const Expr& start) const {
    if (sampling_.samples > 0) return 0;
    const Expr skipped = (-2 - start) / bin_size(region) * cast(start->dtype, count(region)) - 1;
    return clamp(cast(DType::i64, skipped), 0, max(count(region) - 1, 0));
  }

  Tensor regions_;
  Expr extent_;
  int field_;
  int64_t bins_;
  double scale_;
  RegionSampling sampling_;
};

/// [regions, bins, 2]: where each bin begins and ends among `extent` elements. `field` has the region's
/// start.
Tensor bin_bounds(const Tensor& regions, int field, int64_t bins, double scale, const Expr& extent) {
  return tir::compute("bins", {regions.shape()[0], bins, 2}, [&](const Indices& i) {
    const auto rounded = [&](int at) {
      const Expr edge = widen(regions(i[0], at)) * scale;
      return sign(edge) * floor(abs(edge) + 0.5);
    };
    const Expr size = max(rounded(field + 2) - rounded(field) + 1, 1) / bins;
    const Expr offset = cast(size->dtype, i[1] + i[2]) * size;
    return clamp(cast(DType::i64, select(eq(i[2], 0), floor(offset), ceil(offset)) + rounded(field)), 0,
                 extent);
  });
}

}  // namespace

Tensor suppress_overlaps(Emitter& graph, const Tensor& boxes, const Tensor& scores,
                         const Suppression& options) {
  require_float(boxes);
  require_same_dtype({boxes, scores});
  require_rank(scores, 3);
  require_shape(boxes, {scores.shape()[0], scores.shape()[2], 4});
  const Tensor kept = kept_boxes(graph, box_edges(boxes, options.has_centres), scores, options);
  const Tensor slots = true_positions(graph, map("is_kept", kept, [](const Expr& box) { return box >= 0; }));
  return tir::compute("selected", {slots.shape()[0], 3}, [&](const Indices& i) {
    const Indices slot =
        unflatten_index(checked_index(slots(i[0]), element_count(kept.shape())), kept.shape());
    return select(eq(i[1], 0), slot[0], select(eq(i[1], 1), slot[1], kept(slot)));
  });
}

Tensor align_regions(Emitter& graph, const Tensor& x, const Tensor& regions, const Tensor& images,
                     const Bins& bins, const RegionSampling& sampling) {
  require_regions(x, regions, 4, bins);
  require_integer(images);
  require_shape(images, {regions.shape()[0]});
  if (sampling.samples < 0) fail("cannot take {} samples", sampling.samples);
  const SampledAxis rows(graph, x, regions, 0, bins, sampling);
  const SampledAxis columns(graph, x, regions, 1, bins, sampling);
  const tir::Combiner merge = (sampling.takes_greatest ? tir::max_of : tir::sum_of)(working_dtype(x.dtype()));
  const Shape shape = {regions.shape()[0], x.shape()[1], bins.rows, bins.columns};
  const Tensor merged =
      reduce("align_regions", shape, {rows.loop, columns.loop}, merge, [&](const Indices& i) {
        const SampledAxis::Sample row = rows.sample(i[0], i[2]);
        const SampledAxis::Sample column = columns.sample(i[0], i[3]);
        const Expr image = checked_index(cast(DType::i64, images(i[0])), x.shape()[0]);
        const auto corner = [&](int r, int c) {
          return row.weights[r] * column.weights[c] *
                 widen(x(image, i[1], row.positions[r], column.positions[c]));
        };
        const Tuple value =
            merge(merge({corner(0, 0)}, {corner(0, 1)}), merge({corner(1, 0)}, {corner(1, 1)}));
        return if_then_else(row.exists && column.exists,
                            select(row.is_inside && column.is_inside, value[0], 0), merge.identity[0]);
      });
  return compute("finish", shape, [&](const Indices& i) {
    const Expr count = rows.count(i[0]) * columns.count(i[0]);
    const Expr value = sampling.takes_greatest ? merged(i) : merged(i) / cast(merged.dtype(), max(count, 1));
    return cast(x.dtype(), select(count > 0, value, 0));
  });
}

Tensor max_pool_regions(Emitter& graph, const Tensor& x, const Tensor& regions, const Bins& bins) {
  require_regions(x, regions, 5, bins);
  const Shape& in = x.shape();
  const Tensor rows = graph.emit("bins", bin_bounds(regions, 2, bins.rows, bins.scale, in[2]));
  const Tensor columns = graph.emit("bins", bin_bounds(regions, 1, bins.columns, bins.scale, in[3]));
  const auto size = [](const Tensor& bounds, const Expr& region, const Expr& bin) {
    return bounds(region, bin, 1) - bounds(region, bin, 0);
  };
  const auto loop_over = [&](const Tensor& bounds, const Expr& extent) {
    const Tensor sizes = compute("sizes", without(bounds.shape(), 2),
                                 [&](const Indices& i) { return size(bounds, i[0], i[1]); });
    return make_axis("k", measure_greatest(graph, sizes, extent));
  };
  const Axis row = loop_over(rows, in[2]);
  const Axis column = loop_over(columns, in[3]);
  const tir::Combiner greatest = tir::max_of(working_dtype(x.dtype()));
  const Shape shape = {regions.shape()[0], in[1], bins.rows, bins.columns};
  const Tensor pooled = reduce("pool_regions", shape, {row, column}, greatest, [&](const Indices& i) {
    const auto position = [&](const Tensor& bounds, const Expr& bin, const Axis& k, const Expr& extent) {
      return checked_index(min(bounds(i[0], bin, 0) + k.var, extent - 1), extent);
    };
    const Expr element = x(checked_index(cast(DType::i64, regions(i[0], 0)), in[0]), i[1],
                           position(rows, i[2], row, in[2]), position(columns, i[3], column, in[3]));
    return if_then_else(row.var < size(rows, i[0], i[2]) && column.var < size(columns, i[0], i[3]),
                        widen(element), greatest.identity[0]);
  });
  return compute("finish", shape, [&](const Indices& i) {
    return cast(x.dtype(), select(size(rows, i[0], i[2]) > 0 && size(columns, i[0], i[3]) > 0, pooled(i), 0));
  });
}

}  // namespace heddle::topi
