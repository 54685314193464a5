#include "runtime/gpu/launch_queue.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace heddle::runtime::gpu {
namespace {

/// A long loop must not leave the device idle while it is gathered.
constexpr size_t most_gathered = 2048;
/// A stream that is held back must not fill up. It is even, so that no launch is parted from its two marks.
constexpr size_t most_marks = 256;
/// Enough for the sizes and sets of buffers that an application goes round.
constexpr size_t most_remembered = 32;

bool are_graphs_enabled() {
  const char* setting = std::getenv("HEDDLE_GPU_GRAPHS");
  return setting == nullptr || std::string_view(setting) != "0";
}

}  // namespace

LaunchQueue::LaunchQueue(Driver& driver, Stream stream)
    : driver_(driver), stream_(stream), replays_(are_graphs_enabled()) {}

void LaunchQueue::add(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
                      std::span<const Address> args) {
  gathered_.launches.push_back({kernel, blocks, threads, shared_bytes, args.size()});
  gathered_.args.insert(gathered_.args.end(), args.begin(), args.end());
  if (gathered_.launches.size() == most_gathered) flush();
}

void LaunchQueue::mark(Event event) {
  marks_.push_back({gathered_.launches.size(), event});
  if (marks_.size() == most_marks) flush();
}

Stream LaunchQueue::flush() {
  if (!marks_.empty()) {
    driver_.hold_back(stream_, [&] { launch_each(); });
  } else if (const Owned<Recording>* recording = find_recording()) {
    driver_.replay(recording->get(), stream_);
  } else {
    launch_each();
  }
  discard();
  return stream_;
}

void LaunchQueue::discard() {
  gathered_.clear();
  marks_.clear();
}

const Owned<Recording>* LaunchQueue::find_recording() {
  if (!replays_ || gathered_.launches.size() < 2) return nullptr;
  const auto found = std::ranges::find(remembered_, gathered_, &Remembered::sequence);
  if (found == remembered_.end()) {
    if (remembered_.size() == most_remembered) remembered_.pop_back();
    remembered_.push_front({gathered_});
    return nullptr;
  }
  remembered_.splice(remembered_.begin(), remembered_, found);
  if (!found->recording) {
    const std::optional<Recording> recording = driver_.capture(stream_, [&] { launch_each(); });
    replays_ = recording.has_value();
    if (!recording) return nullptr;
    found->recording = {driver_, *recording};
  }
  return &found->recording;
}

void LaunchQueue::launch_each() {
  std::span<const Address> args = gathered_.args;
  auto mark = marks_.begin();
  size_t launched = 0;
  const auto record_marks = [&] {
    for (; mark != marks_.end() && mark->launches_before == launched; ++mark)
      driver_.record(mark->event, stream_);
  };
  record_marks();
  for (const auto& [kernel, blocks, threads, shared_bytes, arg_count] : gathered_.launches) {
    driver_.launch(kernel, blocks, threads, shared_bytes, args.first(arg_count), stream_);
    args = args.subspan(arg_count);
    ++launched;
    record_marks();
  }
}

}  // namespace heddle::runtime::gpu
