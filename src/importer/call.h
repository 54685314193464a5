#pragma once

#include <functional>
#include <set>

#include "importer/file.h"
#include "importer/operand.h"
#include "relay/graph.h"
#include "topi/emitter.h"

namespace heddle::importer {

using topi::Ints;
using Floats = std::vector<double>;

class Translator;

/// One tensor for each output that an operator can have. Only those that the node names are computed.
struct Results : std::vector<Tensor> {
  using vector::vector;
  Results(Tensor only) : vector{std::move(only)} {}
  Results(std::vector<Tensor> all) : vector(std::move(all)) {}
};

/// One node of the file, as its operator's conversion sees it. An input or attribute that the conversion
/// never asks for is an error, so nothing is ignored by accident.
class Call : public topi::Emitter {
 public:
  Call(Translator& translator, const FileNode& node);

  const FileNode& node() const { return node_; }
  int opset() const { return node_.opset; }
  size_t input_count() const { return node_.inputs.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t i) const { return i < output_count() && !node_.outputs[i].empty(); }

  bool has_input(size_t i) const { return i < node_.inputs.size() && !node_.inputs[i].empty(); }
  Tensor input(size_t i);
  std::optional<Tensor> optional_input(size_t i);
  /// All of them; at least one.
  std::vector<Tensor> inputs();
  /// An input that may also be a sequence or an optional.
  Operand operand(size_t i);

  /// The contents of an input that the operator's row lists as needed at compile time.
  std::vector<Expr> elements(size_t i);
  Expr scalar(size_t i);
  Ints ints(size_t i);
  Floats floats(size_t i);
  /// The elements of a small tensor, if they follow from constants and extents alone.
  std::optional<std::vector<Expr>> known_elements(const Tensor& tensor);

  /// The integers in such an input, as i64 that may be symbolic. Those that depend on data are measured in
  /// each run. `extents` need an upper bound, which the operator may supply; `positions` need none.
  Shape extents(size_t i);
  Shape extents(size_t i, const Expr& most);
  Shape positions(size_t i);
  /// The extent of a result's axis, from an i64 formula that may read data or pass through floats.
  Expr extent_of_axis(int axis, const Expr& formula);

  /// `T` is one of the types of FileAttribute.
  template <class T>
  std::optional<T> find(const std::string& name) {
    const FileAttribute* value = attribute(name);
    if (value == nullptr) return std::nullopt;
    if (!std::holds_alternative<T>(*value)) refuse_type(name);
    return std::get<T>(*value);
  }
  template <class T>
  T required(const std::string& name) {
    if (std::optional<T> value = find<T>(name)) return *std::move(value);
    refuse_absence(name);
  }
  int64_t integer(const std::string& name, int64_t absent) { return find<int64_t>(name).value_or(absent); }
  double real(const std::string& name, double absent) { return find<double>(name).value_or(absent); }
  bool flag(const std::string& name, bool absent = false);
  /// What a text attribute stands for. The first option is the default.
  template <class T>
  T choice(const std::string& name, std::initializer_list<std::pair<std::string_view, T>> options) {
    std::vector<std::string_view> words;
    for (const auto& option : options) words.push_back(option.first);
    return std::data(options)[choose(name, words)].second;
  }
  /// For an attribute that has no effect on what Heddle supports.
  void ignore(const std::string& name) { attribute(name); }
  /// A list that is an attribute before `opset_of_input`, and input `i` from then on.
  std::optional<Ints> attribute_or_input(const std::string& name, size_t i, int opset_of_input);

  Tensor emit(const std::string& op, const Tensor& tensor) override;
  std::vector<Tensor> emit(const tir::Func& procedure, const std::vector<Tensor>& inputs) override;
  Expr measure(const Tensor& count, const Expr& most) override;
  /// Always a new symbol, for one i64. The run fails if that is outside the range.
  tir::Var measure_within(const Tensor& size, tir::Interval range);
  void require(const Expr& condition, const std::string& message) override;
  Tensor constant(Array contents);
  /// `combine` of any number of parts, which it must be able to take in runs, as a sum or concatenation can.
  /// Very many become a tree of nodes.
  Tensor combine(const Tensors& parts, const std::function<Tensor(const Tensors&)>& combine);
  /// Sets an attribute of the nodes that compute the results.
  void annotate(const std::string& name, relay::Attribute value) { annotations_[name] = std::move(value); }

  /// For operators that build regions.
  Translator& translator() { return translator_; }
  relay::Origin origin() const;
  /// The value that a tensor stands for, which is emitted if it has a definition.
  relay::ValueId value_of(const Tensor& tensor);

  /// Gives the outputs that are not tensors their meanings, and leaves the others to `finish`.
  Results results(const Operands& operands);
  /// Makes a node for each result that has a name.
  void finish(const Results& results);

 private:
  const FileAttribute* attribute(const std::string& name);
  size_t choose(const std::string& name, const std::vector<std::string_view>& words);
  [[noreturn]] static void refuse_type(const std::string& name);
  [[noreturn]] static void refuse_absence(const std::string& name);
  void require_all_understood() const;

  relay::ValueId add_value(relay::Node node, const Tensor& tensor);

  Translator& translator_;
  const FileNode& node_;
  Operands operands_;  ///< By input.
  std::vector<bool> is_read_;
  relay::ValueId first_new_value_;
  std::set<std::string> understood_;
  std::map<std::string, relay::Attribute> annotations_;
};

}  // namespace heddle::importer
