#include <algorithm>

#include "importer/operators.h"
#include "importer/operators/arrays.h"
#include "support/containers.h"
#include "support/error.h"
#include "topi/creation.h"
#include "topi/elementwise.h"
#include "topi/movement.h"
#include "topi/ngrams.h"
#include "topi/scatter.h"

namespace heddle::importer {
namespace {

/// [..., grams]: how often each n-gram of the pool occurs. Those of a length that is not wanted never do.
Tensor pool_counts(Call& call) {
  const Tensor tokens = call.input(0);
  topi::require_rank_at_least(tokens, 1);
  const auto pool = call.find<Ints>("pool_int64s");
  if (!pool) fail("only n-grams of integers are supported");
  const Ints bounds = concatenate(call.required<Ints>("ngram_counts"), {std::ssize(*pool)});
  const auto shortest = call.required<int64_t>("min_gram_length");
  const auto longest = call.required<int64_t>("max_gram_length");
  const auto most_skipped = call.required<int64_t>("max_skip_count");
  if (most_skipped < 0) fail("attribute max_skip_count is negative");
  if (bounds.size() < 2 || bounds[0] < 0 || !std::ranges::is_sorted(bounds))
    fail("attribute ngram_counts does not divide the pool");
  std::vector<Tensor> counts;
  for (int64_t length = 1; length < std::ssize(bounds); ++length) {
    const Ints items(pool->begin() + bounds[length - 1], pool->begin() + bounds[length]);
    if (std::ssize(items) % length != 0) fail("the pool's {0}-grams are not a multiple of {0} items", length);
    const Array grams = int_array(items).reshaped({std::ssize(items) / length, length});
    const Tensor found = topi::count_ngrams(tokens, call.constant(grams), most_skipped);
    counts.push_back(length < shortest || length > longest ? topi::full(found.shape(), 0)
                                                           : call.emit("count", found));
  }
  return topi::concat(counts, -1);
}

Results tf_idf(Call& call) {
  const Tensor counts = pool_counts(call);
  const auto places = call.required<Ints>("ngram_indexes");
  if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) >= INT32_MAX ||
      counts.shape().back() != Expr(std::ssize(places))) {
    fail("attribute ngram_indexes does not give a place to each n-gram of the pool");
  }
  const auto mode = call.required<std::string>("mode");
  const bool is_capped = call.choice<bool>("mode", {{"TF", false}, {"IDF", true}, {"TFIDF", false}});
  Tensor terms = topi::map("terms", counts, [&](const Expr& count) {
    return cast(DType::f32, is_capped ? min(count, 1) : count);
  });
  const Floats weights = call.find<Floats>("weights").value_or(Floats());
  if (mode != "TF" && !weights.empty()) {
    const Tensor scales = call.constant(float_array(weights));
    topi::require_shape(scales, {counts.shape().back()});
    terms = topi::map_op(tir::Op::mul, {terms, scales});
  }
  const Shape shape = topi::replaced(counts.shape(), counts.rank() - 1, std::ranges::max(places) + 1);
  return topi::scatter_elements(call, topi::full(shape, tir::float_constant(DType::f32, 0)),
                                topi::expand(call.constant(int_array(places)), counts.shape()), terms, -1,
                                topi::Merge::add);
}

}  // namespace

Operators text_operators() {
  return {
      {"TfIdfVectorizer", tf_idf},
  };
}

}  // namespace heddle::importer
