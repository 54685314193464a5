#include "emulator/ptx/instructions.h"

#include <algorithm>

#include "emulator/addresses.h"
#include "emulator/lanewise.h"
#include "emulator/ptx/matrix_instructions.h"
#include "support/error.h"

namespace heddle::emulator::ptx {
namespace {

using Words = std::initializer_list<std::string_view>;
using types::predicate;
using types::s32;
using types::u32;
using types::u64;

/// Each part of the decoding takes the modifiers that it understands. One that is left over is an error.
class Decoder {
 public:
  Decoder(const Statement& statement, Names& names, Builder& builder)
      : operands_(statement.operands), names_(names), builder_(builder) {
    for (const std::string_view word : words_of(statement.name)) {
      const bool is_pair = word.ends_with("16x2");
      if (opcode_.empty()) {
        opcode_ = word;
      } else if (const auto type = type_named(word.substr(0, word.size() - (is_pair ? 2 : 0)))) {
        types_.push_back(*type);
        is_packed_ |= is_pair;
      } else if (!word.starts_with("L1::") && !word.starts_with("L2::")) {
        modifiers_.push_back(word);
      }
    }
  }

  void run() {
    dispatch();
    if (!modifiers_.empty()) builder_.reject();
  }

 private:
  void dispatch() {
    if (opcode_ == "mov") return move();
    if (opcode_ == "ld" || opcode_ == "ldu" || opcode_ == "st") return load_or_store();
    if (opcode_ == "atom" || opcode_ == "red") return atomic();
    if (opcode_ == "cvta" || opcode_ == "isspacep") return address_space();
    if (opcode_ == "cvt") return has("tf32") ? round_to_tf32() : convert();
    if (opcode_ == "setp" || opcode_ == "set") return compare();
    if (opcode_ == "testp") return classify();
    if (opcode_ == "shfl") return shuffle();
    if (opcode_ == "dp2a" || opcode_ == "dp4a") return dot_product();
    if (opcode_ == "vote") return vote();
    if (opcode_ == "redux") return reduce();
    if (opcode_ == "activemask") return write(0, builder_.ballot(constant(1), special::active_lanes));
    if (opcode_ == "bar" || opcode_ == "barrier") return barrier();
    if (opcode_ == "membar" || opcode_ == "fence") {
      if (!take({"gl", "gpu", "sys"}).empty()) builder_.emit({.opcode = Opcode::fence});
      return modifiers_.clear();
    }
    if (opcode_ == "prefetch" || opcode_ == "nanosleep") return modifiers_.clear();
    if (opcode_ == "addc" || opcode_ == "subc" || opcode_ == "madc" ||
        std::ranges::count(modifiers_, "cc") > 0) {
      return carry_arithmetic();
    }
    arithmetic();
  }

  std::string_view take(Words words) {
    const auto found = std::ranges::find_first_of(modifiers_, words);
    if (found == modifiers_.end()) return {};
    const std::string_view word = *found;
    modifiers_.erase(found);
    return word;
  }

  bool has(std::string_view word) { return !take({word}).empty(); }

  int take_rounding() {
    const std::string_view mode = take({"rn", "rz", "rm", "rp"});
    return mode == "rz"   ? FE_TOWARDZERO
           : mode == "rm" ? FE_DOWNWARD
           : mode == "rp" ? FE_UPWARD
                          : FE_TONEAREST;
  }

  Type type(size_t position = 0) const {
    if (position >= types_.size()) builder_.reject();
    return types_[position];
  }

  const Operand& operand(size_t position) const {
    if (position >= operands_.size()) builder_.reject();
    return operands_[position];
  }

  std::span<const Operand> parts_of(size_t position) const {
    const Operand& whole = operand(position);
    if (whole.kind != Operand::Kind::list) return {&whole, 1};
    if (whole.parts.empty()) builder_.reject();
    return whole.parts;
  }

  Register constant(uint64_t bits) { return builder_.constant(bits); }
  Register apply(std::string_view name, Type type, const Builder::Operands& operands) {
    return builder_.compute(name, type, operands);
  }

