#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "emulator/kernel.h"

namespace heddle::emulator {

/// Bytes that remember whether they have been written.
class Storage {
 public:
  /// It starts as bytes that spell NaN, so that an output which nothing wrote cannot pass for zeros.
  explicit Storage(int64_t bytes = 0) : bytes_(bytes, std::byte{0xff}), written_((bytes + 15) / 16) {}

  std::byte* data() { return bytes_.data(); }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()); }

  /// These two take an access of at most 16 bytes, aligned to its size. Bit i stands for its byte i.
  uint32_t unwritten_bytes(int64_t offset, int bytes) const {
    return (~uint32_t{written_[offset >> 4]} >> (offset & 15)) & ((1U << bytes) - 1);
  }
  void note_write(int64_t offset, int bytes) {
    written_[offset >> 4] |= ((1U << bytes) - 1) << (offset & 15);
  }

  void set_written(int64_t offset, int64_t bytes, bool is_written);
  void write(int64_t offset, std::span<const std::byte> source);

 private:
  std::vector<std::byte> bytes_;
  std::vector<uint16_t> written_;
};

struct Allocation {
  std::string name;  ///< For messages.
  Storage storage;
  bool is_constant = false;  ///< Kernels cannot write it, and reading it is not global traffic.
};

/// A device's global memory. Addresses are never used twice, so a use after `release` shows.
class Memory {
 public:
  uint64_t allocate(int64_t bytes, std::string name, bool is_constant = false);
  void release(uint64_t address);
  /// Null if there is none.
  Allocation* in_region(uint64_t region);

  /// These fail unless one allocation holds the whole range.
  void write(uint64_t address, std::span<const std::byte> source);
  void read(uint64_t address, std::span<std::byte> target);
  /// What was uninitialised stays so.
  void copy(uint64_t to, uint64_t from, int64_t bytes);
  void fill(uint64_t address, int64_t bytes, std::byte value);
  /// Makes the range count as uninitialised again.
  void forget(uint64_t address, int64_t bytes);

 private:
  std::pair<Storage*, int64_t> locate(uint64_t address, int64_t bytes);

  std::unordered_map<uint64_t, Allocation> allocations_;
  uint64_t allocation_count_ = 0;
};

}  // namespace heddle::emulator
