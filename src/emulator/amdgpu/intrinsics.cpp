#include "emulator/amdgpu/intrinsics.h"

#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "emulator/lanewise.h"
#include "emulator/matrices.h"

namespace heddle::emulator::amdgpu {
namespace {

using types::u32;
using types::u64;

/// V_TRIG_PREOP_F64: the 53 bits of 2/pi that matter for reducing `x`, or those `segment` steps further on.
double segment_of_two_over_pi(double x, uint32_t segment) {
  static constexpr std::array<uint64_t, 19> fraction{
      0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
      0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
      0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
      0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  const int exponent = static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7ff);
  const int shift = static_cast<int>(segment & 31) * 53 + std::max(exponent - 1077, 0);
  uint64_t bits = 0;
  for (int bit = shift; bit < shift + 53; ++bit) {
    bits = bits << 1 | (bit <= 1200 ? fraction[bit / 64] >> (63 - bit % 64) & 1 : 0);
  }
  return std::ldexp(static_cast<double>(bits), -53 - shift + (exponent >= 1968 ? 128 : 0));
}

const std::map<std::string_view, std::string_view> float_names{{"fabs", "abs"},
                                                               {"fma", "fma"},
                                                               {"fmuladd", "fma"},
                                                               {"sqrt", "sqrt"},
                                                               {"minnum", "min"},
                                                               {"maxnum", "max"},
                                                               {"minimumnum", "min"},
                                                               {"maximumnum", "max"},
                                                               {"minimum", "min.NaN"},
                                                               {"maximum", "max.NaN"},
                                                               {"floor", "floor"},
                                                               {"ceil", "ceil"},
                                                               {"trunc", "trunc"},
                                                               {"rint", "rint"},
                                                               {"nearbyint", "rint"},
                                                               {"roundeven", "rint"},
                                                               {"round", "round"},
                                                               {"exp", "exp"},
                                                               {"exp2", "ex2"},
                                                               {"exp10", "exp10"},
                                                               {"log", "log"},
                                                               {"log2", "lg2"},
                                                               {"log10", "log10"},
                                                               {"sin", "sin"},
                                                               {"cos", "cos"},
                                                               {"canonicalize", "mov"},
                                                               {"is.fpclass", "class"},
                                                               {"amdgcn.class", "class"},
                                                               {"amdgcn.fract", "fract"},
                                                               {"amdgcn.fmed3", "median"},
                                                               {"amdgcn.frexp.mant", "frexp.fraction"},
                                                               {"amdgcn.frexp.exp", "frexp.exponent"},
                                                               {"amdgcn.sin", "sin.turns"},
                                                               {"amdgcn.cos", "cos.turns"}};

/// The hardware's approximations, which take subnormal f32 as zero.
const std::map<std::string_view, std::string_view> approximation_names{{"amdgcn.rcp", "rcp"},
                                                                       {"amdgcn.rsq", "rsqrt"},
                                                                       {"amdgcn.sqrt", "sqrt"},
                                                                       {"amdgcn.exp2", "ex2"},
                                                                       {"amdgcn.log", "lg2"}};

const std::map<std::string_view, std::string_view> unsigned_names{
    {"umin", "min"}, {"umax", "max"}, {"ctpop", "popc"},  {"uadd.sat", "add.sat"}, {"usub.sat", "sub.sat"},
    {"ctlz", "clz"}, {"cttz", "ctz"}, {"bswap", "bswap"}, {"bitreverse", "brev"}};

const std::map<std::string_view, std::string_view> signed_names{
    {"smin", "min"}, {"smax", "max"}, {"abs", "abs"}, {"sadd.sat", "add.sat"}, {"ssub.sat", "sub.sat"}};

const std::set<std::string_view> without_effect{"assume",
                                                "lifetime.start",
                                                "lifetime.end",
                                                "experimental.noalias.scope.decl",
                                                "donothing",
                                                "sideeffect",
                                                "amdgcn.s.waitcnt",
                                                "amdgcn.s.sleep",
                                                "amdgcn.s.setprio",
                                                "amdgcn.sched.barrier",
                                                "amdgcn.s.barrier.signal",
                                                "amdgcn.sched.group.barrier",
                                                "amdgcn.iglp.opt"};

/// The ends of MFMA's names. ".1k" marks the second generation for bf16, which has twice the terms.
const std::map<std::string_view, MatrixElement> mfma_elements{
    {"f16", MatrixElement::f16}, {"bf16", MatrixElement::bf16}, {"bf16.1k", MatrixElement::bf16},
    {"f32", MatrixElement::f32}, {"xf32", MatrixElement::tf32}, {"i8", MatrixElement::s8}};

/// V_PERM_B32: each byte of `selectors` picks a byte of the pair, the sign of one of its halves, or a
/// constant.
uint32_t permute_bytes(uint32_t high, uint32_t low, uint32_t selectors) {
  const uint64_t pair = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const uint32_t selector = selectors >> shift & 0xff;
    const bool is_set =
        selector > 12 || (selector >= 8 && selector < 12 && (pair >> (selector * 16 - 113) & 1) != 0);
    result |= static_cast<uint32_t>(selector < 8 ? pair >> selector * 8 & 0xff : is_set ? 0xff : 0) << shift;
  }
  return result;
}

class IntrinsicDecoder {
 public:
  IntrinsicDecoder(const IntrinsicCall& call, Builder& builder)
      : call_(call), name_(call.name), arguments_(call.arguments), type_(call.type), builder_(builder) {}

