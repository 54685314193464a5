#include "importer/operators.h"
#include "relay/passes.h"
#include "topi/determinant.h"
#include "topi/einsum.h"
#include "topi/matmul.h"
#include "topi/movement.h"

namespace heddle::importer {
namespace {

Results gemm(Call& call) {
  const topi::Gemm options{.transpose_a = call.integer("transA", 0) != 0,
                           .transpose_b = call.integer("transB", 0) != 0,
                           .alpha = call.real("alpha", 1),
                           .beta = call.real("beta", 1)};
  if (call.opset() < 29) topi::require_rank(call.input(0), 2);
  const std::optional<Tensor> bias = call.optional_input(2);
  const Tensor result = topi::gemm(call.input(0), call.input(1), bias, options);
  const bool has_plain_bias = !bias || (options.beta == 1 && bias->shape() == Shape{result.shape().back()});
  if (result.rank() == 2 && has_plain_bias)
    call.annotate(relay::attribute::weight_channel_axis, int64_t{options.transpose_b ? 0 : 1});
  return result;
}

Results matmul(Call& call) {
  if (call.input(0).rank() == 2 && call.input(1).rank() == 2)
    call.annotate(relay::attribute::weight_channel_axis, int64_t{1});
  return topi::matmul(call.input(0), call.input(1));
}

Results einsum(Call& call) {
  return topi::einsum(call.required<std::string>("equation"), call.inputs(),
                      [&](const Tensor& partial) { return call.emit("einsum", partial); });
}

Results grouped_matmul(Call& call) {
  topi::require_rank(call.input(1), 3);
  const Tensor weights =
      call.integer("transB", 0) != 0 ? topi::transpose(call.input(1), {0, 2, 1}) : call.input(1);
  return topi::grouped_matmul(call.input(0), call.emit("transpose", weights), call.input(2),
                              call.optional_input(3));
}

}  // namespace

Operators product_operators() {
  return {
      {"Det", [](Call& call) { return topi::determinant(call, call.input(0)); }},
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", matmul},
  };
}

}  // namespace heddle::importer