  Register read(const Operand& source, Type type) {
    if (source.kind >= Operand::Kind::address) builder_.reject();
    if (source.kind != Operand::Kind::name) return constant(literal_bits(source, type));
    const Register value = names_.value(source.name);
    if (source.is_negated) return apply("not", predicate, {value});
    return source.bits == 0 ? value : apply("add", u64, {value, constant(source.bits)});
  }
  Register read(size_t position, Type type) { return read(operand(position), type); }

  void write(const Operand& target, Register value) { builder_.assign(names_.writable(target.name), value); }
  void write(size_t position, Register value) { write(operand(position), value); }

  Register flushed(Register value, Type type, bool flushes) {
    return flushes && type == types::f32 ? apply("flush", type, {value}) : value;
  }

  /// Applies `function` to the sources, or to each of their halves.
  template <class Function>
  Builder::Operands each_element(const Builder::Operands& sources, Function function) {
    if (!is_packed_) return {function(sources)};
    Builder::Operands high;
    for (const Register source : sources) high.push_back(apply("shr", u32, {source, constant(16)}));
    return {function(sources), function(high)};
  }

  Register packed(const Builder::Operands& elements) {
    return elements.size() == 1 ? elements[0] : builder_.repack(elements, 16, 32)[0];
  }

  void move() {
    const std::span<const Operand> targets = parts_of(0);
    const std::span<const Operand> sources = parts_of(1);
    if (targets.size() > 1 && sources.size() > 1) builder_.reject();
    Builder::Operands pieces;
    for (const Operand& source : sources) pieces.push_back(read(source, type()));
    const int bits = type().bits;
    if (bits % targets.size() != 0 || bits % sources.size() != 0) builder_.reject();
    pieces = builder_.repack(pieces, bits / static_cast<int>(sources.size()),
                             bits / static_cast<int>(targets.size()));
    for (size_t i = 0; i < targets.size(); ++i) write(targets[i], pieces[i]);
  }

  void arithmetic() {
    std::string name(opcode_);
    const bool is_float = type().is_float();
    const std::string_view variant =
        is_float ? take({"NaN"}) : take({"lo", "hi", "wide", "l", "r", "shiftamt", "sat"});
    if (!variant.empty()) name += fmt::format(".{}", variant);
    Builder::Operands sources;
    for (size_t i = 1; i < operands_.size(); ++i) {
      sources.push_back(read(i, opcode_ == "selp" && i == 3 ? predicate : type()));
    }
    if (sources.empty() || ((opcode_ == "min" || opcode_ == "max") && sources.size() != 2)) builder_.reject();
    if (take({"wrap", "clamp"}) == "wrap") {
      for (Register& count : std::span(sources).last(opcode_ == "bmsk" ? sources.size() : 1)) {
        count = apply("and", u32, {count, constant(31)});
      }
    }
    if (opcode_ == "mul24" || opcode_ == "mad24") {
      if (variant != "lo") builder_.reject();
      name.erase(3, 2);
      for (size_t i = 0; i < 2; ++i) sources[i] = builder_.widen(read(i + 1, type()), {type().kind, 24});
    }

    take({"approx", "full"});
    const int rounding = take_rounding();
    const bool flushes = has("ftz");
    const bool saturates = has("sat");
    const bool rectifies = has("relu");
    write(0, packed(each_element(sources, [&](Builder::Operands values) {
            for (Register& value : values) value = flushed(value, type(), flushes);
            Register result = flushed(builder_.compute(name, type(), values, rounding), type(), flushes);
            if (rectifies) result = apply(is_float ? "max.NaN" : "max", type(), {result, special::zero});
            return saturates ? apply("saturate", type(), {result}) : result;
          })));
  }

  /// Adds the products of the first source's halves or bytes with bytes of the second.
  void dot_product() {
    const int terms = opcode_ == "dp2a" ? 2 : 4;
    const int first_byte = take({"lo", "hi"}) == "hi" ? 2 : 0;
    const auto field = [&](size_t source, int position, int bits) {
      const Type word = type(source - 1);
      return apply("bfe", word, {read(source, word), constant(position * bits), constant(bits)});
    };
    Register sum = read(3, u32);
    for (int term = 0; term < terms; ++term)
      sum = apply("mad.lo", u32, {field(1, term, 32 / terms), field(2, first_byte + term, 8), sum});
    write(0, sum);
  }

