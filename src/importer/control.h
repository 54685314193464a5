#pragma once

#include <span>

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
  size_t row_count = 0;
  std::function<Trip(const Expr& iteration, const Operands& carried)> body;
  bool is_irregular = false;  ///< Whether trips may well differ in their sizes, so that unrolling gains more.
};

struct LoopResults {
  Operands carried;
  std::vector<Sequence> rows;  ///< Each has an item for every trip.
};

LoopResults emit_loop(Call& call, const LoopForm& loop);

/// A trip that was taken only to see what it gives.
struct Trial {
  Trip trip;
  std::vector<relay::Node> nodes;  ///< No longer in the graph.
  bool is_known = false;           ///< Whether it gives only integers that are known at compile time.
};

/// The steps of `emit_loop`, each in a file of its own. The first makes a region of a loop that carries only
/// tensors. The second does so for any loop, given its first trip.
LoopResults emit_region_of_tensors(Call& call, const LoopForm& loop);
LoopResults emit_region(Call& call, const LoopForm& loop, const Trial& first);

/// The body's results, each as a value of the graph.
Trip take_trip(Call& call, const LoopForm& loop, const Expr& iteration, const Operands& carried);
Trial try_trip(Call& call, const LoopForm& loop, const Expr& iteration, const Operands& carried);
/// The value of one boolean, if it follows from constants and extents. With no tensor, it is true.
std::optional<Expr> known_condition(Call& call, const topi::OptionalTensor& condition);
/// Whether `expr` names an extent that one of the nodes measures.
bool is_measured_by(std::span<const relay::Node> nodes, const Expr& expr);
/// Runs `action`. If that throws an Error, it takes the nodes that were added out again and says false.
bool attempt(Call& call, const std::function<void()>& action);

}  // namespace heddle::importer
