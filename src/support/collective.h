#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace heddle {

/// Data moves in flat, equal pieces, one for each member of a group in its order. Module files store these
/// numbers.
enum class CollectiveKind : uint8_t {
  all_gather,      ///< The result is every member's operand, end to end.
  all_reduce,      ///< The result merges the members' operands, element by element.
  reduce_scatter,  ///< Member i gets piece i of that.
  all_to_all,      ///< Piece j of member i becomes piece i of member j.
  permute,         ///< Each group is a pair: from and to. A rank that nothing is sent to gets zeros.
};

enum class Reduction : uint8_t { sum, product, min, max };

/// An exchange that all the ranks of a sharded program make together.
struct Collective {
  CollectiveKind kind = CollectiveKind::all_gather;
  Reduction reduction = Reduction::sum;
  std::vector<std::vector<int32_t>> groups;  ///< Of ranks. Except in a permute, each rank is in exactly one.
  std::string cause;                         ///< Why it is needed, in the model's names.
  bool assembles_output = false;             ///< It only makes a result of the model whole.
};

constexpr std::string_view name_of(CollectiveKind kind) {
  constexpr std::string_view names[] = {"all_gather", "all_reduce", "reduce_scatter", "all_to_all",
                                        "collective_permute"};
  return names[static_cast<size_t>(kind)];
}

}  // namespace heddle
