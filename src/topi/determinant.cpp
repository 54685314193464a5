#include "topi/determinant.h"

#include "support/containers.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/procedure.h"

namespace heddle::topi {

Tensor determinant(Emitter& graph, const Tensor& x) {
  require_float(x);
  require_rank_at_least(x, 2);
  const Shape batch = subrange(x.shape(), 0, x.rank() - 2);
  const Expr& size = x.shape().back();
  require_shape(x, concatenate(batch, {size, size}));

  Procedure p("determinant");
  const Tensor result = p.result("determinant", DType::f64, batch);
  const Tensor matrices = p.scratch("matrices", DType::f64, x.shape());
  p.fill(matrices, [&](const Indices& i) { return x(i); });
  p.parallel(batch, [&](const Indices& i) {
    p.set(result(i), 1);
    p.repeat(size, [&](const Expr& step) {
      // What is left to eliminate.
      const auto a = [&](const Expr& row, const Expr& column) {
        return matrices(concatenate(i, {step + row, step + column}));
      };
      const Expr rest = size - step;
      // With the largest of all that as the pivot, the derivative is right for a singular matrix too.
      const Expr best_row = p.variable("best_row", 0);
      const Expr best_column = p.variable("best_column", 0);
      p.repeat(rest, [&](const Expr& row) {
        p.repeat(rest, [&](const Expr& column) {
          p.when(abs(a(row, column)) > abs(a(best_row, best_column)) || is_nan(a(row, column)), [&] {
            p.set(best_row, row);
            p.set(best_column, column);
          });
        });
      });
      const auto exchange = [&](const Expr& first, const Expr& second) {
        const Expr held = p.variable("held", first);
        p.set(first, second);
        p.set(second, held);
      };
      p.repeat(rest, [&](const Expr& column) { exchange(a(0, column), a(best_row, column)); });
      p.repeat(rest, [&](const Expr& row) { exchange(a(row, 0), a(row, best_column)); });
      p.set(result(i), result(i) * select(eq(eq(best_row, 0), eq(best_column, 0)), a(0, 0), -a(0, 0)));
      p.repeat(rest - 1, [&](const Expr& row) {
        const Expr factor = p.variable("factor", a(row + 1, 0) / select(eq(a(0, 0), 0), 1.0, a(0, 0)));
        p.repeat(rest - 1, [&](const Expr& column) {
          p.set(a(row + 1, column + 1), a(row + 1, column + 1) - factor * a(0, column + 1));
        });
      });
    });
  });
  return cast(x.dtype(), p.emit(graph)[0]);
}

}  // namespace heddle::topi
