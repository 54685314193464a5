#pragma once

#include <array>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

/// The form into which both readers decode a kernel, and which the core executes.
namespace heddle::emulator {

inline constexpr int max_lanes = 64;
using LaneMask = uint64_t;

constexpr uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }
constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }

template <class Visit>
void for_each_lane(LaneMask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// A register has 64 bits in each lane, and a reader ignores the bits above its type. A predicate is bit 0.
/// Constants are registers too.
using Register = uint32_t;

/// The registers that the core fills. Those that come in threes are x, y and z.
namespace special {
inline constexpr Register zero = 0;
inline constexpr Register discard = 1;
inline constexpr Register lane = 2;
inline constexpr Register warp = 3;
inline constexpr Register dynamic_shared_bytes = 4;
inline constexpr Register thread = 5;
inline constexpr Register block = 8;
inline constexpr Register block_size = 11;
inline constexpr Register grid_size = 14;
inline constexpr Register count = 17;
/// In place of a mask of lanes: those that happen to run the instruction, with no waiting for others.
inline constexpr Register active_lanes = discard;
}  // namespace special

using Sources = std::array<const uint64_t*, 4>;
/// Computes the `active` lanes of `result`, each from the same lane of the sources.
using Operation = void (*)(uint64_t* result, const Sources& sources, LaneMask active);

enum class Opcode : uint8_t {
  compute,
  select,  ///< A `compute` that depends on sources[2] and on the one of sources[0] and [1] that it picks.
  conjunction,  ///< A `compute` of two predicates that one false operand decides.
  disjunction,  ///< A `compute` of two predicates that one true operand decides.
  load,         ///< Fills `values` from the address sources[0] + offset.
  store,
  atomic,        ///< result = *address; *address = operation(result, sources[1], sources[2]).
  shuffle,       ///< result = sources[0] of lane sources[1], among the lanes sources[3].
  ballot,        ///< result = the lanes, among sources[3], in which sources[0] holds.
  warp_barrier,  ///< Orders the memory accesses of the lanes sources[3].
  barrier,       ///< result = how many of the block's threads have sources[0] true.
  fence,         ///< With an atomic before or after it, orders accesses among all the threads of the launch.
  commit,        ///< Makes a group of the thread's asynchronous copies since the last one.
  await,         ///< Waits for all but the thread's latest `amount` groups.
  multiply,      ///< The kernel's `products[amount]`.
  jump,          ///< To targets[0].
  branch,        ///< To targets[0] where sources[0] holds, and to targets[1] elsewhere.
  exit,
  trap,
};

enum class AddressSpace : uint8_t { generic, global, shared };

/// What is special about a load or store.
enum class Movement : uint8_t {
  plain,
  prefix,        ///< Reads only the first sources[1] bytes, and takes the rest as zeros.
  asynchronous,  ///< The store is not complete until it has been committed and awaited.
  matrices,      ///< The warp reads `amount` matrices of 8 by 8 halves, one into each of `values`.
  transposed_matrices,
};

struct Instruction {
  Opcode opcode = Opcode::compute;
  bool counts = false;  ///< One source instruction may decode to several, of which the first counts.
  bool guard_is_negated = true;
  Register guard = special::zero;
  Register result = special::discard;
  std::array<Register, 4> sources{};
  Operation operation = nullptr;
  int rounding = FE_TONEAREST;

  AddressSpace space = AddressSpace::generic;
  uint8_t value_bytes = 0;
  uint8_t value_count = 1;
  bool is_atomic = false;
  std::array<Register, 4> values{};
  int64_t offset = 0;
  Movement movement = Movement::plain;
  uint32_t amount = 0;

  std::array<uint32_t, 2> targets{};
  uint32_t text = 0;  ///< An index into the kernel's `texts`.

  int bytes() const { return value_bytes * value_count; }
};

enum class MatrixElement : uint8_t { f16, bf16, tf32, f32, s8, u8, s32 };
struct MatrixShape;

/// A lane's share of a matrix. Several elements may be packed in each register, the first in the lowest bits.
struct Fragment {
  MatrixElement element = MatrixElement::f32;
  std::vector<Register> registers;
};

/// `d = a * b + c`, by all the lanes of a warp together.
struct MatrixProduct {
  std::shared_ptr<const MatrixShape> shape;
  Fragment d;
  Fragment a;
  Fragment b;
  Fragment c;
  bool saturates = false;
};

/// A parameter, or a variable in shared or local memory.
struct Variable {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Kernel {
  std::string name;
  int lanes = 32;
  int64_t max_threads = 1024;
  /// Control flow reconverges at the lowest position that any of a warp's lanes has yet to run.
  std::vector<Instruction> code;
  std::vector<MatrixProduct> products;
  std::vector<std::string> texts;  ///< The source of the instructions, for messages.
  Register register_count = special::count;
  std::vector<std::pair<Register, uint64_t>> constants;
  std::vector<Variable> parameters;
  std::vector<Variable> shared{{"dynamic shared memory"}};  ///< The launch gives the size of the first.
  std::vector<Variable> locals;
};

inline int64_t total_bytes(const std::vector<Variable>& variables) {
  return variables.empty() ? 0 : variables.back().offset + variables.back().bytes;
}

}  // namespace heddle::emulator
