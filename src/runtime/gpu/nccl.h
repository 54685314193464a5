#pragma once

#include <array>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/vendor.h"

namespace heddle::runtime::gpu {

/// NCCL, or RCCL, which has the same interface, opened at run time. The declarations here stand in for its
/// header.
class Nccl {
 public:
  enum class Communicator : uintptr_t {};
  enum class Type : int { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16 };
  enum class Operation : int { sum, product, max, min };
  struct UniqueId {
    std::array<std::byte, 128> bytes;
  };

  /// Throws `MissingDeviceError` if the library is not installed. It is never closed.
  explicit Nccl(const char* file);

  template <class... Params>
  void call(const Function<Params...>& function, std::type_identity_t<Params>... args) const {
    check(function.name, function.address(args...));
  }

  Function<UniqueId*> get_unique_id;
  Function<Communicator*, int, UniqueId, int> init_rank;
  Function<Communicator> abort;
  Function<> group_start;
  Function<> group_end;
  Function<const void*, void*, size_t, Type, Communicator, Stream> all_gather;
  Function<const void*, void*, size_t, Type, Operation, Communicator, Stream> all_reduce;
  Function<const void*, void*, size_t, Type, Operation, Communicator, Stream> reduce_scatter;
  Function<const void*, size_t, Type, int, Communicator, Stream> send;
  Function<void*, size_t, Type, int, Communicator, Stream> receive;

 private:
  void check(const char* function, int status) const;

  const char* (*describe_error_)(int) = nullptr;
};

}  // namespace heddle::runtime::gpu
