#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "runtime/gpu/owned.h"

namespace heddle::runtime::gpu {

/// Gathers a stream's launches until something else must go into it. A sequence that comes a second time
/// becomes a graph, and from then on takes one call of the driver. Sequences are the same only if every grid
/// and argument is, so a graph can never name a buffer or a size of an earlier run.
class LaunchQueue {
 public:
  LaunchQueue(Driver& driver, Stream stream);

  void add(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
           std::span<const Address> args);
  /// Records the event after the launches so far. A sequence with any is timed, and is never a graph.
  void mark(Event event);
  /// Returns the stream, with all the launches so far in it.
  Stream flush();
  /// Forgets the launches that are not in the stream yet.
  void discard();

 private:
  struct Sequence {
    struct Launch {
      KernelHandle kernel;
      uint32_t blocks;
      uint32_t threads;
      uint32_t shared_bytes;
      size_t arg_count;
      bool operator==(const Launch&) const = default;
    };
    bool operator==(const Sequence&) const = default;
    void clear() {
      launches.clear();
      args.clear();
    }

    std::vector<Launch> launches;
    std::vector<Address> args;
  };

  struct Mark {
    size_t launches_before;
    Event event;
  };

  struct Remembered {
    Sequence sequence;
    Owned<Recording> recording;
  };

  /// Null unless the gathered sequence has come before, and the driver can replay it.
  const Owned<Recording>* find_recording();
  void launch_each();

  Driver& driver_;
  Stream stream_;
  bool replays_;
  Sequence gathered_;
  std::vector<Mark> marks_;
  std::list<Remembered> remembered_;  ///< The latest first.
};

}  // namespace heddle::runtime::gpu
