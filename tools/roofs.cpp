#include "roofs.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "heddle/heddle.h"
#include "onnx_writer.h"

namespace heddle::tools {
namespace {

constexpr int runs = 10;

Array ones(std::vector<int64_t> shape) {
  Array array(DType::f32, std::move(shape));
  std::ranges::fill(array.elements<float>(), 1.0F);
  return array;
}

/// A model that takes or gives 16-bit floats multiplies them, whatever precision was asked for.
Precision precision_of(const Module& module) {
  for (const auto* values : {&module.inputs(), &module.outputs()}) {
    for (const ValueInfo& value : *values) {
      if (value.dtype == DType::f16 || value.dtype == DType::bf16)
        return parse_precision(name_of(value.dtype));
    }
  }
  return parse_precision(module.report().precision);
}

/// The best rate of any kernel in any run. The model takes "x" and gives "y".
double best_rate(OnnxWriter model, const std::vector<int64_t>& shape, int64_t KernelReport::* amount,
                 const CompileOptions& compile_options, const RunOptions& options) {
  model.add_input("x", DType::f32, shape);
  model.add_output("y");
  const Module module = compile(from_onnx_bytes(model.serialize(20)), compile_options);
  const Report report = module.report();
  Context context = module.context(options);
  const Arrays inputs{{"x", ones(shape)}};
  double best = 0;
  for (int run = 0; run < runs; ++run) {
    const std::vector<KernelTime> times = context.profile(inputs);
    for (size_t i = 0; i < times.size(); ++i) {
      if (times[i].seconds > 0)
        best = std::max(best, static_cast<double>(report.kernels[i].*amount) / times[i].seconds);
    }
  }
  return best;
}

}  // namespace

Roofs measure_roofs(const Module& module, const RunOptions& options) {
  const std::string target = module.report().target;
  const int64_t side = target.starts_with("cpu") ? 768 : 4096;
  OnnxWriter product;
  product.add_initializer("w", ones({side, side}));
  product.add_node("MatMul", {"x", "w"}, {"y"}, {});

  // Its result is small, since a large one would be timed as its fresh pages are mapped.
  OnnxWriter pass;
  pass.add_node("ReduceSum", {"x", "axes"}, {"y"}, {});
  const Array axes(DType::i64, {1});
  axes.elements<int64_t>()[0] = 1;
  pass.add_initializer("axes", axes);

  return {best_rate(product, {side, side}, &KernelReport::flops,
                    {.target = target, .precision = precision_of(module), .cache = false}, options),
          best_rate(pass, {16384, 4096}, &KernelReport::bytes, {.target = target, .cache = false}, options)};
}

}  // namespace heddle::tools
