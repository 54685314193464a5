#include "topi/ngrams.h"

#include "tir/analyzer.h"

namespace heddle::topi {

Tensor count_ngrams(const Tensor& tokens, const Tensor& grams, int64_t most_skipped) {
  require_integer(tokens);
  require_rank_at_least(tokens, 1);
  const size_t last = tokens.shape().size() - 1;
  const int64_t length = grams.shape()[1].int_value();
  const Axis start = make_axis("start", tokens.shape()[last]);
  const Axis skipped =
      tir::make_axis("skipped", length == 1 ? 1 : simplify(min(most_skipped, start.extent) + 1));
  const auto occurs = [&](const Indices& i) {
    const auto place = [&](int64_t item) { return start.var + (skipped.var + 1) * item; };
    Expr matches = tir::boolean(true);
    for (int64_t item = 0; item < length; ++item)
      matches = matches && eq(cast(DType::i64, tokens(replaced(i, last, place(item)))), grams(i[last], item));
    return if_then_else(place(length - 1) < start.extent, cast(DType::i64, matches), 0);
  };
  return reduce("count_ngrams", replaced(tokens.shape(), last, grams.shape()[0]), {skipped, start},
                tir::sum_of(DType::i64), occurs);
}

}  // namespace heddle::topi