  Builder::Operands run() {
    if (without_effect.contains(name_)) return {};
    if (name_ == "amdgcn.s.barrier" || name_ == "amdgcn.s.barrier.wait") {
      builder_.emit({.opcode = Opcode::barrier});
    } else if (name_ == "amdgcn.wave.barrier") {
      builder_.emit({.opcode = Opcode::warp_barrier, .sources = {0, 0, 0, special::active_lanes}});
    } else if (name_ == "trap") {
      builder_.stop(Opcode::trap);
    } else if (name_ == "frexp") {
      return {apply("frexp.fraction", type_, arguments_), apply("frexp.exponent", type_, arguments_)};
    } else if (name_.ends_with(".with.overflow")) {
      return with_overflow();
    } else {
      return {type_.is_float() && !name_.ends_with("lane") ? float_function() : integer_function()};
    }
    return {};
  }

 private:
  Register apply(std::string_view name, Type type, const Builder::Operands& operands) {
    return builder_.compute(name, type, operands);
  }
  Register constant(uint64_t bits) { return builder_.constant(bits); }
  Type type_by_prefix() const {
    return {name_[0] == 's' ? Type::signed_int : Type::unsigned_int, type_.bits};
  }

  Register float_function() {
    if (const auto found = float_names.find(name_); found != float_names.end()) {
      return apply(found->second, type_, arguments_);
    }
    if (const auto found = approximation_names.find(name_); found != approximation_names.end()) {
      if (type_ != types::f32) return apply(found->second, type_, arguments_);
      return apply("flush", type_, {apply(found->second, type_, {apply("flush", type_, arguments_)})});
    }
    if (name_ == "copysign") return apply("copysign", type_, {arguments_[1], arguments_[0]});
    if (name_ == "ldexp") {
      const Register scaled =
          apply("ldexp", types::f64, {builder_.widen(arguments_[0], type_), arguments_[1]});
      return builder_.convert(scaled, types::f64, type_);
    }
    if (name_ == "fptosi.sat" || name_ == "fptoui.sat") {
      const Type::Kind kind = name_ == "fptosi.sat" ? Type::signed_int : Type::unsigned_int;
      return builder_.convert(arguments_[0], type_, {kind, call_.result_type.bits});
    }
    if (name_ != "amdgcn.trig.preop") builder_.reject();
    return builder_.compute(
        lanewise([](double x, uint32_t segment) { return segment_of_two_over_pi(x, segment); }), arguments_);
  }

  Register integer_function() {
    if (const auto found = unsigned_names.find(name_); found != unsigned_names.end()) {
      return compute_integer(builder_, found->second, type_, arguments_);
    }
    if (const auto found = signed_names.find(name_); found != signed_names.end()) {
      return compute_integer(builder_, found->second, {Type::signed_int, type_.bits}, arguments_);
    }
    if (name_ == "fshl" || name_ == "fshr") {
      const Register count = apply("and", u64, {arguments_[2], constant(type_.bits - 1)});
      return apply(name_ == "fshl" ? "shf.l" : "shf.r", type_, {arguments_[1], arguments_[0], count});
    }
    if (name_ == "scmp" || name_ == "ucmp") {
      return apply("sub", u64,
                   {compute_integer(builder_, "gt", type_by_prefix(), arguments_),
                    compute_integer(builder_, "lt", type_by_prefix(), arguments_)});
    }
    if (name_ == "amdgcn.perm") {
      return builder_.compute(
          lanewise([](uint32_t a, uint32_t b, uint32_t c) { return permute_bytes(a, b, c); }), arguments_);
    }
    return wavefront_function();
  }

  Register wavefront_function() {
    if (name_.starts_with("amdgcn.workitem.id.")) return special::thread + (name_.back() - 'x');
    if (name_.starts_with("amdgcn.workgroup.id.")) return special::block + (name_.back() - 'x');
    if (name_ == "amdgcn.wavefrontsize") return constant(builder_.lanes());
    if (name_ == "amdgcn.ballot") return builder_.ballot(arguments_[0], special::active_lanes);
    if (name_ == "amdgcn.mbcnt.lo" || name_ == "amdgcn.mbcnt.hi") {
      Register lower = apply("not", u64, {apply("shl", u64, {constant(~uint64_t{0}), special::lane})});
      if (name_.ends_with("hi")) lower = apply("shr", u64, {lower, constant(32)});
      return apply("add", u32,
                   {apply("popc", u32, {apply("and", u32, {arguments_[0], lower})}), arguments_[1]});
    }
    if (name_ == "amdgcn.ds.bpermute")
      return from_lane(arguments_[1], apply("shr", u32, {arguments_[0], constant(2)}));
    if (name_ == "amdgcn.readlane") return from_lane(arguments_[0], arguments_[1]);
    if (name_ == "amdgcn.readfirstlane") {
      return from_lane(arguments_[0],
                       apply("ctz", u64, {builder_.ballot(constant(1), special::active_lanes)}));
    }
    if (name_ == "amdgcn.implicitarg.ptr") return launch_sizes(24, 12, 0, false);
    if (name_ == "amdgcn.dispatch.ptr") return launch_sizes(24, 4, 12, true);
    builder_.reject();
  }

