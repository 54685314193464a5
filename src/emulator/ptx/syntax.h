#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/operations.h"

/// PTX as it is written. Names are views of the text.
namespace heddle::emulator::ptx {

struct Operand {
  enum class Kind : uint8_t {
    name,     ///< A register, variable, label or function, plus `bits`.
    integer,  ///< These three are literals, held in `bits`.
    f32,
    f64,
    address,  ///< `[parts[0]]`.
    list,     ///< `{a, b}`, `(a, b)` or `a|b`.
  };
  Kind kind = Kind::name;
  std::string_view name;
  bool is_negated = false;
  uint64_t bits = 0;
  std::vector<Operand> parts;
};

struct Declaration {
  std::string_view space;  ///< Without its dot: "reg", "shared", "param" and so on.
  std::string_view name;
  Type type;
  int64_t alignment = 1;
  int64_t bytes = 0;
  int64_t register_count = 0;  ///< `%r<5>` declares `%r0` to `%r4`.
  bool is_external = false;
  std::vector<Operand> initializer;
};

struct Statement {
  enum class Kind : uint8_t { instruction, label, declaration, branch_targets, open_scope, close_scope };
  Kind kind = Kind::instruction;
  int line = 0;
  std::string_view text;
  std::string_view name;  ///< A label, or an opcode with its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Declaration> declarations;
};

struct Function {
  bool is_kernel = false;
  int64_t max_threads = 1024;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  std::vector<Statement> body;
};

struct Module {
  std::map<std::string_view, Function> functions;  ///< Those that have a body.
  std::map<std::string_view, Declaration> variables;
};

/// An opcode and its modifiers, without the dots between them.
std::vector<std::string_view> words_of(std::string_view name);

/// "f32", "b64", "pred" and so on. Untyped bits count as unsigned.
std::optional<Type> type_named(std::string_view name);

/// A literal as a value of `type`.
uint64_t literal_bits(const Operand& literal, Type type);

Module parse(std::string_view text);

}  // namespace heddle::emulator::ptx
