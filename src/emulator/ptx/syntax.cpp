#include "emulator/ptx/syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/error.h"

namespace heddle::emulator::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' || c == '.';
}

/// Words, which include their dots and double colons, quoted strings, and single marks.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { take(); }

  std::string_view peek() const { return token_; }
  int line() const { return line_; }

  std::string_view take() {
    skip_blanks();
    size_t length = 0;
    while (length < rest_.size()) {
      const bool is_qualifier = rest_.substr(length).starts_with("::");
      if (!is_qualifier && !is_word_character(rest_[length])) break;
      length += is_qualifier ? 2 : 1;
    }
    if (rest_.starts_with('"')) length = std::min(rest_.find('"', 1), rest_.size()) + 1;
    const std::string_view next = rest_.substr(0, std::max<size_t>(length, 1));
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next);
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    take();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(fmt::format("`{}`", token));
  }

  std::string_view take_word() {
    if (token_.empty() || !is_word_character(token_[0])) unexpected("a name or number");
    return take();
  }

  void skip_line() {
    for (const int line = line_; line_ == line && !token_.empty();) take();
  }

  void skip_past(std::string_view token) {
    while (!token_.empty() && token_ != token) take();
    expect(token);
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail("line {} of the PTX: expected {}, but found {}", line_, wanted,
         token_.empty() ? "the end" : fmt::format("`{}`", token_));
  }

 private:
  void skip_blanks() {
    while (!rest_.empty()) {
      size_t length = 1;
      if (rest_.starts_with("//")) {
        length = rest_.find('\n');
      } else if (rest_.starts_with("/*")) {
        length = std::min(rest_.find("*/", 2), rest_.size()) + 2;
      } else if (rest_[0] != '\0' && std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
        return;
      }
      const std::string_view blank = rest_.substr(0, length);
      line_ += static_cast<int>(std::ranges::count(blank, '\n'));
      rest_.remove_prefix(blank.size());
    }
  }

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
};

