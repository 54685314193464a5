#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "heddle/report.h"
#include "runtime/program.h"

/// The one table of driver functions, which CUDA, HIP and the emulator each fill.
namespace heddle::runtime::gpu {

using Address = uint64_t;  ///< Of device memory. 0 is no memory.

// Handles, which only the driver that made them understands.
enum class CodeHandle : uintptr_t {};
enum class KernelHandle : uintptr_t {};
enum class Stream : uintptr_t {};
enum class Event : uintptr_t {};
enum class Recording : uintptr_t {};

/// One open device. Any thread may call any function, though a stream has one caller at a time.
///
/// A function that takes a stream only queues its work. Work in a stream runs in order; between streams, only
/// `wait` orders it. Host memory that a copy names must stay as it is until the stream is synchronized.
///
/// A failure throws `Error`. One in queued work, such as a fault in a kernel or a finding of the emulator, is
/// thrown by that call or a later one on the stream, and by `synchronize` at the latest, which leaves the
/// stream empty either way. Functions that release something cannot throw: they run in destructors, often
/// because the device has already failed.
class Driver {
 public:
  virtual ~Driver() = default;

  /// How arrays in its memory are marked.
  virtual Device device() const { return {Device::Kind::emulator}; }

  /// `bytes` is not 0. The memory is aligned to 256 bytes, and its contents are unset.
  virtual Address allocate(size_t bytes) = 0;
  virtual void release(Address memory) noexcept = 0;
  /// Host memory that is locked in place, so that copies of it run beside kernels. It may not outlive this.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) {
    const auto memory = std::make_shared<std::vector<std::byte>>(bytes);
    return {memory, memory->data()};
  }

  virtual void copy_to_device(Address to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void copy_to_host(void* to, Address from, size_t bytes, Stream stream) = 0;
  virtual void copy_on_device(Address to, Address from, size_t bytes, Stream stream) = 0;
  virtual void fill_with_zeros(Address to, size_t bytes, Stream stream) = 0;

  /// A card takes `code.library`. The emulator takes `code.portable`, and `code.triple` says what that is.
  virtual CodeHandle load(const Code& code) = 0;
  virtual void release(CodeHandle code) noexcept = 0;
  /// Valid until `code` is released.
  virtual KernelHandle find_kernel(CodeHandle code, const std::string& name) = 0;
  /// Lets the kernel's launches ask for that much dynamic shared memory, which may be more than 48 KB.
  virtual void allow_shared_bytes(KernelHandle /*kernel*/, uint32_t /*bytes*/) {}
  /// The grid and its blocks have one dimension and are not empty. Each parameter of the kernel has 8 bytes.
  /// `args` is read before this returns.
  virtual void launch(KernelHandle kernel, uint32_t blocks, uint32_t threads, uint32_t shared_bytes,
                      std::span<const Address> args, Stream stream) = 0;

  /// Keeps what `enqueue` puts in the stream as one graph, and runs none of it. It may only launch.
  /// Gives nothing if this driver cannot.
  virtual std::optional<Recording> capture(Stream /*stream*/, const std::function<void()>& /*enqueue*/) {
    return std::nullopt;
  }
  /// Queues the launches again, with the arguments that they had.
  virtual void replay(Recording /*recording*/, Stream /*stream*/) {}
  virtual void release(Recording /*recording*/) noexcept {}

  /// The stream starts nothing that `enqueue` puts in it until that has returned, so events among it do not
  /// count the time that the host takes to queue it. It may only launch and record.
  virtual void hold_back(Stream /*stream*/, const std::function<void()>& enqueue) { enqueue(); }

  virtual Stream create_stream() = 0;
  virtual void release(Stream stream) noexcept = 0;
  virtual void synchronize(Stream stream) = 0;

  virtual Event create_event() = 0;
  virtual void release(Event event) noexcept = 0;
  /// The event happens when the stream gets this far. It may be recorded again.
  virtual void record(Event event, Stream stream) = 0;
  /// Later work in `stream` waits for the event, as it was last recorded before this call.
  virtual void wait(Stream stream, Event event) = 0;
  /// By the device's clock. Both events have happened.
  virtual double seconds_between(Event from, Event to) = 0;

  /// Calls another of the vendor's libraries while the card is the thread's current one.
  virtual void with_card(const std::function<void()>& call) { call(); }
  /// The file of the vendor's library of collectives. Null for the emulator.
  virtual const char* collectives_library() const { return nullptr; }

  /// What each launch on a synchronized stream did since the last call, in order. Only the emulator counts.
  virtual std::vector<KernelCounters> take_counters(Stream /*stream*/) { return {}; }
};

/// Makes `device="emulator"` work. The compiler library calls this, so the runtime never links the emulator.
/// `open` is called once for each module that runs there.
void register_emulator(std::shared_ptr<Driver> (*open)());

}  // namespace heddle::runtime::gpu
