#include "runtime/gpu/transfers.h"

#include <algorithm>

#include "heddle/error.h"

namespace heddle::runtime::gpu {

void Transfers::begin_run(const Program& program, std::span<const std::byte* const> weights, bool is_timed) {
  program_ = &program;
  weights_ = weights;
  is_timed_ = is_timed;
  timed_.clear();
  if (program.streaming && program.streaming->spill_bytes > spill_bytes_) {
    spill_ = driver_.allocate_pinned(program.streaming->spill_bytes);
    spill_bytes_ = program.streaming->spill_bytes;
  }
}

void Transfers::start(size_t step, Location slow, Address fast, size_t launches) {
  const Transfer& transfer = transfer_at(step);
  const Stream stream = transfer.is_background ? background_stream(transfer) : kernels_;
  if (transfer.is_background) driver_.wait(stream, record(space_is_free_, kernels_));
  if (is_timed_) record(timed_.emplace_back(TimedCopy{step, launches}).start, stream);
  if (transfer.is_eviction) {
    driver_.copy_to_host(spill_.get() + slow.position, fast, transfer.bytes, stream);
  } else {
    const std::byte* from =
        slow.space == Space::spill ? spill_.get() + slow.position : weights_[slow.position];
    driver_.copy_to_device(fast, from, transfer.bytes, stream);
  }
  if (is_timed_) record(timed_.back().end, stream);
  if (transfer.is_background) record(is_copied_[step], stream);
}

void Transfers::await(size_t step) { driver_.wait(kernels_, is_copied_[step].get()); }

void Transfers::finish() {
  for (const Owned<Stream>& stream : streams_) {
    if (stream) driver_.synchronize(stream.get());
  }
}

void Transfers::abandon() {
  for (const Owned<Stream>& stream : streams_) {
    try {
      if (stream) driver_.synchronize(stream.get());
    } catch (const Error&) {
      continue;  // The failure that ended the run is the one to report.
    }
  }
}

void Transfers::add_times(Event origin, std::span<KernelTime> launches) const {
  for (const auto& [step, launch, start, end] : timed_) {
    const Transfer& transfer = transfer_at(step);
    launches[std::min(launch, launches.size() - 1)].copies.push_back(
        {transfer.operand, transfer.bytes, transfer.is_eviction, transfer.is_background,
         driver_.seconds_between(origin, start.get()), driver_.seconds_between(start.get(), end.get())});
  }
}

Stream Transfers::background_stream(const Transfer& transfer) {
  Owned<Stream>& stream = streams_[transfer.is_eviction ? 1 : 0];
  if (!stream) stream = {driver_, driver_.create_stream()};
  return stream.get();
}

Event Transfers::record(Owned<Event>& event, Stream stream) {
  if (!event) event = {driver_, driver_.create_event()};
  driver_.record(event.get(), stream);
  return event.get();
}

}  // namespace heddle::runtime::gpu
