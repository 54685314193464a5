#include "case_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <random>

#include "elements.h"
#include "onnx_writer.h"

namespace heddle::tools {
namespace {

constexpr int opset = 29;

std::optional<DType> dtype_named(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(DType::f64); ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

class FormulaReader {
 public:
  FormulaReader(const std::string& formula, bool is_full_size)
      : rest_(formula), is_full_size_(is_full_size) {}

  CaseModel read() && {
    read_value();
    if (!rest_.empty()) fail("its end");
    for (const std::string& name : last_outputs_) writer_.add_output(name);
    model_.onnx = writer_.serialize(opset);
    return std::move(model_);
  }

 private:
  /// Returns the value's name in the model.
  std::string read_value() {
    if (next_is('[')) return read_constant(DType::i64);
    const std::string word = read_word();
    if (word == "_") return "";
    if (word == "const") return read_random(dtype_named(read_word()).value(), /*is_weight=*/true);
    if (const auto dtype = dtype_named(word)) {
      if (!accept('(')) return read_random(*dtype, /*is_weight=*/false);
      std::string name = read_constant(*dtype);
      expect(')');
      return name;
    }
    if (accept('=')) return names_[word] = read_value();
    return names_.contains(word) ? names_[word] : read_node(word);
  }

  std::string read_node(const std::string& op) {
    Attributes attributes;
    if (next_is('<')) read_list('<', '>', [&] { read_attribute(attributes); });
    std::vector<std::string> inputs;
    read_list('(', ')', [&] { inputs.push_back(read_value()); });
    last_outputs_.resize(accept('#') ? static_cast<size_t>(read_number()) : 1);
    std::ranges::generate(last_outputs_, [&] { return fresh_name("y"); });
    (subgraphs_.empty() ? writer_ : subgraphs_.back()).add_node(op, inputs, last_outputs_, attributes);
    return last_outputs_.front();
  }

  void read_attribute(Attributes& attributes) {
    auto& value = attributes[read_word()];
    expect('=');
    if (next_is('[')) {
      const std::vector<double> numbers = read_numbers('[', ']');
      value = std::vector<int64_t>(numbers.begin(), numbers.end());
    } else if (next_is('(')) {
      value = read_subgraph();
    } else if (accept('\'')) {
      value = std::string(take(rest_.find('\'')));
      expect('\'');
    } else if (std::isalpha(rest_.at(0)) != 0) {
      value = onnx_type(dtype_named(read_word()).value());
    } else if (rest_.find('.') < rest_.find_first_of(",>")) {
      value = static_cast<float>(read_number());
    } else {
      value = static_cast<int64_t>(read_number());
    }
  }

  Subgraph read_subgraph() {
    subgraphs_.emplace_back();
    read_list('(', ')', [&] {
      const std::string parameter = read_word();
      subgraphs_.back().add_parameter(names_[parameter] = fresh_name("p"));
    });
    read_list('{', '}', [&] {
      const std::string result = read_value();
      subgraphs_.back().add_output(result);
    });
    Subgraph subgraph = subgraphs_.back().as_subgraph();
    subgraphs_.pop_back();
    return subgraph;
  }

  std::string read_constant(DType dtype) {
    const bool is_list = next_is('[');
    const std::vector<double> numbers = is_list ? read_numbers('[', ']') : std::vector{read_number()};
    const Array array(dtype, is_list ? std::vector<int64_t>{std::ssize(numbers)} : std::vector<int64_t>{});
    for (int64_t i = 0; i < array.size(); ++i) set_element(array, i, numbers[i]);
    std::string name = fresh_name("c");
    writer_.add_initializer(name, array);
    return name;
  }

  std::string read_random(DType dtype, bool is_weight) {
    std::vector<int64_t> stored_shape;
    std::vector<int64_t> shape;
    read_list('[', ']', [&] {
      stored_shape.push_back(static_cast<int64_t>(read_number()));
      const int64_t full_size = accept('^') ? static_cast<int64_t>(read_number()) : stored_shape.back();
      shape.push_back(is_full_size_ ? full_size : stored_shape.back());
    });
    const double usual_lowest = dtype == DType::boolean ? 0 : -2;
    const std::vector<double> range = next_is('{') ? read_numbers('{', '}') : std::vector{usual_lowest, 2.0};
    const Array array(dtype, stored_shape);
    // The standard fixes what the generator gives, but not what a distribution makes of it.
    for (int64_t i = 0; i < array.size(); ++i)
      set_element(array, i,
                  range[0] + (range[1] - range[0]) * static_cast<double>(random_() >> 11) * 0x1p-53);

    model_.operands.push_back(fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ",")));
    std::string name = fresh_name(is_weight ? "w" : "x");
    if (is_weight) {
      writer_.add_initializer(name, array);
    } else {
      writer_.add_input(name, dtype, shape);
      model_.inputs[name] = array;
    }
    return name;
  }

  std::string fresh_name(const std::string& prefix) { return prefix + std::to_string(counts_[prefix]++); }

  template <class ReadItem>
  void read_list(char open, char close, ReadItem read_item) {
    expect(open);
    if (accept(close)) return;
    do {
      read_item();
    } while (accept(','));
    expect(close);
  }

  std::vector<double> read_numbers(char open, char close) {
    std::vector<double> numbers;
    read_list(open, close, [&] { numbers.push_back(read_number()); });
    return numbers;
  }

  double read_number() {
    skip_spaces();
    double number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) fail("a number");
    take(end - rest_.data());
    return number;
  }

  std::string read_word() {
    skip_spaces();
    const auto end = std::ranges::find_if(rest_, [](char c) { return std::isalnum(c) == 0 && c != '_'; });
    if (end == rest_.begin()) fail("a name");
    return std::string(take(end - rest_.begin()));
  }

  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_spaces() { take(rest_.find_first_not_of(' ')); }

  bool next_is(char c) {
    skip_spaces();
    return rest_.starts_with(c);
  }

  bool accept(char c) { return next_is(c) && !take(1).empty(); }

  void expect(char c) {
    if (!accept(c)) fail(std::string{'"', c, '"'});
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw Error(fmt::format("the formula has \"{}\" where it should have {}", rest_, expected));
  }

  std::string_view rest_;
  bool is_full_size_;
  std::mt19937_64 random_{0};
  OnnxWriter writer_;
  std::vector<OnnxWriter> subgraphs_;  ///< Those that are being read. Their tensors belong to the model.
  CaseModel model_;
  std::map<std::string, std::string> names_;
  std::map<std::string, int> counts_;
  std::vector<std::string> last_outputs_;
};

}  // namespace

CaseModel build_case_model(const std::string& formula, bool is_full_size) {
  return FormulaReader(formula, is_full_size).read();
}

}  // namespace heddle::tools
