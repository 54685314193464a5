#pragma once

#include "memory/offsets.h"

namespace heddle::memory {

/// A smaller problem with the same load at every step, whose plans are plans for the buffers. Those with one
/// lifetime are stacked, and one that starts as another of its size ends takes its place, again and again.
class Bundles {
 public:
  explicit Bundles(std::span<const Lifetime> buffers);

  const std::vector<Lifetime>& lifetimes() const { return bundles_; }
  /// The offset of each buffer, given that of each bundle.
  std::vector<int64_t> unbundle(std::span<const int64_t> offsets) const;

 private:
  struct Place {
    size_t bundle = 0;
    int64_t offset = 0;
  };

  bool stack();
  bool chain();
  /// Takes the new bundles, and where each old one lies in them. False if there are as many as before.
  bool regroup(std::vector<Lifetime> bundles, const std::vector<Place>& moves);

  std::vector<Lifetime> bundles_;
  std::vector<Place> places_;  ///< By buffer.
};

}  // namespace heddle::memory
