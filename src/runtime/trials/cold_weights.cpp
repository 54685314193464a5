#include "runtime/trials/cold_weights.h"

#include <algorithm>
#include <utility>

#include "runtime/trials/samples.h"
#include "support/dtype.h"
#include "support/math.h"

namespace heddle::runtime::trials {
namespace {

size_t room_for(size_t bytes) { return round_up(static_cast<int64_t>(bytes) + 1, 256); }

}  // namespace

std::shared_ptr<std::byte> place(Machine& machine, const Array& array) {
  if (machine.is_host()) return {std::make_shared<Array>(array), static_cast<std::byte*>(array.data())};
  std::shared_ptr<std::byte> memory = machine.allocate(std::max<size_t>(array.bytes(), 1));
  machine.upload(memory.get(), array.data(), array.bytes());
  machine.wait();
  return memory;
}

bool ColdWeights::can_stand_in_for(DType dtype) {
  return is_float(dtype) || (is_int(dtype) && size_of(dtype) == 1);
}

void ColdWeights::reserve(const std::vector<Array>& weights, size_t cold_bytes) {
  std::map<DType, size_t> room;
  for (const Array& weight : weights) room[weight.dtype()] += room_for(weight.bytes());
  for (const auto& [dtype, own_bytes] : room) {
    const size_t bytes = std::max(own_bytes, room_for(cold_bytes));
    Stretch& stretch = stretches_[dtype];
    if (bytes <= stretch.bytes) continue;
    stretch = {};
    const auto count = static_cast<int64_t>(bytes / size_of(dtype));
    stretch = {place(machine_, sample_array(dtype, {count}, {.is_signed = false}, 0)), bytes};
  }
}

void* ColdWeights::take(const Array& weight) {
  Stretch& stretch = stretches_.at(weight.dtype());
  if (stretch.next + weight.bytes() > stretch.bytes) stretch.next = 0;
  return stretch.memory.get() + std::exchange(stretch.next, stretch.next + room_for(weight.bytes()));
}

}  // namespace heddle::runtime::trials
