#pragma once

#include <array>

#include "runtime/gpu/owned.h"

namespace heddle::runtime::gpu {

/// Copies between pinned host memory and a GPU's arena. Each direction has a stream, and events order it both
/// ways: a copy waits for the kernels before it, which may still use its space, and kernels wait for the
/// copy.
class Transfers {
 public:
  Transfers(Driver& driver, Stream kernels) : driver_(driver), kernels_(kernels) {}

  /// `weights` are in pinned memory.
  void begin_run(const Program& program, std::span<const std::byte* const> weights, bool is_timed);
  /// `launches` is how many timed launches have come before it.
  void start(size_t step, Location slow, Address fast, size_t launches);
  void await(size_t step);
  /// These wait for every copy. The second is for a run that has failed already.
  void finish();
  void abandon();
  /// After a timed run: gives each copy, timed from `origin`, to the launch after it.
  void add_times(Event origin, std::span<KernelTime> launches) const;

 private:
  struct TimedCopy {
    size_t step = 0;
    size_t launch = 0;
    Owned<Event> start;
    Owned<Event> end;
  };

  Stream background_stream(const Transfer& transfer);
  Event record(Owned<Event>& event, Stream stream);
  const Transfer& transfer_at(size_t step) const { return std::get<Transfer>(program_->steps[step]); }

  Driver& driver_;
  Stream kernels_;
  std::shared_ptr<std::byte> spill_;
  int64_t spill_bytes_ = 0;
  std::array<Owned<Stream>, 2> streams_;  ///< For prefetches and for evictions.
  Owned<Event> space_is_free_;
  std::map<size_t, Owned<Event>> is_copied_;  ///< By step.

  // Of the run under way.
  const Program* program_ = nullptr;
  std::span<const std::byte* const> weights_;
  bool is_timed_ = false;
  std::vector<TimedCopy> timed_;
};

}  // namespace heddle::runtime::gpu
