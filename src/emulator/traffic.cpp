#include "emulator/traffic.h"

#include <algorithm>

namespace heddle::emulator {
namespace {

/// Fills `units` with the different values of `address >> shift`, and returns how many there are.
int distinct_units(const LaneAddresses& addresses, LaneMask active, int shift, LaneAddresses& units) {
  int count = 0;
  uint64_t greatest = 0;
  for_each_lane(active, [&](int lane) {
    const uint64_t unit = addresses[lane] >> shift;
    if (count > 0 && unit <= greatest) {
      if (unit == greatest || std::find(units.data(), units.data() + count, unit) != units.data() + count)
        return;
    }
    units[count++] = unit;
    greatest = std::max(greatest, unit);
  });
  return count;
}

}  // namespace

int count_sectors(const LaneAddresses& addresses, LaneMask active) {
  LaneAddresses sectors;
  return distinct_units(addresses, active, 5, sectors);
}

int count_bank_conflicts(const LaneAddresses& addresses, LaneMask active, int bytes, bool is_wavefront_read) {
  // Wide accesses are aligned, so two of them have all their banks in common or none.
  const int unit_bits = std::countr_zero(static_cast<unsigned>(std::max(bytes, 4)));
  const int lanes_in_phase = 128 >> unit_bits;
  int conflicts = 0;
  for (int index = 0; index < max_lanes / lanes_in_phase; ++index) {
    LaneMask phase = low_bits(lanes_in_phase) << index * lanes_in_phase;
    if (is_wavefront_read && bytes == 16) {
      const int first = index / 4 * 32 + index % 4 * 4;
      phase = low_bits(4) << first | low_bits(4) << (first ^ 20);
    }
    if ((active & phase) == 0) continue;
    LaneAddresses units;
    const int count = distinct_units(addresses, active & phase, unit_bits, units);
    std::array<uint8_t, 32> passes{};
    int most = 1;
    for (int i = 0; i < count; ++i) most = std::max<int>(most, ++passes[units[i] & (lanes_in_phase - 1)]);
    conflicts += most - 1;
  }
  return conflicts;
}

}  // namespace heddle::emulator
