#include "codegen/half_floats.h"

#include "support/containers.h"
#include "support/dtype.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

Expr operator&(const Expr& a, int64_t mask) { return apply(Op::bit_and, {a, mask}); }
Expr operator|(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
Expr operator<<(const Expr& a, int count) { return apply(Op::shift_left, {a, count}); }
Expr operator>>(const Expr& a, int count) { return apply(Op::shift_right, {a, count}); }

constexpr int64_t f32_infinity = 0x7f800000;

/// Drops `count` low bits, rounding to nearest and ties to even.
Expr round_off(const Expr& bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Expr decode_bits(DType half, const Expr& stored) {
  const Expr bits = cast(DType::u32, stored);
  if (half == DType::bf16) return bitcast(DType::f32, bits << 16);
  // Multiplying corrects the exponent's bias, and normalises subnormals.
  const Expr aligned = (bits & 0x7fff) << 13;
  const Expr finite = bitcast(DType::u32, bitcast(DType::f32, aligned) * 0x1p112);
  return bitcast(DType::f32,
                 select((bits & 0x7fff) >= 0x7c00, aligned | f32_infinity, finite) | ((bits & 0x8000) << 16));
}

Expr encode_bits(DType half, const Expr& value) {
  const Expr bits = bitcast(DType::u32, value);
  const Expr magnitude = bits & 0x7fffffff;
  const Expr is_nan = magnitude > f32_infinity;
  if (half == DType::bf16) return cast(DType::u16, select(is_nan, 0x7fc0, round_off(bits, 16)));
  // Beside 0.5, an f32 has exactly the spacing of f16's subnormals.
  const Expr subnormal = bitcast(DType::u32, bitcast(DType::f32, magnitude) + 0.5) - 0x3f000000;
  const Expr normal = min(round_off(magnitude - (112 << 23), 13), 0x7c00);
  const Expr unsigned_bits = select(is_nan, 0x7e00, select(magnitude < (113 << 23), subnormal, normal));
  return cast(DType::u16, unsigned_bits | ((bits >> 16) & 0x8000));
}

Expr round_to_tf32(const Expr& value) {
  const Expr bits = bitcast(DType::u32, value);
  return bitcast(DType::f32,
                 select((bits & 0x7fffffff) > f32_infinity, 0x7fc00000, (bits + 0x1000) & 0xffffe000));
}

/// An f32 that rounds to the same 16-bit float as `value` does. For an f64, the last bit says whether any
/// were dropped, so that what is just past a tie does not become one.
Expr narrow_for_rounding(const Expr& value) {
  Expr nearest = cast(DType::f32, value);
  if (value->dtype != DType::f64) return nearest;
  const Expr back = cast(DType::f64, nearest);
  const Expr truncated =
      bitcast(DType::u32, nearest) - cast(DType::u32, apply(Op::abs, {back}) > apply(Op::abs, {value}));
  return bitcast(DType::f32, truncated | cast(DType::u32, ne(back, value)));
}

/// Whether it only chooses among elements and constants, so that its bits need not be decoded.
bool is_padded_copy(const Expr& expr) {
  const auto is_plain = [](const Expr& side) {
    const Op op = (side->op == Op::broadcast ? side->operands[0] : side)->op;
    return op == Op::load || op == Op::constant;
  };
  return expr->op == Op::if_then_else && is_plain(expr->operands[1]) && is_plain(expr->operands[2]);
}

class Emulator {
 public:
  explicit Emulator(std::vector<DType> native) : native_(std::move(native)) {}

  void store_as_bits(Buffer& buffer) {
    if (is_half(buffer.dtype()))
      buffer = storage_[buffer] = Buffer(buffer.name(), DType::u16, buffer.shape());
  }

  void rewrite(Stmt& stmt) {
    if (auto* allocate = stmt.as<Allocate>()) {
      const auto known = storage_.find(allocate->buffer);  // Unrolling repeats an allocation.
      if (known != storage_.end()) allocate->buffer = known->second;
      store_as_bits(allocate->buffer);
    } else if (auto* store = stmt.as<Store>()) {
      for (auto& [target, value] : store->assignments) {
        value = stored(value);
        target = element(target);
      }
    } else if (auto* atomic = stmt.as<Atomic>()) {
      atomic->target = element(atomic->target);
      atomic->value = widened(atomic->value);
      if (atomic->result) atomic->result = element(*atomic->result);
    } else if (auto* call = stmt.as<WarpCall>()) {
      for (Expr& result : call->results) result = element(result);
      for (Expr& operand : call->operands) operand = stored(operand);
    } else if (auto* prefetch = stmt.as<Prefetch>()) {
      prefetch->element = element(prefetch->element);
    } else {
      map_own_exprs(stmt, [&](const Expr& expr) { return widened(expr); });
    }
  }

 private:
  Expr decode(DType half, const Expr& bits) {
    // A bf16 widens by a shift, which no instruction beats.
    const bool is_native = half == DType::f16 && contains(native_, half);
    Expr value = is_native ? cast(DType::f32, bitcast(half, bits)) : decode_bits(half, bits);
    encoded_[half].emplace(value, bits);
    return value;
  }

  Expr encode(DType half, const Expr& value) {
    if (const auto found = encoded_[half].find(value); found != encoded_[half].end()) return found->second;
    return contains(native_, half) ? bitcast(DType::u16, cast(half, value)) : encode_bits(half, value);
  }

  std::vector<Expr> widened_operands(const Expr& expr) {
    return map_to_vector(expr->operands, [&](const Expr& operand) { return widened(operand); });
  }

  Expr element(const Expr& load) {
    return (is_half(load->dtype) ? storage_.at(load->buffer) : load->buffer)(widened_operands(load));
  }

  /// The value as memory holds it.
  Expr stored(const Expr& expr) {
    if (expr->op == Op::load) return element(expr);
    if (expr->op == Op::broadcast) return broadcast(stored(expr->operands[0]), expr->lanes);
    if (is_half(expr->dtype) && is_padded_copy(expr))
      return if_then_else(widened(expr->operands[0]), stored(expr->operands[1]), stored(expr->operands[2]));
    return is_half(expr->dtype) ? encode(expr->dtype, widened(expr)) : widened(expr);
  }

  /// The same value, as an f32 if it is a 16-bit float.
  Expr widened(const Expr& expr) {
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = widen_afresh(expr);
    return done_[expr] = result;
  }

  Expr widen_afresh(const Expr& expr) {
    const DType dtype = expr->dtype;
    if (expr->op == Op::tf32) return round_to_tf32(widened(expr->operands[0]));
    if (expr->op == Op::bitcast) {
      const Expr bits = stored(expr->operands[0]);
      return is_half(dtype) ? decode(dtype, bitcast(DType::u16, bits)) : bitcast(dtype, bits);
    }
    if (!is_half(dtype)) return with_operands(expr, widened_operands(expr));
    switch (expr->op) {
      case Op::constant: return cast(DType::f32, expr);
      case Op::load: return decode(dtype, element(expr));
      case Op::cast: return decode(dtype, encode(dtype, narrow_for_rounding(widened(expr->operands[0]))));
      case Op::broadcast:
      case Op::shuffle_xor:
      case Op::select:
      case Op::if_then_else:
      case Op::min:
      case Op::max: return with_operands(expr, widened_operands(expr));
      default: return decode(dtype, encode(dtype, with_operands(expr, widened_operands(expr))));
    }
  }

  std::vector<DType> native_;
  std::unordered_map<DType, Substitution> encoded_;  ///< The bits that each decoded value came from.
  BufferMap storage_;
  Substitution done_;
};

}  // namespace

void emulate_half_floats(Func& func, const std::vector<DType>& native) {
  Emulator emulator(native);
  for (Buffer& input : func.inputs) emulator.store_as_bits(input);
  for (Buffer& output : func.outputs) emulator.store_as_bits(output);
  walk(func.body, [&](Stmt& stmt) { emulator.rewrite(stmt); });
}

}  // namespace heddle::codegen
