#pragma once

#include "heddle/error.h"
#include "runtime/program.h"

namespace heddle::driver {

/// A weight or an intermediate value, as steps name it.
struct Operand {
  std::string name;
  int64_t bytes = 0;
  bool is_window = false;
  /// Of what a loop carries: a step before that loop, which holds its space even if no step there writes it.
  std::optional<int64_t> carried_from;
};

struct MemoryOptions {
  std::optional<int64_t> limit;
  bool prefetch = true;
  bool is_gpu = false;
};

/// No plan for these kernels fits in the limit.
class LimitError : public Error {
 public:
  LimitError(const std::string& message, int64_t least_bytes) : Error(message), least_bytes(least_bytes) {}

  int64_t least_bytes;
};

/// A stretch of the arena that an operand holds for a while. Times count the launches before them.
struct Tenancy {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t start = 0;
  int64_t first_use = 0;
  int64_t end = 0;
  bool is_fetched = false;  ///< From slow memory.
  bool is_evicted = false;
};

/// Gives intermediate values their offsets: until now, a position in the arena only tells them apart. Under a
/// limit, it also adds the transfers that stream weights and evict values.
std::vector<Tenancy> place_in_arena(runtime::Program& program,
                                    const std::map<runtime::Location, Operand>& operands,
                                    const MemoryOptions& options);

}  // namespace heddle::driver
