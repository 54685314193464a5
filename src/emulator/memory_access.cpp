#include <cstring>

#include "emulator/addresses.h"
#include "emulator/machine.h"

namespace heddle::emulator {
namespace {

static_assert(std::endian::native == std::endian::little,
              "GPUs are little-endian, and values are copied as is");

bool reads_matrices(const Instruction& instruction) { return instruction.movement >= Movement::matrices; }

}  // namespace

void Machine::load(const Instruction& instruction, LaneMask active) {
  if (instruction.movement == Movement::prefix) return load_prefix(instruction, active);
  if (!reads_matrices(instruction) || active == 0) return access_memory(instruction, active);
  require_whole_warp(instruction, active);
  const LaneMask rows = low_bits(8 * static_cast<int>(instruction.amount));
  require_defined(instruction, instruction.sources[0], rows);
  for (const Register matrix : instruction.values) set_taint(matrix, active, {});
  access_memory(instruction, rows);
}

void Machine::access_memory(const Instruction& instruction, LaneMask active) {
  require_defined(instruction, instruction.sources[0], active);
  for (int i = 0; i < instruction.value_count; ++i) {
    if (instruction.opcode == Opcode::store) require_defined(instruction, instruction.values[i], active);
  }
  require_defined(instruction, instruction.sources[1], active);
  require_defined(instruction, instruction.sources[2], active);

  const bool is_shared = instruction.space == AddressSpace::shared;
  const uint64_t region = is_shared ? addresses::of_region(addresses::shared_region) : 0;
  const uint64_t pointer_mask = low_bits(is_shared ? 32 : 64);
  const uint64_t* pointers = lanes_of(instruction.sources[0]);
  LaneAddresses addresses;
  for (int lane = 0; lane < kernel_.lanes; ++lane) {
    addresses[lane] = region + ((pointers[lane] + instruction.offset) & pointer_mask);
  }

  // Nearly always one round: the lanes that are in the same allocation or variable as the first.
  const int bytes = instruction.bytes();
  while (active != 0) {
    const int first = std::countr_zero(active);
    const Extent extent = extent_at(addresses[first], instruction.space);
    const LaneMask lanes = lanes_within(extent, addresses, active, bytes);
    if ((lanes & lane_bit(first)) == 0) {
      const bool is_misaligned =
          addresses[first] % bytes != 0 && addresses[first] - extent.start < extent.bytes;
      report_access(is_misaligned ? "misaligned access" : "out-of-bounds access", instruction, first,
                    addresses[first]);
    }
    if (extent.kind == Extent::Kind::constant && instruction.opcode != Opcode::load) {
      report_access("write to constant memory", instruction, first, addresses[first]);
    }
    if (extent.kind == Extent::Kind::shared) {
      if (!in_flight_.empty()) require_arrived(instruction, extent, addresses, lanes);
      check_races<true>(instruction, extent, addresses, lanes);
    } else if (reads_matrices(instruction)) {
      report_access("matrix outside shared memory", instruction, first, addresses[first]);
    }
    if (extent.kind == Extent::Kind::global) check_races<false>(instruction, extent, addresses, lanes);
    count_traffic(instruction, extent, addresses, lanes);
    active &= ~lanes;
    if (reads_matrices(instruction)) {
      deal_rows(instruction, extent, addresses, lanes);
      continue;
    }
    if (instruction.movement == Movement::asynchronous) begin_copy(instruction, extent, addresses, lanes);
    switch (instruction.value_bytes) {
      case 1: transfer<uint8_t>(instruction, extent, addresses, lanes); break;
      case 2: transfer<uint16_t>(instruction, extent, addresses, lanes); break;
      case 4: transfer<uint32_t>(instruction, extent, addresses, lanes); break;
      default: transfer<uint64_t>(instruction, extent, addresses, lanes); break;
    }
  }
}

Machine::Extent Machine::extent_at(uint64_t address, AddressSpace space) {
  const uint64_t region = addresses::region_of(address);
  const uint64_t base = addresses::of_region(region);
  if (region == addresses::shared_region || region == addresses::local_region) {
    const bool is_shared = region == addresses::shared_region;
    const std::vector<Variable>& variables = is_shared ? shared_variables_ : kernel_.locals;
    const uint64_t index = addresses::variable_of(address - base);
    if (index >= variables.size() || space == AddressSpace::global) return {};
    const Variable& variable = variables[index];
    return {.kind = is_shared ? Extent::Kind::shared : Extent::Kind::local,
            .name = &variable.name,
            .start = base + addresses::of_variable(index, variable.offset),
            .bytes = static_cast<uint64_t>(variable.bytes),
            .storage = is_shared ? &shared_ : &local_,
            .storage_offset = variable.offset,
            .history = &shared_history_};
  }
  Allocation* allocation = region == addresses::parameter_region ? &parameters_ : memory_.in_region(region);
  if (allocation == nullptr) return {};
  const int64_t bytes = allocation->storage.size();
  return {.kind = allocation->is_constant ? Extent::Kind::constant : Extent::Kind::global,
          .name = &allocation->name,
          .start = base,
          .bytes = static_cast<uint64_t>(bytes),
          .storage = &allocation->storage,
          .history = &global_histories_.try_emplace(region, bytes).first->second};
}

/// The lanes whose access is aligned, and lies wholly in the extent.
LaneMask Machine::lanes_within(const Extent& extent, const LaneAddresses& addresses, LaneMask lanes,
                               int bytes) const {
  if (extent.bytes < static_cast<uint64_t>(bytes)) return 0;
  const uint64_t last = extent.bytes - bytes;
  LaneMask outside = 0;
  for (int lane = 0; lane < kernel_.lanes; ++lane) {
    if (addresses[lane] - extent.start > last || (addresses[lane] & (bytes - 1)) != 0)
      outside |= lane_bit(lane);
  }
  return lanes & ~outside;
}

template <bool is_shared>
void Machine::check_races(const Instruction& instruction, const Extent& extent,
                          const LaneAddresses& addresses, LaneMask active) {
  const int size_bits = std::countr_zero(static_cast<unsigned>(instruction.bytes()));
  const Stamp first = ordering_.now() + warp_->first_thread + (instruction.is_atomic ? stamp::atomic : 0) +
                      (instruction.opcode == Opcode::load ? 0 : stamp::write);
  // A row of a matrix goes to other lanes than the one that names it. A neighbour stands for those.
  const int neighbours = reads_matrices(instruction) ? 1 : 0;
  for_each_lane(active, [&](int lane) {
    const int64_t offset = extent.offset_of(addresses[lane]);
    for (int other = 0; other <= neighbours; ++other) {
      if (const Stamp rival =
              extent.history->record<is_shared>(offset, size_bits, first + (lane ^ other), ordering_))
        report_race(instruction, lane ^ other, addresses[lane], rival);
    }
    if (instruction.is_atomic) ordering_.pass_atomic(warp_->first_thread + lane);
  });
}

template <class Value>
void Machine::transfer(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                       LaneMask active) {
  const int count = instruction.value_count;
  const int bytes = instruction.bytes();
  Storage& storage = *extent.storage;
  std::byte* const data = storage.data();
  const int64_t stride = extent.kind == Extent::Kind::local ? local_bytes_ : 0;
  const uint64_t origin = extent.start - extent.storage_offset - stride * warp_->first_thread;
  const auto offset_of = [&](int lane) {
    return static_cast<int64_t>(addresses[lane] - origin) + stride * lane;
  };
  std::array<uint64_t*, 4> values{};
  for (int i = 0; i < count; ++i) values[i] = lanes_of(instruction.values[i]);

  const auto load = [&](int lane) {
    const int64_t offset = offset_of(lane);
    if (const uint32_t unwritten = storage.unwritten_bytes(offset, bytes)) {
      read_unwritten(instruction, extent, lane, addresses[lane], unwritten);
    }
    for (int i = 0; i < count; ++i) {
      Value value;
      std::memcpy(&value, data + offset + i * sizeof(Value), sizeof(Value));
      values[i][lane] = value;
    }
  };
  const auto store = [&](int lane) {
    const int64_t offset = offset_of(lane);
    for (int i = 0; i < count; ++i)
      std::memcpy(data + offset + i * sizeof(Value), &values[i][lane], sizeof(Value));
    storage.note_write(offset, bytes);
  };

  if (instruction.opcode == Opcode::store) return for_each_lane(active, store);
  for (int i = 0; i < count; ++i) set_taint(instruction.values[i], active, {});
  if (instruction.opcode == Opcode::load) return for_each_lane(active, load);
  const Sources operands{values[0], lanes_of(instruction.sources[1]), lanes_of(instruction.sources[2])};
  for_each_lane(active, [&](int lane) {
    load(lane);
    lanes_of(instruction.result)[lane] = values[0][lane];
    instruction.operation(values[0], operands, lane_bit(lane));
    store(lane);
  });
}

void Machine::read_unwritten(const Instruction& instruction, const Extent& extent, int lane, uint64_t address,
                             uint32_t unwritten_bytes) {
  if (extent.kind == Extent::Kind::global || instruction.opcode == Opcode::atomic) {
    report_access("read of uninitialised memory", instruction, lane, address);
  }
  for (int i = 0; i < instruction.value_count; ++i) {
    if ((unwritten_bytes >> i * instruction.value_bytes & low_bits(instruction.value_bytes)) != 0) {
      start_taint(instruction, instruction.values[i], lane, address + std::countr_zero(unwritten_bytes));
    }
  }
}

void Machine::count_traffic(const Instruction& instruction, const Extent& extent,
                            const LaneAddresses& addresses, LaneMask active) {
  const int bytes = instruction.bytes();
  const int threads = std::popcount(active);
  if (extent.kind == Extent::Kind::shared) {
    const bool is_wavefront_read = kernel_.lanes == 64 && instruction.opcode == Opcode::load;
    counters_.bank_conflicts += count_bank_conflicts(addresses, active, bytes, is_wavefront_read);
    if (instruction.opcode != Opcode::store) counters_.shared_bytes_read += threads * bytes;
    if (instruction.opcode != Opcode::load) counters_.shared_bytes_written += threads * bytes;
  }
  if (extent.kind != Extent::Kind::global) return;
  const int sectors = count_sectors(addresses, active);
  counters_.accesses_by_width[bytes] += threads;
  if (instruction.opcode != Opcode::store) {
    counters_.global_bytes_read += threads * bytes;
    counters_.sectors_read += sectors;
  }
  if (instruction.opcode != Opcode::load) {
    counters_.global_bytes_written += threads * bytes;
    counters_.sectors_written += sectors;
  }
}

}  // namespace heddle::emulator
