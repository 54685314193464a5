#include "topi/attention.h"

#include "importer/operators.h"
#include "support/error.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/gather.h"
#include "topi/linear_attention.h"
#include "topi/matmul.h"
#include "topi/movement.h"
#include "topi/normalization.h"
#include "topi/resize.h"

namespace heddle::importer {
namespace {

enum AttentionInput : uint8_t { query, key, value, given_mask, past_key, past_value, key_counts };

/// An input as [batch, heads, tokens, size]. One of rank 3 takes its number of heads from an attribute.
Tensor heads_of(Call& call, size_t input, const std::string& attribute) {
  Tensor x = call.input(input);
  if (x.rank() == 3) return call.emit("split_heads", topi::split_heads(x, call.required<int64_t>(attribute)));
  topi::require_rank(x, 4);
  const int64_t stated = call.integer(attribute, 0);
  if (stated != 0 && !topi::may_agree(x.shape()[1], stated))
    fail("attribute {} is {}, but {}", attribute, stated, topi::describe(x));
  return x;
}

Tensor after_past(Call& call, size_t input, size_t past) {
  const Tensor heads = heads_of(call, input, "kv_num_heads");
  return call.has_input(past) ? call.emit("concat", topi::concat({call.input(past), heads}, 2)) : heads;
}

/// One head for each head of the queries, in the working type.
Tensor shared_out(const Tensor& heads, const Tensor& queries) {
  const int64_t have = heads.shape()[1].int_value();
  const int64_t need = queries.shape()[1].int_value();
  if (have == 0 || need % have != 0) fail("{} query heads cannot share {} key or value heads", need, have);
  return topi::widen(topi::repeat_elements(heads, 1, need / have));
}

std::optional<int64_t> window_reach(Call& call, const std::string& attribute) {
  const int64_t reach = call.opset() >= 25 ? call.integer(attribute, -1) : -1;
  if (reach < -1) fail("attribute {} must be -1 or more, not {}", attribute, reach);
  return reach == -1 ? std::nullopt : std::optional(reach);
}

topi::AttentionMask mask_of(Call& call, const Tensor& scores) {
  if (call.has_input(past_key) != call.has_input(past_value)) fail("past keys and past values go together");
  if (call.has_input(past_key) && call.has_input(key_counts))
    fail("key counts cannot be given with past keys");
  topi::AttentionMask mask{.given = call.optional_input(given_mask),
                           .key_counts = call.opset() >= 24 ? call.optional_input(key_counts) : std::nullopt,
                           .first_query = call.has_input(past_key) ? call.input(past_key).shape()[2] : 0,
                           .reach_behind = window_reach(call, "left_window_size"),
                           .reach_ahead = window_reach(call, "right_window_size")};
  if (call.flag("is_causal")) mask.reach_ahead = 0;
  // From opset 24 on, a mask that is short of keys is padded instead.
  if (mask.given && call.opset() < 24 && mask.given->rank() > 0) {
    const Shape lengths = {mask.given->shape().back(), scores.shape().back()};
    if (topi::is_one(lengths[0]) || !constant_sizes(lengths))
      mask.given = topi::expand(*mask.given, {lengths[1]});
  }
  return mask;
}

Tensor scaled_scores(Call& call, const Tensor& queries, const Tensor& keys) {
  const Tensor columns = call.emit("transpose", topi::transpose(shared_out(keys, queries), {0, 1, 3, 2}));
  const Tensor products = call.emit("matmul", topi::matmul(call.emit("cast", topi::widen(queries)), columns));
  const auto given = call.find<double>("scale");
  const Expr scale = given ? *given : 1 / topi::sqrt(cast(DType::f64, queries.shape()[3]));
  return topi::map("scale", products, [&](const Expr& score) { return score * cast(score->dtype, scale); });
}

Tensor soft_capped(const Tensor& scores, double cap) {
  if (cap <= 0) return scores;
  return topi::map("soft_cap", scores, [&](const Expr& score) { return topi::tanh(score / cap) * cap; });
}

Results attention(Call& call) {
  const Tensor queries = heads_of(call, query, "q_num_heads");
  const Tensor keys = after_past(call, key, past_key);
  const Tensor values = after_past(call, value, past_value);
  topi::require_float(queries);
  topi::require_same_dtype({queries, keys});
  const DType dtype = queries.dtype();

  const Tensor scores = scaled_scores(call, queries, keys);
  const Tensor capped = soft_capped(scores, call.real("softcap", 0));
  const Tensor masked = call.emit("mask", topi::mask_scores(capped, mask_of(call, scores)));
  const bool wants_f64 = dtype_of_onnx(call.integer("softmax_precision", 1)) == DType::f64;
  const Tensor softmax = topi::masked_softmax(wants_f64 ? topi::cast(DType::f64, masked) : masked, {3});
  const Tensor weights = call.emit("softmax", topi::cast(scores.dtype(), softmax));
  const Tensor rows = call.emit("repeat", topi::cast(weights.dtype(), shared_out(values, queries)));
  Tensor result = topi::cast(dtype, topi::matmul(weights, rows));
  if (call.input(query).rank() == 3) result = topi::join_heads(call.emit("matmul", result));

  const std::vector<Tensor> steps = {scores, capped, masked, weights};
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(steps)) fail("attribute qk_matmul_output_mode is {}", shown);
  return {result, keys, values, topi::cast(dtype, steps[shown])};
}

topi::LinearAttention recurrence_of(Call& call) {
  const auto query_heads = call.required<int64_t>("q_num_heads");
  const auto key_heads = call.required<int64_t>("kv_num_heads");
  const int64_t stated = call.opset() >= 29 ? call.integer("v_num_heads", 0) : 0;
  const int64_t heads = stated == 0 ? key_heads : stated;
  if (stated == 0 ? query_heads < key_heads : query_heads != key_heads)
    fail("{} query heads do not go with {} key heads", query_heads, key_heads);
  const auto [decays, corrects] =
      call.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  topi::LinearAttention operands{.queries = topi::split_heads(call.input(query), query_heads),
                                 .keys = topi::split_heads(call.input(key), key_heads),
                                 .values = topi::split_heads(call.input(value), heads),
                                 .state = call.optional_input(3),
                                 .keeps_history = call.has_output(2)};
  if (decays) operands.log_decay = topi::split_heads(call.input(4), heads);
  if (corrects) {
    topi::require_rank(call.input(5), 3);
    operands.rate = topi::split_heads(call.input(5), topi::is_one(call.input(5).shape()[2]) ? 1 : heads);
  }
  return operands;
}

Results linear_attention(Call& call) {
  call.ignore("chunk_size");
  const topi::LinearAttention operands = recurrence_of(call);
  const topi::Recalled results = topi::linear_attention(call, operands);
  const double given = call.real("scale", 0);
  const Expr scale = given != 0 ? given : 1 / topi::sqrt(cast(DType::f64, operands.keys.shape()[3]));
  const Tensor output = topi::map("scale", topi::join_heads(results.output), [&](const Expr& element) {
    return cast(operands.queries.dtype(), element * cast(element->dtype, scale));
  });
  const DType state_type = operands.state.value_or(operands.queries).dtype();
  return {output, topi::cast(state_type, results.state), topi::cast(state_type, results.history)};
}

Results rotary_embedding(Call& call) {
  const Tensor heads = heads_of(call, 0, "num_heads");
  const int64_t stated = call.integer("rotary_embedding_dim", 0);
  const Expr rotated = stated == 0 ? heads.shape()[3] : stated;
  const auto per_token = [&](const Tensor& table) {
    topi::require_rank(table, call.has_input(3) ? 2 : 3);
    if (!topi::may_agree(table.shape().back() * 2, rotated))
      fail("expected one angle for each rotated pair, but {}", topi::describe(table));
    return call.has_input(3) ? call.emit("gather", topi::gather(table, call.input(3), 0)) : table;
  };
  const Tensor result =
      topi::rotary_embedding(heads, per_token(call.input(1)), per_token(call.input(2)),
                             call.flag("interleaved") ? topi::Pairing::interleaved : topi::Pairing::halves);
  return call.input(0).rank() == 3 ? topi::join_heads(result) : result;
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention},
      {"LinearAttention", linear_attention},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace heddle::importer
