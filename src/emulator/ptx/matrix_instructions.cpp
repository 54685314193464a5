#include "emulator/ptx/matrix_instructions.h"

#include <algorithm>
#include <map>

#include "emulator/matrices.h"

namespace heddle::emulator::ptx {
namespace {

using enum MatrixElement;

const std::map<std::string_view, MatrixElement> element_names{
    {"f16", f16}, {"bf16", bf16}, {"tf32", tf32}, {"f32", f32}, {"s8", s8}, {"u8", u8}, {"s32", s32}};

const std::map<std::string_view, std::array<int, 3>> shape_names{{"m8n8k16", {8, 8, 16}},
                                                                 {"m16n8k4", {16, 8, 4}},
                                                                 {"m16n8k8", {16, 8, 8}},
                                                                 {"m16n8k16", {16, 8, 16}},
                                                                 {"m16n8k32", {16, 8, 32}}};

bool are_compatible(MatrixElement a, MatrixElement b, MatrixElement sum) {
  if (bits_of(a) == 8) return bits_of(b) == 8 && sum == s32;
  return a == b && (sum == f32 ? a != f32 && a != s32 : sum == f16 && a == f16);
}

class MatrixDecoder {
 public:
  MatrixDecoder(const Statement& statement, Names& names, Builder& builder)
      : words_(words_of(statement.name)), operands_(statement.operands), names_(names), builder_(builder) {}

  bool run() {
    if (has("mma")) {
      multiply();
    } else if (has("ldmatrix")) {
      load_matrices();
    } else if (has("cp") && has("async")) {
      asynchronous();
    } else {
      return false;
    }
    require(words_.empty());
    return true;
  }

 private:
  void require(bool condition) const {
    if (!condition) builder_.reject();
  }

  bool has(std::string_view word) {
    const auto found = std::ranges::find(words_, word);
    if (found == words_.end()) return false;
    words_.erase(found);
    return true;
  }

  /// The meaning of the first word that the table has.
  template <class Value>
  Value take(const std::map<std::string_view, Value>& table) {
    const auto found =
        std::ranges::find_if(words_, [&](std::string_view word) { return table.contains(word); });
    require(found != words_.end());
    const Value value = table.at(*found);
    words_.erase(found);
    return value;
  }

  Register read(const Operand& source, Type type) {
    require(source.kind < Operand::Kind::address);
    return source.kind == Operand::Kind::name ? names_.value(source.name)
                                              : builder_.constant(literal_bits(source, type));
  }

  std::vector<Register> registers_of(size_t position, size_t count) {
    const Operand& list = operands_[position];
    require(list.kind == Operand::Kind::list && list.parts.size() == count);
    std::vector<Register> registers;
    for (const Operand& part : list.parts)
      registers.push_back(position == 0 ? names_.writable(part.name) : read(part, types::f32));
    return registers;
  }

  /// Of `bytes`, in words.
  Instruction access(Opcode opcode, const Operand& address, AddressSpace space, uint64_t bytes) {
    require(address.kind == Operand::Kind::address && address.parts.size() == 1);
    const Operand& place = address.parts[0];
    return {.opcode = opcode,
            .sources = {place.kind == Operand::Kind::name ? names_.value(place.name) : special::zero},
            .space = space,
            .value_bytes = 4,
            .value_count = static_cast<uint8_t>(bytes / 4),
            .offset = static_cast<int64_t>(place.bits)};
  }

  void multiply() {
    require(has("sync") && has("aligned") && operands_.size() == 4);
    const auto [m, n, k] = take(shape_names);
    require(words_.size() > 1 && words_[0] == "row" && has("row") && has("col"));
    const auto fragment = [&](size_t position, int elements) {
      const MatrixElement element = take(element_names);
      return Fragment{element, registers_of(position, elements * bits_of(element) / (32 * 32))};
    };
    MatrixProduct product{.d = fragment(0, m * n),
                          .a = fragment(1, m * k),
                          .b = fragment(2, k * n),
                          .c = fragment(3, m * n),
                          .saturates = has("satfinite")};
    product.shape = mma_shape(m, n, k, bits_of(product.a.element));
    require(are_compatible(product.a.element, product.b.element, product.c.element) &&
            product.c.element == product.d.element);
    builder_.multiply(std::move(product));
  }

  void load_matrices() {
    require(has("sync") && has("aligned") && has("m8n8") && has("b16") && operands_.size() == 2);
    const bool is_shared = has("shared") || has("shared::cta");
    Instruction load =
        access(Opcode::load, operands_[1], is_shared ? AddressSpace::shared : AddressSpace::generic, 16);
    load.movement = has("trans") ? Movement::transposed_matrices : Movement::matrices;
    load.amount = take<uint32_t>({{"x1", 1}, {"x2", 2}, {"x4", 4}});
    load.values.fill(special::discard);
    std::ranges::copy(registers_of(0, load.amount), load.values.begin());
    builder_.emit(load);
  }

  void asynchronous() {
    if (has("commit_group")) return builder_.emit({.opcode = Opcode::commit});
    if (has("wait_all")) {
      builder_.emit({.opcode = Opcode::commit});
      return builder_.emit({.opcode = Opcode::await});
    }
    if (!has("wait_group")) return copy();
    require(operands_.size() == 1 && operands_[0].kind == Operand::Kind::integer);
    builder_.emit({.opcode = Opcode::await, .amount = static_cast<uint32_t>(operands_[0].bits)});
  }

  void copy() {
    const size_t count = operands_.size() - (has("L2::cache_hint") ? 1 : 0);
    std::erase_if(words_, [](std::string_view word) { return word.starts_with("L2::"); });
    require((count == 3 || count == 4) && (has("shared") || has("shared::cta")) && has("global"));
    const uint64_t bytes = operands_[2].bits;
    require(has("cg") ? bytes == 16 : has("ca") && (bytes == 4 || bytes == 8 || bytes == 16));

    Instruction load = access(Opcode::load, operands_[1], AddressSpace::global, bytes);
    Instruction store = access(Opcode::store, operands_[0], AddressSpace::shared, bytes);
    if (count == 4) {
      load.movement = Movement::prefix;
      load.sources[1] = read(operands_[3], types::u32);
      // A predicate here says to ignore the source.
      if (names_.is_predicate(load.sources[1]))
        load.sources[1] =
            builder_.compute("selp", types::u32, {special::zero, builder_.constant(bytes), load.sources[1]});
    }
    for (int i = 0; i < load.value_count; ++i) store.values[i] = load.values[i] = builder_.new_register();
    store.movement = Movement::asynchronous;
    builder_.emit(load);
    builder_.emit(store);
  }

  std::vector<std::string_view> words_;
  const std::vector<Operand>& operands_;
  Names& names_;
  Builder& builder_;
};

}  // namespace

bool decode_matrix_instruction(const Statement& statement, Names& names, Builder& builder) {
  return MatrixDecoder(statement, names, builder).run();
}

}  // namespace heddle::emulator::ptx
