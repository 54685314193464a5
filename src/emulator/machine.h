#pragma once

#include <map>

#include "emulator/races.h"
#include "emulator/run.h"
#include "emulator/traffic.h"
#include "heddle/error.h"

namespace heddle::emulator {

/// Lanes of a warp that are at the same instruction.
struct Path {
  enum class State : uint8_t { ready, awaits_lanes, gave_up_waiting, at_barrier };
  uint32_t position = 0;
  LaneMask lanes = 0;
  State state = State::ready;
};

/// Shuffling from an inactive lane, or reading unwritten shared or local memory, is harmless until the value
/// is used: compilers and libraries do both on purpose. So registers remember which lanes hold such a value.
struct Taint {
  LaneMask lanes = 0;
  uint32_t origin = 0;  ///< The position of the shuffle or load.
};

struct TaintSource {
  int thread = 0;
  uint64_t place = 0;  ///< An address, or a lane.
};

/// The use of a value from shared memory that nothing had written.
class UnwrittenSharedError : public Error {
 public:
  using Error::Error;
};

/// An asynchronous store to shared memory, by the lanes that have yet to await it.
struct Copy {
  const Instruction* instruction = nullptr;
  LaneMask lanes = 0;
  std::array<uint32_t, max_lanes> groups{};  ///< How many each lane had committed before it.
  std::array<int32_t, max_lanes> offsets{};
};

struct Warp {
  int first_thread = 0;
  LaneMask present = 0;
  LaneMask live = 0;
  std::vector<Path> paths;
  std::vector<uint64_t> registers;
  bool has_taints = false;
  std::vector<Taint> taints;
  std::map<uint32_t, std::array<TaintSource, max_lanes>> taint_sources;  ///< By origin.
  std::vector<Copy> copies;
  std::array<uint32_t, max_lanes> committed{};  ///< Groups of copies.
};

/// One launch. Blocks run one after another, and the warps of a block take turns between barriers.
class Machine {
 public:
  Machine(const Kernel& kernel, const LaunchShape& shape, Allocation parameters, Memory& memory);
  KernelCounters run() &&;

 private:
  /// The stretch of addresses that belongs to one allocation or variable.
  struct Extent {
    enum class Kind : uint8_t { global, constant, shared, local };
    Kind kind = Kind::global;
    const std::string* name = nullptr;  ///< Null if the address belongs to nothing.
    uint64_t start = 0;
    uint64_t bytes = 0;
    Storage* storage = nullptr;
    int64_t storage_offset = 0;
    AccessHistory* history = nullptr;

    /// In the storage. For local memory, that of the first thread.
    int64_t offset_of(uint64_t address) const {
      return static_cast<int64_t>(address - start) + storage_offset;
    }
  };

  uint64_t* lanes_of(Register index) { return warp_->registers.data() + size_t{index} * kernel_.lanes; }
  LaneMask lanes_where(Register predicate);
  uint32_t position_of(const Instruction& instruction) const {
    return static_cast<uint32_t>(&instruction - kernel_.code.data());
  }

  // Control flow, in machine.cpp.
  void fill_special(Register first, const std::array<int64_t, 3>& values, int lane);
  void run_block();
  void run_to_barrier();
  void run_warp();
  void run_path(Path path);
  void add_path(Path path);
  bool pass_barrier();
  LaneMask members_of(const Instruction& instruction, int lane, LaneMask active);
  bool all_members_are_here(const Instruction& instruction, LaneMask here, LaneMask active);
  void compute(const Instruction& instruction, LaneMask active);
  void exchange(const Instruction& instruction, LaneMask active);
  void shuffle(const Instruction& instruction, LaneMask active);

  // Memory, in memory_access.cpp.
  void load(const Instruction& instruction, LaneMask active);
  void access_memory(const Instruction& instruction, LaneMask active);
  Extent extent_at(uint64_t address, AddressSpace space);
  LaneMask lanes_within(const Extent& extent, const LaneAddresses& addresses, LaneMask lanes,
                        int bytes) const;
  template <bool is_shared>
  void check_races(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                   LaneMask active);
  template <class Value>
  void transfer(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                LaneMask active);
  void read_unwritten(const Instruction& instruction, const Extent& extent, int lane, uint64_t address,
                      uint32_t unwritten_bytes);
  void count_traffic(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                     LaneMask active);

  // Asynchronous copies, in copies.cpp.
  void load_prefix(const Instruction& instruction, LaneMask active);
  void begin_copy(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                  LaneMask active);
  void await_copies(const Instruction& instruction, LaneMask active);
  void require_arrived(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                       LaneMask active);

  // Matrix instructions, in matrices.cpp.
  void require_whole_warp(const Instruction& instruction, LaneMask active) const;
  void multiply(const Instruction& instruction, LaneMask active);
  void propagate_taint(const MatrixProduct& operands);
  void deal_rows(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                 LaneMask rows);

  // Taints and messages, in findings.cpp.
  void set_taint(Register target, LaneMask active, Taint taint);
  void start_taint(const Instruction& instruction, Register target, int lane, uint64_t place);
  void propagate_taint(const Instruction& instruction, LaneMask active);
  void require_defined(const Instruction& instruction, Register value, LaneMask active) {
    if (warp_->has_taints && (warp_->taints[value].lanes & active) != 0)
      report_taint(instruction, value, active);
  }
  [[noreturn]] void report_taint(const Instruction& instruction, Register value, LaneMask active);
  [[noreturn]] void report_access(std::string_view fault, const Instruction& instruction, int lane,
                                  uint64_t address, const std::string& more = "");
  [[noreturn]] void report_race(const Instruction& instruction, int lane, uint64_t address, Stamp rival);
  [[noreturn]] void report(std::string_view fault, const Instruction& instruction, int thread,
                           const std::string& deed) const;
  std::string describe_finding(std::string_view fault, const Instruction& instruction, int thread,
                               const std::string& deed) const;
  std::string describe_thread(int64_t block, int thread) const;
  std::string describe_address(uint64_t address);

  const Kernel& kernel_;
  LaunchShape shape_;
  int threads_;
  Memory& memory_;
  Allocation parameters_;
  std::vector<Variable> shared_variables_;
  Storage shared_;
  int64_t local_bytes_;  ///< Of each thread.
  Storage local_;
  std::vector<Warp> warps_;
  Ordering ordering_;
  AccessHistory shared_history_;
  /// A bit for each byte of shared memory that a copy is filling. It is empty until the block's first copy.
  std::vector<uint16_t> in_flight_;
  std::unordered_map<uint64_t, AccessHistory> global_histories_;  ///< By region.
  KernelCounters counters_;
  int64_t block_ = 0;
  Warp* warp_ = nullptr;
};

/// The x, y and z of a position in a grid or block.
inline std::array<int64_t, 3> coordinates_of(int64_t index, const std::array<int64_t, 3>& size) {
  return {index % size[0], index / size[0] % size[1], index / size[0] / size[1]};
}

}  // namespace heddle::emulator