bool is_space_name(std::string_view word) {
  return word == ".reg" || word == ".param" || word == ".local" || word == ".shared" || word == ".const" ||
         word == ".global";
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) {}

  Module module() {
    Module result;
    while (!tokens_.peek().empty()) {
      const std::string_view word = tokens_.peek();
      if (word == ".version" || word == ".target" || word == ".address_size") {
        tokens_.take();
        do tokens_.take_word();
        while (tokens_.accept(","));
      } else if (word == ".file") {
        tokens_.skip_line();
      } else if (word == ".section") {
        tokens_.skip_past("}");
      } else if (word == ".pragma") {
        tokens_.skip_past(";");
      } else {
        definition(result);
      }
    }
    return result;
  }

 private:
  void definition(Module& module) {
    const bool is_external = tokens_.accept(".extern");
    if (!tokens_.accept(".visible") && !tokens_.accept(".weak")) tokens_.accept(".common");
    if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") return function(module);
    if (!is_space_name(tokens_.peek())) tokens_.unexpected("a kernel, function or variable");
    for (Declaration& variable : declarations()) {
      variable.is_external = is_external;
      const std::string_view name = variable.name;
      module.variables[name] = std::move(variable);
    }
  }

  void function(Module& module) {
    Function function{.is_kernel = tokens_.take() == ".entry"};
    function.results = parameters();
    const std::string_view name = tokens_.take_word();
    function.parameters = parameters();
    while (tokens_.peek().starts_with('.')) {
      const std::string_view directive = tokens_.take();
      if (directive == ".pragma") tokens_.skip_past(";");
      int64_t product = 1;
      while (!tokens_.peek().empty() && is_digit(tokens_.peek()[0])) {
        product = std::min(product * size(), function.max_threads);
        tokens_.accept(",");
      }
      if (directive == ".maxntid" || directive == ".reqntid") function.max_threads = product;
    }
    if (tokens_.accept(";")) return;
    if (tokens_.peek() != "{") tokens_.unexpected("`{`");
    int depth = 0;
    do {
      if (tokens_.peek() == ".loc") {
        tokens_.skip_line();
      } else if (tokens_.peek() == ".pragma") {
        tokens_.skip_past(";");
      } else {
        const Statement::Kind kind = function.body.emplace_back(statement()).kind;
        depth += (kind == Statement::Kind::open_scope) - (kind == Statement::Kind::close_scope);
      }
    } while (depth > 0);
    module.functions[name] = std::move(function);
  }

  std::vector<Declaration> parameters() {
    std::vector<Declaration> list;
    if (!tokens_.accept("(") || tokens_.accept(")")) return list;
    do list.push_back(declarator(attributes()));
    while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  std::vector<Declaration> declarations() {
    const Declaration common = attributes();
    std::vector<Declaration> list;
    do list.push_back(declarator(common));
    while (tokens_.accept(","));
    tokens_.expect(";");
    return list;
  }

  /// Inline assembly often leaves out the spaces, as in `.reg.b16`.
  Declaration attributes() {
    Declaration declaration;
    int64_t vector_length = 1;
    bool describes_pointee = false;
    while (tokens_.peek().starts_with('.')) {
      for (std::string_view words = tokens_.take(); !words.empty();) {
        const std::string_view word = words.substr(1, words.find('.', 1) - 1);
        words.remove_prefix(word.size() + 1);
        if (declaration.space.empty()) declaration.space = word;
        if (const auto type = type_named(word)) declaration.type = *type;
        if (word == "v2" || word == "v4") vector_length = word[1] - '0';
        if (word == "f16x2" || word == "bf16x2") declaration.type = types::u32;
        describes_pointee |= word == "ptr";
        if (word == "align") {
          const int64_t alignment = size();
          if (!describes_pointee) declaration.alignment = alignment;
        }
      }
    }
    if (declaration.type.bits == 0) tokens_.unexpected("a type that the emulator knows");
    declaration.bytes = (declaration.type.bits + 7) / 8 * vector_length;
    declaration.alignment = std::max(declaration.alignment, declaration.bytes);
    return declaration;
  }

  Declaration declarator(Declaration declaration) {
    declaration.name = tokens_.take_word();
    if (tokens_.accept("<")) {
      declaration.register_count = size();
      tokens_.expect(">");
    }
    const int64_t element_bytes = declaration.bytes;
    while (tokens_.accept("[")) {
      if (declaration.bytes > INT32_MAX) tokens_.unexpected("a smaller array");
      declaration.bytes *= tokens_.peek() == "]" ? 0 : size();
      tokens_.expect("]");
    }
    if (tokens_.accept("=")) flatten(operand(), declaration.initializer);
    declaration.bytes = std::max(declaration.bytes, element_bytes * std::ssize(declaration.initializer));
    return declaration;
  }

  static void flatten(const Operand& value, std::vector<Operand>& elements) {
    if (value.kind != Operand::Kind::list) return elements.push_back(value);
    for (const Operand& part : value.parts) flatten(part, elements);
  }

  Statement statement() {
    using enum Statement::Kind;
    if (tokens_.accept("{")) return {.kind = open_scope};
    if (tokens_.accept("}")) return {.kind = close_scope};
    if (tokens_.peek().starts_with('.')) return {.kind = declaration, .declarations = declarations()};
    Statement result{.line = tokens_.line()};
    const char* start = tokens_.peek().data();
    if (tokens_.accept("@")) result.guard = operand();
    result.name = tokens_.take_word();
    if (tokens_.accept(":")) {
      result.kind = tokens_.accept(".branchtargets") ? branch_targets : label;
      if (tokens_.accept(".callprototype")) tokens_.skip_past(";");
      if (result.kind == label) return result;
    }
    result.operands = operands_until(";");
    const char* end = tokens_.take().data();
    result.text = {start, end};
    return result;
  }

  std::vector<Operand> operands_until(std::string_view end) {
    std::vector<Operand> list;
    while (tokens_.peek() != end) {
      if (!list.empty()) tokens_.expect(",");
      list.push_back(operand());
      if (tokens_.accept("|")) list.back() = {.kind = Operand::Kind::list, .parts = {list.back(), operand()}};
    }
    return list;
  }

  Operand operand() {
    for (const std::string_view brackets : {"[]", "{}", "()"}) {
      if (!tokens_.accept(brackets.substr(0, 1))) continue;
      if (++nesting_ > 16) tokens_.unexpected("fewer brackets");
      Operand group{.kind = brackets == "[]" ? Operand::Kind::address : Operand::Kind::list,
                    .parts = operands_until(brackets.substr(1))};
      --nesting_;
      tokens_.take();
      return group;
    }
    Operand result = term();
    if (result.name == "generic" && tokens_.accept("(")) {
      result = term();
      tokens_.expect(")");
    }
    while (tokens_.accept("+") || tokens_.peek() == "-") result.bits += term().bits;
    return result;
  }

  Operand term() {
    const bool is_negated = tokens_.accept("!");
    const bool is_negative = tokens_.accept("-");
    if (tokens_.peek().empty() || !is_digit(tokens_.peek()[0])) {
      return {.name = tokens_.take_word(), .is_negated = is_negated};
    }
    Operand literal = number();
    if (is_negative && literal.kind == Operand::Kind::integer) literal.bits = 0 - literal.bits;
    if (is_negative && literal.kind == Operand::Kind::f32) literal.bits ^= lane_bit(31);
    if (is_negative && literal.kind == Operand::Kind::f64) literal.bits ^= lane_bit(63);
    return literal;
  }

  Operand number() {
    std::string_view digits = tokens_.peek();
    if (digits.ends_with('U')) digits.remove_suffix(1);
    const char* begin = digits.data();
    const char* end = begin + digits.size();
    Operand literal{.kind = Operand::Kind::integer};
    std::from_chars_result parsed{};
    if (digits.find('.') != std::string_view::npos) {
      double value = 0;
      parsed = std::from_chars(begin, end, value);
      literal = {.kind = Operand::Kind::f64, .bits = std::bit_cast<uint64_t>(value)};
    } else if (digits.size() > 1 && digits[0] == '0' && !is_digit(digits[1])) {
      const int prefix = std::tolower(digits[1]);
      if (prefix == 'f' || prefix == 'd')
        literal.kind = prefix == 'f' ? Operand::Kind::f32 : Operand::Kind::f64;
      parsed = std::from_chars(begin + 2, end, literal.bits, prefix == 'b' ? 2 : 16);
    } else {
      parsed = std::from_chars(begin, end, literal.bits, digits.starts_with('0') ? 8 : 10);
    }
    if (parsed.ec != std::errc() || parsed.ptr != end) tokens_.unexpected("a number");
    tokens_.take();
    return literal;
  }

  int64_t size() {
    const uint64_t value = number().bits;
    if (value > INT32_MAX) tokens_.unexpected("a smaller number before this");
    return static_cast<int64_t>(value);
  }

  Tokens tokens_;
  int nesting_ = 0;
};

}  // namespace

