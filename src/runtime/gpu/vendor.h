#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/gpu/driver.h"
#include "support/shared_library.h"

/// The CUDA driver API and HIP, opened at run time. The few declarations here stand in for their headers, so
/// that the runtime builds without either.
namespace heddle::runtime::gpu {

/// A function of a vendor's library. Each returns 0 on success.
template <class... Params>
struct Function {
  const char* name = nullptr;
  int (*address)(Params...) = nullptr;
};

/// What the two libraries offer with the same parameters. Their handles are pointers, or as wide as one.
struct CommonFunctions {
  Function<int*> device_count;
  Function<int*, int> device_at;
  Function<char*, int, int> device_name;
  Function<size_t*, int> device_memory;
  Function<Address*, size_t> allocate;
  Function<Address> free;
  Function<void**, size_t, unsigned> allocate_pinned;
  Function<void*> free_pinned;
  Function<Address, const void*, size_t, Stream> copy_to_device;
  Function<void*, Address, size_t, Stream> copy_to_host;
  Function<Address, Address, size_t, Stream> copy_on_device;
  Function<Address, unsigned char, size_t, Stream> fill;
  Function<CodeHandle*, const void*> load;
  Function<CodeHandle> unload;
  Function<KernelHandle*, CodeHandle, const char*> find_kernel;
  Function<KernelHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, void**,
           void**>
      launch;
  Function<Stream*, unsigned> create_stream;
  Function<Stream> destroy_stream;
  Function<Stream> synchronize;
  Function<Stream, Event, unsigned> wait;
  Function<Stream, void (*)(Stream, int, void*), void*, unsigned> add_callback;
  Function<Event*, unsigned> create_event;
  Function<Event> destroy_event;
  Function<Event, Stream> record;
  Function<float*, Event, Event> milliseconds_between;
};

/// Likewise, for graphs. Old releases lack some, and then nothing is replayed.
struct GraphFunctions {
  enum class Graph : uintptr_t {};

  Function<Stream, int> begin_capture;
  Function<Stream, Graph*> end_capture;
  Function<Recording*, Graph, unsigned long long> instantiate;
  Function<Graph> destroy_graph;
  Function<Recording, Stream> launch;
  Function<Recording> destroy_recording;
};

struct Card {
  std::string name;
  std::string architecture;  ///< "sm_90" or "gfx942".
  size_t memory_bytes = 0;
};

/// A vendor's library that has been opened and started, and all in which it differs from the other's.
class Vendor {
 public:
  /// Makes a card the calling thread's current one, and then puts back what the application had there.
  class Selector {
   public:
    virtual ~Selector() = default;
    /// Returns what `leave` needs.
    virtual int enter() const = 0;
    virtual void leave(int previous) const noexcept = 0;
  };

  virtual ~Vendor() = default;

  std::vector<Card> cards() const;
  Card card(int ordinal) const;
  /// Whether code for `architecture` can run on the card.
  virtual bool can_run(const Card& card, std::string_view architecture) const = 0;

  /// It may not outlive this.
  virtual std::unique_ptr<Selector> select(int ordinal) const = 0;
  /// The card is current.
  virtual CodeHandle load(const Card& card, const Code& code) const = 0;
  /// The card is current. HIP needs no telling.
  virtual void allow_shared_bytes(const Card& /*card*/, KernelHandle /*kernel*/, uint32_t /*bytes*/) const {}
  /// What ends the list of extra options to a launch.
  virtual uintptr_t end_of_launch_options() const = 0;

  virtual Device::Kind kind() const = 0;

  const CommonFunctions& functions() const { return functions_; }
  const std::optional<GraphFunctions>& graphs() const { return graphs_; }

  /// Throws, with the names of the function and of the error, unless the call succeeds.
  template <class... Params>
  void call(const Function<Params...>& function, std::type_identity_t<Params>... args) const {
    check(function.name, function.address(args...));
  }

 protected:
  /// Opens the first of `files` that is there. Throws `MissingDeviceError`, which ends with `advice`.
  Vendor(const std::vector<std::string>& files, std::string advice);

  template <class... Params>
  void bind(Function<Params...>& function, const char* name) const {
    function = {name, reinterpret_cast<int (*)(Params...)>(find_symbol(name))};
  }
  /// The names are in the order of `GraphFunctions`.
  void bind_graphs(const std::array<const char*, 6>& names);
  void* find_symbol(const char* name) const;
  void check(const char* function, int status) const;
  int device_at(int ordinal) const;

  virtual std::string describe_error(int status) const = 0;
  virtual std::string architecture_of(int ordinal) const = 0;

  CommonFunctions functions_;

 private:
  std::optional<GraphFunctions> graphs_;
  SharedLibrary library_;
  std::string advice_;
};

/// These throw `MissingDeviceError`, and say what to install, unless there is a driver and a card.
std::shared_ptr<const Vendor> open_cuda();
std::shared_ptr<const Vendor> open_hip();

std::shared_ptr<Driver> open_card(std::shared_ptr<const Vendor> vendor, int ordinal);

}  // namespace heddle::runtime::gpu