  void carry_arithmetic() {
    const std::string_view base = opcode_.substr(0, 3);
    const Type bits{Type::unsigned_int, type().bits};
    Register a = read(1, type());
    Register b = read(2, type());
    if (base == "mad") {
      a = apply(fmt::format("mul.{}", take({"lo", "hi"})), type(), {a, b});
      b = read(3, type());
    }
    const bool subtracts = base == "sub";
    const Register in =
        apply("and", u64, {opcode_ == base ? special::zero : names_.carry_flag(), constant(1)});
    if (has("cc"))
      builder_.assign(names_.carry_flag(), apply(subtracts ? "borrow" : "carry", bits, {a, b, in}));
    const char* name = subtracts ? "sub" : "add";
    write(0, apply(name, bits, {apply(name, bits, {a, b}), in}));
  }

  void convert() {
    const Type to = type(0);
    const Type from = type(1);
    const int rounding = take_rounding();
    const std::string_view integral = take({"rni", "rzi", "rmi", "rpi"});
    const bool flushes = has("ftz");
    const bool saturates = has("sat");
    const bool rectifies = has("relu");
    const auto convert_operand = [&](size_t position) {
      Register value = flushed(read(position, from), from, flushes);
      if (!integral.empty()) {
        value = apply(integral == "rni"   ? "rint"
                      : integral == "rzi" ? "trunc"
                      : integral == "rmi" ? "floor"
                                          : "ceil",
                      from, {value});
      }
      if (saturates && !from.is_float() && !to.is_float()) {
        return apply(from.kind == Type::signed_int ? "clamp.s64" : "clamp.u64", to,
                     {builder_.widen(value, from)});
      }
      value = flushed(builder_.convert(value, from, to, rounding), to, flushes);
      if (rectifies) value = apply("max.NaN", to, {value, special::zero});
      return saturates && to.is_float() ? apply("saturate", to, {value}) : value;
    };
    write(0, is_packed_ ? packed({convert_operand(2), convert_operand(1)}) : convert_operand(1));
  }

  /// To ten bits of fraction: adds what carries into them where it should, and drops the rest.
  void round_to_tf32() {
    const std::string_view mode = take({"rna", "rn", "rz"});
    if (mode.empty() || type() != types::f32) builder_.reject();
    const Register value = read(1, types::f32);
    Register half = constant(mode == "rna" ? 0x1000 : 0);
    if (mode == "rn")
      half = apply("add", u32, {constant(0xfff), apply("bfe", u32, {value, constant(13), constant(1)})});
    const Operation round = lanewise([](uint32_t bits, uint32_t addend) {
      const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
      return (is_nan ? 0x7fffffff : bits + addend) >> 13 << 13;
    });
    write(0, builder_.compute(round, {value, half}));
  }

  void compare() {
    const Type compared = type(opcode_ == "set" ? 1 : 0);
    std::string_view test = take({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu",
                                  "geu", "num", "nan", "lo", "ls", "hi", "hs"});
    test = test == "lo" ? "lt" : test == "ls" ? "le" : test == "hi" ? "gt" : test == "hs" ? "ge" : test;
    const bool flushes = has("ftz");
    const std::string_view combiner = take({"and", "or", "xor"});
    const std::span<const Operand> targets = parts_of(0);
    Builder::Operands results =
        each_element({read(1, compared), read(2, compared)}, [&](const Builder::Operands& values) {
          return apply(test, compared,
                       {flushed(values[0], compared, flushes), flushed(values[1], compared, flushes)});
        });
    if (results.size() < targets.size()) results.push_back(apply("not", predicate, {results[0]}));
    for (Register& result : results) {
      if (!combiner.empty()) result = apply(combiner, predicate, {result, read(3, predicate)});
      if (opcode_ == "set")
        result = builder_.convert(result, type().is_float() ? predicate : Type{Type::signed_int, 1}, type());
    }
    if (opcode_ == "set") return write(0, packed(results));
    if (results.size() != targets.size()) builder_.reject();
    for (size_t i = 0; i < targets.size(); ++i) write(targets[i], results[i]);
  }