  Register from_lane(Register value, Register lane) {
    return builder_.shuffle(value, lane, special::active_lanes);
  }

  /// The start of the hidden arguments, or of the dispatch packet, which is where a kernel finds these.
  Register launch_sizes(int64_t bytes, int64_t block_offset, int64_t grid_offset, bool grid_counts_threads) {
    const Register address = constant(builder_.add_local("the launch's sizes", bytes, 8));
    const auto store = [&](Register value, uint8_t size, int64_t offset) {
      builder_.emit({.opcode = Opcode::store,
                     .sources = {address},
                     .value_bytes = size,
                     .values = {value},
                     .offset = offset});
    };
    for (int64_t offset = 0; offset < bytes; offset += 8) store(special::zero, 8, offset);
    for (Register axis = 0; axis < 3; ++axis) {
      const Register block = special::block_size + axis;
      const Register grid = special::grid_size + axis;
      store(block, 2, block_offset + 2 * axis);
      store(grid_counts_threads ? apply("mul.lo", u32, {grid, block}) : grid, 4, grid_offset + 4 * axis);
    }
    return address;
  }

  Builder::Operands with_overflow() {
    const Type type = type_by_prefix();
    const std::string name(name_.substr(1, 3));
    if (name != "mul") {
      const Register wrapped = apply(name, type, arguments_);
      return {wrapped, apply("ne", type, {wrapped, apply(name + ".sat", type, arguments_)})};
    }
    const Register low = apply("mul.lo", type, arguments_);
    const Register extension = apply("shr", type, {low, constant(type.bits)});
    return {low, apply("ne", type, {apply("mul.hi", type, arguments_), extension})};
  }

  const IntrinsicCall& call_;
  std::string_view name_;
  const Builder::Operands& arguments_;
  Type type_;
  Builder& builder_;
};

}  // namespace

Builder::Operands decode_intrinsic(const IntrinsicCall& call, Builder& builder) {
  return IntrinsicDecoder(call, builder).run();
}

Builder::Operands decode_mfma(std::string_view name, const std::array<Builder::Operands, 3>& matrices,
                              int operand_bits, Builder& builder) {
  // As in "amdgcn.mfma.f32.32x32x8f16" and "amdgcn.mfma.i32.16x16x32.i8".
  const bool is_integer = name.starts_with("amdgcn.mfma.i32.");
  if (!is_integer && !name.starts_with("amdgcn.mfma.f32.")) builder.reject();
  name.remove_prefix(std::string_view("amdgcn.mfma.f32.").size());
  std::array<int, 3> sizes{};
  for (int& size : sizes) {
    name.remove_prefix(std::from_chars(name.data(), name.data() + name.size(), size).ptr - name.data());
    if (name.starts_with(&size == &sizes.back() ? '.' : 'x')) name.remove_prefix(1);
  }
  const auto [m, n, k] = sizes;
  const auto element = mfma_elements.find(name);
  // Those that multiply several blocks at once have more in each lane.
  if (element == mfma_elements.end() || operand_bits * builder.lanes() != m * k * bits_of(element->second) ||
      std::ssize(matrices[2]) * builder.lanes() != m * n)
    builder.reject();

  Builder::Operands results(matrices[2].size());
  for (Register& result : results) result = builder.new_register();
  const MatrixElement sum = is_integer ? MatrixElement::s32 : MatrixElement::f32;
  builder.multiply({.shape = mfma_shape(m, n, k),
                    .d = {sum, results},
                    .a = {element->second, matrices[0]},
                    .b = {element->second, matrices[1]},
                    .c = {sum, matrices[2]}});
  return results;
}

Register compute_integer(Builder& builder, std::string_view name, Type type, Builder::Operands operands) {
  // These give the same result on operands that have been extended. Shifts read 32 bits of their count.
  static const std::set<std::string_view> extensible{"eq",  "ne",  "lt",  "le",  "gt",  "ge",  "min",
                                                     "max", "abs", "div", "rem", "shl", "shr", "popc"};
  const bool has_narrow_count = name.starts_with("sh") && type.bits < 32;
  if (!has_narrow_count && integer_operation(name, type) != nullptr)
    return builder.compute(name, type, operands);
  if (!extensible.contains(name)) builder.reject();
  for (Register& operand : operands) operand = builder.widen(operand, type);
  return builder.compute(name, {type.kind, 64}, operands);
}

}  // namespace heddle::emulator::amdgpu
