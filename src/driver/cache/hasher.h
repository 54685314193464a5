#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace heddle::driver {

/// A 128-bit digest of a sequence of strings. Where one ends and the next begins counts too.
class Hasher {
 public:
  Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void add(std::string_view bytes);
  /// 32 hexadecimal digits.
  std::string digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace heddle::driver
