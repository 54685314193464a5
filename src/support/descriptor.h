#pragma once

#include <span>
#include <string_view>
#include <utility>

namespace heddle {

/// Owns a file descriptor. A negative one stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  /// False, with `errno` set, unless every byte was written.
  bool write_at(size_t offset, std::string_view bytes) const;
  /// Throws, and calls the file `name`, unless every byte was read.
  void read_at(size_t offset, std::span<char> bytes, std::string_view name) const;

 private:
  int number_;
};

}  // namespace heddle
