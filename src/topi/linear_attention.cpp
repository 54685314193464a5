#include "topi/linear_attention.h"

#include "support/error.h"
#include "topi/functions.h"
#include "topi/movement.h"
#include "topi/procedure.h"

namespace heddle::topi {
namespace {

int64_t heads_of(const Tensor& x) { return x.shape()[1].int_value(); }

void require_consistent(const LinearAttention& in) {
  const Shape& values = in.values.shape();
  const Expr& key_size = in.keys.shape()[3];
  const auto require_per_token = [&](const OptionalTensor& x, const Expr& size) {
    if (!x) return;
    require_same_dtype({in.values, *x});
    require_shape(*x, {values[0], x->shape()[1], values[2], size});
    if (heads_of(in.values) % heads_of(*x) != 0 &&
        (*x != in.queries || heads_of(*x) % heads_of(in.values) != 0))
      fail("{} heads cannot serve {} heads of values", heads_of(*x), heads_of(in.values));
  };
  require_float(in.values);
  require_per_token(in.queries, key_size);
  require_per_token(in.keys, key_size);
  require_per_token(in.log_decay, in.log_decay && is_one(in.log_decay->shape()[3]) ? 1 : key_size);
  require_per_token(in.rate, 1);
  if (in.state) require_shape(*in.state, {values[0], values[1], key_size, values[3]});
}

}  // namespace

Recalled linear_attention(Emitter& graph, const LinearAttention& operands) {
  require_consistent(operands);
  const Shape& values = operands.values.shape();
  const Expr& key_size = operands.keys.shape()[3];
  const int64_t heads = heads_of(operands.values);
  const int64_t readers = std::max<int64_t>(heads_of(operands.queries) / heads, 1);
  const DType working = working_dtype(operands.values.dtype());

  // Each column of a state evolves on its own, so it is an iteration's work and is stored in a row.
  Procedure p("linear_attention");
  const Tensor output = p.result("output", working, replaced(values, 1, heads * readers));
  const Tensor columns = p.result("columns", working, {values[0], heads, values[3], key_size});
  const Tensor history = p.result(
      "history", working, {values[0], operands.keeps_history ? values[2] : 0, heads, key_size, values[3]});
  p.parallel({values[0], heads, values[3]}, [&](const Indices& i) {
    const auto state = [&](const Expr& row) { return columns(i[0], i[1], i[2], row); };
    p.repeat(key_size, [&](const Expr& row) {
      p.set(state(row), operands.state ? (*operands.state)(i[0], i[1], row, i[2]) : 0);
    });
    p.repeat(values[2], [&](const Expr& token) {
      const auto read = [&](const Tensor& x, const Expr& element, const Expr& reader = 0) {
        const Expr head = floor_div(i[1] * readers + reader, heads * readers / heads_of(x));
        return cast(working, x(i[0], head, token, is_one(x.shape()[3]) ? 0 : element));
      };
      const auto recall = [&](const Tensor& cues, const Expr& reader) {
        Expr total = p.variable("recalled", tir::float_constant(working, 0));
        p.repeat(key_size,
                 [&](const Expr& row) { p.set(total, total + state(row) * read(cues, row, reader)); });
        return total;
      };
      if (operands.log_decay) {
        p.repeat(key_size, [&](const Expr& row) {
          p.set(state(row), state(row) * exp(read(*operands.log_decay, row)));
        });
      }
      const Expr value = read(operands.values, i[2]);
      const Expr change =
          operands.rate ? (value - recall(operands.keys, 0)) * read(*operands.rate, 0) : value;
      p.repeat(key_size, [&](const Expr& row) {
        p.set(state(row), state(row) + read(operands.keys, row) * change);
        if (operands.keeps_history) p.set(history(i[0], token, i[1], row, i[2]), state(row));
      });
      p.repeat(readers, [&](const Expr& reader) {
        p.set(output(i[0], i[1] * readers + reader, token, i[2]), recall(operands.queries, reader));
      });
    });
  });
  const std::vector<Tensor> results = p.emit(graph);
  return {results[0], transpose(results[1], {0, 1, 3, 2}), results[2]};
}

}  // namespace heddle::topi