std::vector<std::string_view> words_of(std::string_view name) {
  std::vector<std::string_view> words;
  while (!name.empty()) {
    words.push_back(name.substr(0, name.find('.')));
    name.remove_prefix(std::min(words.back().size() + 1, name.size()));
  }
  return words;
}

std::optional<Type> type_named(std::string_view name) {
  if (name == "pred") return types::predicate;
  if (name == "bf16") return types::bf16;
  if (name.empty()) return std::nullopt;
  const std::string_view width = name.substr(1);
  const int bits = width == "8" ? 8 : width == "16" ? 16 : width == "32" ? 32 : width == "64" ? 64 : 0;
  if (bits == 0) return std::nullopt;
  if (name[0] == 'b' || name[0] == 'u') return Type{Type::unsigned_int, bits};
  if (name[0] == 's') return Type{Type::signed_int, bits};
  if (name[0] == 'f' && bits > 8) return Type{Type::ieee_float, bits};
  return std::nullopt;
}

uint64_t literal_bits(const Operand& literal, Type type) {
  if (type == types::predicate) return literal.bits != 0;
  if (type == types::f32 && literal.kind == Operand::Kind::f64) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(literal.bits)));
  }
  if (type == types::f64 && literal.kind == Operand::Kind::f32) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(literal.bits))});
  }
  return literal.bits;
}

Module parse(std::string_view text) { return Parser(text).module(); }

}  // namespace heddle::emulator::ptx
