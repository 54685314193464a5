// Asynchronous copies to shared memory. The bytes move at once, but nothing may touch them until their thread
// has awaited the copy, and to other threads they count as written only then.
#include <algorithm>

#include "emulator/machine.h"
#include "support/error.h"

namespace heddle::emulator {
namespace {

uint16_t flags_of(int64_t offset, int bytes) {
  return static_cast<uint16_t>(low_bits(bytes) << (offset & 15));
}

}  // namespace

void Machine::load_prefix(const Instruction& instruction, LaneMask active) {
  require_defined(instruction, instruction.sources[1], active);
  const uint64_t* sizes = lanes_of(instruction.sources[1]);
  const auto whole = static_cast<uint32_t>(instruction.bytes());
  for_each_lane(active, [&](int lane) {
    const auto size = static_cast<uint32_t>(sizes[lane]);
    if (size == whole) return;
    if (size > whole) {
      report("wrong size of copy", instruction, warp_->first_thread + lane,
             fmt::format("reads {} bytes for a copy of {}", size, whole));
    }
    active &= ~lane_bit(lane);
    for (int i = 0; i < instruction.value_count; ++i) lanes_of(instruction.values[i])[lane] = 0;
    Instruction one = instruction;
    one.value_bytes = one.value_count = 1;
    one.values = {special::discard};
    for (uint32_t byte = 0; byte < size; ++byte, ++one.offset) {
      access_memory(one, lane_bit(lane));
      lanes_of(instruction.values[byte / 4])[lane] |= lanes_of(special::discard)[lane] << byte % 4 * 8;
    }
  });
  access_memory(instruction, active);
}

void Machine::begin_copy(const Instruction& instruction, const Extent& extent, const LaneAddresses& addresses,
                         LaneMask active) {
  in_flight_.resize((shared_.size() + 15) / 16);
  Copy& copy = warp_->copies.emplace_back(Copy{&instruction, active, warp_->committed});
  for_each_lane(active, [&](int lane) {
    const int64_t offset = copy.offsets[lane] = static_cast<int32_t>(extent.offset_of(addresses[lane]));
    in_flight_[offset >> 4] |= flags_of(offset, instruction.bytes());
  });
}

void Machine::await_copies(const Instruction& instruction, LaneMask active) {
  for (Copy& copy : warp_->copies) {
    const int bytes = copy.instruction->bytes();
    for_each_lane(copy.lanes & active, [&](int lane) {
      if (warp_->committed[lane] - copy.groups[lane] <= instruction.amount) return;
      copy.lanes &= ~lane_bit(lane);
      const int64_t offset = copy.offsets[lane];
      in_flight_[offset >> 4] &= ~flags_of(offset, bytes);
      shared_history_.record<true>(offset, std::countr_zero(static_cast<unsigned>(bytes)),
                                   ordering_.now() + warp_->first_thread + lane + stamp::write, ordering_);
    });
  }
  std::erase_if(warp_->copies, [](const Copy& copy) { return copy.lanes == 0; });
}

void Machine::require_arrived(const Instruction& instruction, const Extent& extent,
                              const LaneAddresses& addresses, LaneMask active) {
  for_each_lane(active, [&](int lane) {
    const int64_t offset = extent.offset_of(addresses[lane]);
    const uint16_t flags = flags_of(offset, instruction.bytes());
    if ((in_flight_[offset >> 4] & flags) == 0) return;
    for (const Warp& warp : warps_) {
      for (const Copy& copy : warp.copies) {
        for_each_lane(copy.lanes, [&](int owner) {
          const int64_t start = copy.offsets[owner];
          if (start >> 4 != offset >> 4 || (flags_of(start, copy.instruction->bytes()) & flags) == 0) return;
          report_access("copy not awaited", instruction, lane, addresses[lane],
                        fmt::format(", which {} is still filling by `{}`",
                                    describe_thread(block_, warp.first_thread + owner),
                                    kernel_.texts[copy.instruction->text]));
        });
      }
    }
  });
}

}  // namespace heddle::emulator
