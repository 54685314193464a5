#include "topi/detection.h"

#include "importer/operators.h"
#include "support/error.h"

namespace heddle::importer {
namespace {

/// An optional input of one element. An empty one counts as absent.
std::optional<Expr> setting(Call& call, size_t input, DType dtype) {
  if (!call.has_input(input) || topi::is_empty(call.input(input).shape())) return std::nullopt;
  const Expr element = topi::only_element(call.input(input));
  const auto known = call.known_elements(call.input(input));
  return cast(dtype, known ? known->at(0) : element);
}

Results non_max_suppression(Call& call) {
  return topi::suppress_overlaps(call, call.input(0), call.input(1),
                                 {.has_centres = call.flag("center_point_box"),
                                  .most_per_class = setting(call, 2, DType::i64).value_or(0),
                                  .most_overlap = setting(call, 3, DType::f32).value_or(0.0),
                                  .score_threshold = setting(call, 4, call.input(1).dtype())});
}

Results roi_align(Call& call) {
  const bool is_centred =
      call.opset() >= 16 && call.choice<bool>("coordinate_transformation_mode",
                                              {{"half_pixel", true}, {"output_half_pixel", false}});
  return topi::align_regions(
      call, call.input(0), call.input(1), call.input(2),
      {call.integer("output_height", 1), call.integer("output_width", 1), call.real("spatial_scale", 1)},
      {.samples = call.integer("sampling_ratio", 0),
       .is_centred = is_centred,
       .takes_greatest = call.choice<bool>("mode", {{"avg", false}, {"max", true}})});
}

Results max_roi_pool(Call& call) {
  const auto bins = call.required<Ints>("pooled_shape");
  if (bins.size() != 2) fail("attribute pooled_shape has {} values instead of 2", bins.size());
  return topi::max_pool_regions(call, call.input(0), call.input(1),
                                {bins[0], bins[1], call.real("spatial_scale", 1)});
}

}  // namespace

Operators detection_operators() {
  return {
      {"MaxRoiPool", max_roi_pool},
      {"NonMaxSuppression", non_max_suppression},
      {"RoiAlign", roi_align},
  };
}

}  // namespace heddle::importer
