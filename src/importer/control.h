#pragma once

#include "importer/call.h"

/// Branches and loops for operators to build. Each is folded away where what is known at compile time allows,
/// and is otherwise a node with regions. The functions that they take add nodes, and may be called any number
/// of times.
namespace heddle::importer {

using Arm = std::function<Operands()>;

/// Results may differ in size between the arms, but not in rank or element type.
Operands emit_branch(Call& call, const Tensor& condition, const Arm& if_true, const Arm& if_false);

/// What one trip of a loop gives.
struct Trip {
  Operands carried;
  Tensors rows;
  topi::OptionalTensor goes_on;  ///< One boolean. Without it the loop goes on.
};

/// Stands for no limit on a loop's trips, while keeping index math far from overflow.
inline constexpr int64_t endless = int64_t{1} << 40;

struct LoopForm {
  Expr trips = endless;  ///< At most, and never negative.
  topi::OptionalTensor starts;
  Operands initial;
  std::function<Trip(const Expr& iteration, const Operands& carried)> body;
};

/// Gives the last of the carried values, and then each row of every trip, stacked along a new first axis.
Operands emit_loop(Call& call, const LoopForm& loop);

/// `parts` side by side along a new axis.
Tensor stack(Call& call, const Tensors& parts, int64_t axis);
/// The elements of `x` at one index of an axis, which they lose.
Tensor slice_at(const Tensor& x, int axis, const Expr& index);
/// The corner of `x` that starts at index 0, with zeros where `shape` is larger. `x` itself if it has that
/// shape.
Tensor padded_to(const Tensor& x, const Shape& shape);
/// The same for a shape that is known to be no larger.
Tensor cropped_to(const Tensor& x, const Shape& shape);

}  // namespace heddle::importer
