#include "emulator/memory.h"

#include <algorithm>

#include "emulator/addresses.h"
#include "support/error.h"

namespace heddle::emulator {

void Storage::set_written(int64_t offset, int64_t bytes, bool is_written) {
  for (const int64_t end = offset + bytes; offset < end; offset = (offset | 15) + 1) {
    const uint64_t mask = low_bits(static_cast<int>(std::min<int64_t>(end - offset, 16))) << (offset & 15);
    uint16_t& group = written_[offset >> 4];
    group = static_cast<uint16_t>(is_written ? group | mask : group & ~mask);
  }
}

void Storage::write(int64_t offset, std::span<const std::byte> source) {
  std::ranges::copy(source, data() + offset);
  set_written(offset, std::ssize(source), true);
}

uint64_t Memory::allocate(int64_t bytes, std::string name, bool is_constant) {
  if (bytes < 0 || bytes >= addresses::max_region_bytes) fail("the emulator cannot allocate {} bytes", bytes);
  const uint64_t region = addresses::first_global_region + allocation_count_++;
  if (addresses::region_of(addresses::of_region(region)) != region)
    fail("the emulator has run out of addresses");
  allocations_.emplace(region, Allocation{std::move(name), Storage(bytes), is_constant});
  return addresses::of_region(region);
}

void Memory::release(uint64_t address) { allocations_.erase(addresses::region_of(address)); }

Allocation* Memory::in_region(uint64_t region) {
  const auto found = allocations_.find(region);
  return found == allocations_.end() ? nullptr : &found->second;
}

std::pair<Storage*, int64_t> Memory::locate(uint64_t address, int64_t bytes) {
  const uint64_t region = addresses::region_of(address);
  Allocation* allocation = in_region(region);
  const auto offset = static_cast<int64_t>(address - addresses::of_region(region));
  if (allocation == nullptr || offset < 0 || bytes < 0 || bytes > allocation->storage.size() - offset) {
    fail("out-of-bounds copy: no allocation of the emulator holds {} bytes at {:#x}", bytes, address);
  }
  return {&allocation->storage, offset};
}

void Memory::write(uint64_t address, std::span<const std::byte> source) {
  const auto [storage, offset] = locate(address, std::ssize(source));
  storage->write(offset, source);
}

void Memory::read(uint64_t address, std::span<std::byte> target) {
  const auto [storage, offset] = locate(address, std::ssize(target));
  std::copy_n(storage->data() + offset, target.size(), target.data());
}

void Memory::copy(uint64_t to, uint64_t from, int64_t bytes) {
  const auto [source, source_offset] = locate(from, bytes);
  const auto [target, target_offset] = locate(to, bytes);
  target->write(target_offset, {source->data() + source_offset, static_cast<size_t>(bytes)});
  for (int64_t i = 0; i < bytes; ++i) {
    if (source->unwritten_bytes(source_offset + i, 1) != 0) target->set_written(target_offset + i, 1, false);
  }
}

void Memory::fill(uint64_t address, int64_t bytes, std::byte value) {
  const auto [storage, offset] = locate(address, bytes);
  std::fill_n(storage->data() + offset, bytes, value);
  storage->set_written(offset, bytes, true);
}

void Memory::forget(uint64_t address, int64_t bytes) {
  const auto [storage, offset] = locate(address, bytes);
  storage->set_written(offset, bytes, false);
}

}  // namespace heddle::emulator
