#pragma once

#include "topi/emitter.h"

namespace heddle::topi {

/// Writes loops by hand, for what index math cannot say. They run as written, on every target: top-level
/// nests in order, and the iterations of a parallel loop at once.
///
///     Procedure p("last_true");
///     const Tensor last = p.result("last", DType::i64, {rows});
///     p.parallel({rows}, [&](const Indices& i) {
///       p.set(last(i), -1);
///       p.repeat(columns, [&](const Expr& j) { p.when(mask(i[0], j), [&] { p.set(last(i), j); }); });
///     });
///     return p.emit(graph)[0];
///
/// Every other tensor that the loops read becomes an input.
class Procedure {
 public:
  explicit Procedure(std::string name) : func_{.name = std::move(name)} {}

  /// The loops must write all of it.
  Tensor result(const std::string& name, DType dtype, const Shape& shape);
  /// Storage that one top-level nest leaves for the next.
  Tensor scratch(const std::string& name, DType dtype, const Shape& shape);
  /// An element that lives until the loop body or branch around it ends.
  Expr variable(const std::string& name, const Expr& initial);

  /// `value` is cast to the type of the element.
  void set(const Expr& element, const Expr& value);
  /// For an element that other iterations may update meanwhile. `before` is set to what it held.
  void update(const Expr& element, tir::AtomicOp op, const Expr& value,
              const std::optional<Expr>& before = std::nullopt);

  void parallel(const Shape& extents, const std::function<void(const Indices&)>& iteration);
  /// `count` may depend on data, and is evaluated once.
  void repeat(const Expr& count, const std::function<void(const Expr&)>& iteration);
  /// Independent iterations, which run as one vector if each is one `set`, inside one `when` at most.
  void vectorize(int64_t lanes, const std::function<void(const Expr&)>& iteration);
  void when(const Expr& condition, const std::function<void()>& action);
  /// A parallel nest that sets every element.
  void fill(const Tensor& tensor, const std::function<Expr(const Indices&)>& element);

  /// Adds the node, and gives the results in the order that they were declared.
  std::vector<Tensor> emit(Emitter& graph);

 private:
  Tensor declare(const std::string& name, DType dtype, const Shape& shape);
  tir::Body statements_of(const std::function<void()>& action);

  tir::Func func_;
  NameSupply names_;
  std::vector<Tensor> own_;        ///< Every buffer that is not an input.
  std::vector<Tensor> variables_;  ///< Those in scope.
};

}  // namespace heddle::topi
