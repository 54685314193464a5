#pragma once

#include <unordered_set>

#include "tir/autodiff/accesses.h"
#include "tir/autodiff/autodiff.h"

namespace heddle::tir {

/// Which buffers of a procedure take part in a derivative. Data flows through values, and never through
/// indices or conditions.
class BufferActivity {
 public:
  BufferActivity(const Func& func, const Differentiation& what);

  /// Whether it depends on a differentiated input.
  bool is_varied(const Buffer& buffer) const { return varied_.contains(buffer); }
  /// Whether it can also affect a differentiated output.
  bool is_active(const Buffer& buffer) const { return is_varied(buffer) && useful_.contains(buffer); }
  bool has_shadow(const Buffer& buffer) const;

 private:
  std::unordered_set<Buffer> varied_;
  std::unordered_set<Buffer> useful_;
};

enum class Mode : uint8_t { forward, reverse };

/// Throws, and names the operation or buffer, unless the derivative exists and can be exact.
void require_differentiable(const Func& func, const Differentiation& what, const BufferActivity& activity,
                            const Accesses& accesses, Mode mode);

/// Puts the outputs that `what` asks for before those that `derivative` has, and drops what nothing needs.
Func finish_derivative(Func derivative, const Func& primal, const Differentiation& what);

/// The form of `func` that is differentiated.
Func prepare_primal(const Func& func, const Differentiation& what);

}  // namespace heddle::tir