  void classify() {
    // As masks of LLVM's classes. PTX counts zero as normal.
    constexpr std::array<std::pair<std::string_view, uint64_t>, 6> classes{{{"finite", 0x1f8},
                                                                            {"infinite", 0x204},
                                                                            {"number", 0x3fc},
                                                                            {"notanumber", 0x3},
                                                                            {"normal", 0x168},
                                                                            {"subnormal", 0x90}}};
    for (const auto& [name, mask] : classes) {
      if (has(name)) return write(0, apply("class", type(), {read(1, type()), constant(mask)}));
    }
    builder_.reject();
  }

  std::string_view take_space() {
    const std::string_view space =
        take({"global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func"});
    return space.substr(0, space.find(':'));
  }

  /// Only shared addresses differ from generic ones, because only they must fit in 32 bits.
  void address_space() {
    const bool is_to_space = has("to");
    const std::string_view space = take_space();
    const Register address = read(1, u64);
    if (opcode_ == "cvta") {
      if (space != "shared") return write(0, address);
      const Register offset = builder_.widen(address, u32);
      return write(
          0, is_to_space
                 ? offset
                 : apply("add", u64, {offset, constant(addresses::of_region(addresses::shared_region))}));
    }
    const Register region = apply("shr", u64, {address, constant(addresses::region_bits)});
    if (space == "global")
      return write(0, apply("ge", u64, {region, constant(addresses::first_global_region)}));
    if (space != "shared" && space != "local") builder_.reject();
    write(0,
          apply("eq", u64,
                {region, constant(space == "shared" ? addresses::shared_region : addresses::local_region)}));
  }

  Instruction memory_access(Opcode opcode, const Operand& address) {
    if (address.kind != Operand::Kind::address || address.parts.size() != 1 || type().bits < 8)
      builder_.reject();
    const Operand& place = address.parts[0];
    const std::string_view space = take_space();
    take({"cta", "cluster", "gpu", "sys"});
    const bool is_ordered = !take({"relaxed", "acquire", "release", "acq_rel"}).empty();
    return {.opcode = opcode,
            .sources = {place.kind == Operand::Kind::name ? names_.value(place.name) : special::zero},
            .space = space == "shared"   ? AddressSpace::shared
                     : space == "global" ? AddressSpace::global
                                         : AddressSpace::generic,
            .value_bytes = static_cast<uint8_t>(type().bits / (is_packed_ ? 4 : 8)),
            .is_atomic = is_ordered || opcode == Opcode::atomic,
            .offset = static_cast<int64_t>(place.bits)};
  }

  void load_or_store() {
    const bool is_store = opcode_ == "st";
    Instruction access = memory_access(is_store ? Opcode::store : Opcode::load, operand(is_store ? 0 : 1));
    while (!take({"v2", "v4", "weak", "volatile", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"}).empty()) {
    }
    const std::span<const Operand> values = parts_of(is_store ? 1 : 0);
    if (!std::has_single_bit(values.size()) || values.size() > 4 || values.size() * access.value_bytes > 16)
      builder_.reject();
    access.value_count = static_cast<uint8_t>(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      access.values[i] = is_store ? read(values[i], type()) : names_.writable(values[i].name);
    }
    builder_.emit(access);
    // The register may be wider than the type.
    if (is_store || type().kind != Type::signed_int || type().bits == 64) return;
    for (size_t i = 0; i < values.size(); ++i) write(values[i], builder_.widen(access.values[i], type()));
  }

  void atomic() {
    const size_t address = opcode_ == "atom" ? 1 : 0;
    Instruction access = memory_access(Opcode::atomic, operand(address));
    has("noftz");
    const std::string_view name =
        take({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec"});
    access.operation = type().is_float() ? float_operation(name, type()) : integer_operation(name, type());
    if (access.operation == nullptr || is_packed_) builder_.reject();
    access.sources[1] = read(address + 1, type());
    if (name == "cas") access.sources[2] = read(address + 2, type());
    access.values[0] = builder_.new_register();
    access.result = builder_.new_register();
    builder_.emit(access);
    if (opcode_ == "atom") write(0, access.result);
  }

  void shuffle() {
    const std::string_view mode = take({"up", "down", "bfly", "idx"});
    if (mode.empty()) builder_.reject();
    const Register members = has("sync") ? read(4, u32) : special::active_lanes;
    const Register amount = apply("and", u32, {read(2, u32), constant(31)});
    const Register control = read(3, u32);
    // The high bits of a lane, which the segment mask selects, are its own. The low ones come from `low`.
    const Register segment_mask = apply("bfe", u32, {control, constant(8), constant(5)});
    const auto in_segment = [&](Register low) {
      return apply("lop3", u32, {segment_mask, special::lane, low, constant(0xca)});
    };
    const Register limit = in_segment(apply("and", u32, {control, constant(31)}));
    const Register wanted = mode == "idx" ? in_segment(amount)
                                          : apply(mode == "up"     ? "sub"
                                                  : mode == "down" ? "add"
                                                                   : "xor",
                                                  s32, {special::lane, amount});
    const Register is_in_range = apply(mode == "up" ? "ge" : "le", s32, {wanted, limit});
    const Register source = apply("selp", u32, {wanted, special::lane, is_in_range});
    const std::span<const Operand> targets = parts_of(0);
    write(targets[0], builder_.shuffle(read(1, u32), source, members));
    if (targets.size() > 1) write(targets[1], is_in_range);
  }

  void vote() {
    const Register members = has("sync") ? read(2, u32) : special::active_lanes;
    const std::string_view mode = take({"ballot", "any", "all", "uni"});
    const Register votes = builder_.ballot(read(1, predicate), members);
    if (mode == "ballot") return write(0, votes);
    if (mode == "any") return write(0, apply("ne", u32, {votes, special::zero}));
    const Register all = apply("eq", u32, {votes, builder_.ballot(constant(1), members)});
    write(0, mode == "all" ? all : apply("or", predicate, {all, apply("eq", u32, {votes, special::zero})}));
  }

  void reduce() {
    has("sync");
    const std::string_view name = take({"add", "min", "max", "and", "or", "xor"});
    const Register members = read(2, u32);
    const Register value = read(1, type());
    const Register others =
        apply("and", u32,
              {builder_.ballot(constant(1), members), apply("not", u32, {names_.value("%lanemask_eq")})});
    Register total = value;
    for (uint64_t lane = 0; lane < 32; ++lane) {
      const Register combined =
          apply(name, type(), {total, builder_.shuffle(value, constant(lane), members)});
      total = apply("selp", u32, {combined, total, apply("shr", u32, {others, constant(lane)})});
    }
    write(0, total);
  }

  void barrier() {
    has("cta");
    has("aligned");
    has("sync");
    if (has("warp")) {
      return builder_.emit({.opcode = Opcode::warp_barrier, .sources = {0, 0, 0, read(0, u32)}});
    }
    // A count of threads, which makes a barrier for part of a block, would be one operand more.
    const bool reduces = has("red");
    if (operands_.size() != (reduces ? 3 : 1)) builder_.reject();
    if (!reduces) return builder_.emit({.opcode = Opcode::barrier});
    const std::string_view mode = take({"popc", "and", "or"});
    const Register holds = read(2, predicate);
    const Register count = builder_.new_register();
    builder_.emit({.opcode = Opcode::barrier,
                   .result = count,
                   .sources = {mode == "and" ? apply("not", predicate, {holds}) : holds}});
    write(0, mode == "popc" ? count : apply(mode == "and" ? "eq" : "ne", u32, {count, special::zero}));
  }

  std::string_view opcode_;
  std::vector<std::string_view> modifiers_;
  std::vector<Type> types_;
  bool is_packed_ = false;  ///< Two 16-bit values in each register.
  const std::vector<Operand>& operands_;
  Names& names_;
  Builder& builder_;
};

}  // namespace

void decode_instruction(const Statement& statement, Names& names, Builder& builder) {
  if (!decode_matrix_instruction(statement, names, builder)) Decoder(statement, names, builder).run();
}

}  // namespace heddle::emulator::ptx
