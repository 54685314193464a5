// Each direction is one product of all the inputs, and then a loop whose trips multiply only the state.

#include <cctype>

#include "importer/control.h"
#include "importer/operators.h"
#include "importer/sequence.h"
#include "support/containers.h"
#include "support/error.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/matmul.h"
#include "topi/movement.h"

namespace heddle::importer {
namespace {

using tir::Indices;
using Activation = topi::UnaryFunction;
using Names = std::vector<std::string>;

/// Reads the activations. Those that have parameters take them from the two lists in turn.
class ActivationReader {
 public:
  explicit ActivationReader(Call& call)
      : alphas_(call.find<Floats>("activation_alpha").value_or(Floats())),
        betas_(call.find<Floats>("activation_beta").value_or(Floats())) {}

  Activation read(const std::string& given) {
    std::string name = given;
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (name == "relu") return topi::relu;
    if (name == "sigmoid") return topi::sigmoid;
    if (name == "softplus") return topi::softplus;
    if (name == "softsign") return topi::softsign;
    if (name == "tanh") return [](const Expr& x) { return topi::tanh(x); };
    if (name == "elu") return [a = take(alphas_, 1)](const Expr& x) { return topi::elu(x, a); };
    if (name == "leakyrelu")
      return [a = take(alphas_, 0.01)](const Expr& x) { return topi::leaky_relu(x, a); };
    if (name == "thresholdedrelu")
      return [a = take(alphas_, 1)](const Expr& x) { return select(x > a, x, 0); };
    if (name == "affine")
      return [a = take(alphas_, 1), b = take(betas_, 0)](const Expr& x) { return x * a + b; };
    if (name == "hardsigmoid")
      return [a = take(alphas_, 0.2), b = take(betas_, 0.5)](const Expr& x) {
        return topi::hard_sigmoid(x, a, b);
      };
    if (name == "scaledtanh")
      return [a = take(alphas_, 1), b = take(betas_, 1)](const Expr& x) { return topi::tanh(x * b) * a; };
    fail("\"{}\" is not an activation that ONNX defines", given);
  }

 private:
  static double take(Floats& values, double absent) {
    if (values.empty()) return absent;
    const double first = values[0];
    values.erase(values.begin());
    return first;
  }

  Floats alphas_;
  Floats betas_;
};

/// What the three operators share. Everything is computed in the working type.
class Recurrence {
 public:
  Recurrence(Call& call, int64_t gates, const Names& usual_activations)
      : call_(call), x_(call.input(0)), is_batch_first_(call.opset() >= 14 && call.flag("layout")) {
    is_reversed_ = call.choice<std::vector<bool>>(
        "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    topi::require_float(x_);
    topi::require_rank(x_, 3);
    topi::require_rank(call.input(2), 3);
    steps_ = x_.shape()[is_batch_first_ ? 1 : 0];
    batch_ = x_.shape()[is_batch_first_ ? 0 : 1];
    const std::optional<int64_t> hidden = call.find<int64_t>("hidden_size");
    hidden_ = hidden ? Expr(*hidden) : call.input(2).shape()[2];
    checked(2, {directions(), hidden_ * gates, hidden_});
    checked(1, {directions(), hidden_ * gates, x_.shape()[2]});
    checked(3, {directions(), hidden_ * gates * 2});
    lengths_ = call.optional_input(4);
    if (lengths_) topi::require_integer(*lengths_);
    if (lengths_) topi::require_shape(*lengths_, {batch_});
    clip_ = call.find<double>("clip");
    if (clip_ && !(*clip_ > 0)) fail("attribute clip must be positive, not {}", *clip_);
    read_activations(usual_activations);
  }
  Recurrence(const Recurrence&) = delete;
  Recurrence& operator=(const Recurrence&) = delete;
  virtual ~Recurrence() = default;

  Results convert(size_t state_count) {
    std::vector<Tensors> results(1 + state_count);  // By output and direction.
    for (direction_ = 0; direction_ < directions(); ++direction_) {
      prepare();
      LoopForm loop{.trips = steps_, .row_count = call_.has_output(0) ? size_t{1} : 0};
      for (size_t k = 0; k < state_count; ++k) loop.initial.emplace_back(initial_state(5 + k));
      loop.body = [&](const Expr& iteration, const Operands& carried) {
        time_ = time_of(iteration);
        inputs_ = call_.emit("slice", slice_at(projection_, is_batch_first_ ? 1 : 0, time_));
        const Tensors states =
            step(map_to_vector(carried, [](const Operand& state) { return std::get<Tensor>(state); }));
        return Trip{{states.begin(), states.end()}, Tensors(loop.row_count, states[0])};
      };
      const LoopResults last = emit_loop(call_, loop);
      if (call_.has_output(0)) results[0].push_back(outputs_from(stacked(call_, last.rows[0], 0)));
      for (size_t k = 0; k < state_count; ++k)
        results[1 + k].push_back(final_state(std::get<Tensor>(last.carried[k])));
    }
    Results joined(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (call_.has_output(i))
        joined[i] = topi::concat(results[i], (i == 0 ? 1 : 0) + (is_batch_first_ ? 1 : 0));
    }
    return joined;
  }

 protected:
  /// Adds the nodes that all trips of a direction read.
  virtual void prepare() = 0;
  /// The next states, each [batch, hidden].
  virtual Tensors step(const Tensors& states) = 0;

  topi::OptionalTensor checked(size_t input, const Shape& shape) {
    topi::OptionalTensor given = call_.optional_input(input);
    if (given) topi::require_same_dtype({x_, *given});
    if (given) topi::require_shape(*given, topi::simplified(shape));
    return given;
  }
  int64_t directions() const { return std::ssize(is_reversed_); }

  /// Adds the state's own biases too, for the first `biased_gates`.
  void project(int64_t biased_gates) {
    const Tensor w = call_.input(1);
    const Shape shape = {w.shape()[1], w.shape()[2]};
    const Tensor weights = call_.emit("weights", compute("weights", shape, [&](const Indices& i) {
                                        return topi::widen(w(direction_, i[0], i[1]));
                                      }));
    topi::OptionalTensor bias;
    if (const auto b = call_.optional_input(3)) {
      bias = call_.emit("bias", tir::compute("bias", {shape[0]}, [&](const Indices& i) {
                          const Expr own = topi::widen((*b)(direction_, i[0] + shape[0]));
                          return topi::widen((*b)(direction_, i[0])) +
                                 select(i[0] < hidden_ * biased_gates, own, 0);
                        }));
    }
    projection_ = call_.emit("projection", topi::gemm(topi::widen(x_), weights, bias, {.transpose_b = true}));
  }

  Tensor recurrent_weights(int64_t first_gate, int64_t gates) {
    const Tensor r = call_.input(2);
    return call_.emit("weights", tir::compute("weights", {hidden_ * gates, hidden_}, [&](const Indices& i) {
                        return topi::widen(r(direction_, i[0] + hidden_ * first_gate, i[1]));
                      }));
  }

  Tensor product(const Tensor& state, const Tensor& weights) {
    return call_.emit("matmul", topi::gemm(state, weights, std::nullopt, {.transpose_b = true}));
  }

  /// What the input of this step adds to a gate, for element `i` of the state.
  Expr input_of(int64_t gate, const Indices& i) const { return part_of(inputs_, gate, i); }
  Expr part_of(const Tensor& gates, int64_t gate, const Indices& i) const {
    return gates(i[0], hidden_ * gate + i[1]);
  }
  /// The same part of one of the inputs that have a row for each direction, or 0 if that is left out.
  Expr parameter(size_t input, int64_t part, const Indices& i) const {
    if (!call_.has_input(input)) return tir::float_constant(projection_.dtype(), 0);
    return topi::widen(call_.input(input)(direction_, hidden_ * part + i[1]));
  }

  Expr activate(size_t which, const Expr& x) const {
    return activations_[direction_ * activations_.size() / directions() + which](x);
  }
  Expr gate(size_t activation, const Expr& x) const {
    return activate(activation, clip_ ? topi::clamp(x, -*clip_, *clip_) : x);
  }

  /// A sequence that has ended, or in reverse has not begun, keeps its state.
  Tensor next_state(const std::string& name, const Tensor& state,
                    const std::function<Expr(const Indices&)>& element) {
    return call_.emit(name, compute(name, state.shape(), [&](const Indices& i) {
                        return lengths_ ? select(time_ < length_of_sequence(i[0]), element(i), state(i))
                                        : element(i);
                      }));
  }

  Call& call() const { return call_; }
  const Expr& hidden() const { return hidden_; }

 private:
  void read_activations(const Names& usual) {
    Names names =
        call_.find<Names>("activations").value_or(directions() == 1 ? usual : concatenate(usual, usual));
    // The default that the specification gives for RNN is for two directions.
    if (names.size() == usual.size() * 2) names.resize(usual.size() * directions());
    if (names.size() != usual.size() * directions())
      fail("there are {} activations, and {} are needed", names.size(), usual.size() * directions());
    ActivationReader reader(call_);
    for (const std::string& name : names) activations_.push_back(reader.read(name));
  }

  Expr time_of(const Expr& iteration) const {
    return is_reversed_[direction_] ? steps_ - 1 - iteration : iteration;
  }

  Expr length_of_sequence(const Expr& member) const {
    return checked_index(cast(DType::i64, lengths_.value()(member)), steps_ + 1);
  }

  Shape state_shape(int64_t count) const {
    return topi::inserted({batch_, hidden_}, is_batch_first_ ? 1 : 0, count);
  }

  Tensor initial_state(size_t input) {
    const topi::OptionalTensor given = checked(input, state_shape(directions()));
    return tir::compute("initial", {batch_, hidden_}, [&](const Indices& i) {
      return topi::widen(given ? (*given)(topi::inserted(i, is_batch_first_ ? 1 : 0, direction_))
                               : tir::float_constant(x_.dtype(), 0));
    });
  }

  Expr result_at(const Expr& time, const Expr& member, const Expr& value) const {
    return cast(x_.dtype(), lengths_ ? select(time < length_of_sequence(member), value, 0) : value);
  }

  /// As in ONNX Runtime, a sequence of length 0 ends in zeros.
  Tensor final_state(const Tensor& state) const {
    return compute("state", state_shape(1), [&](const Indices& i) {
      const Expr& member = i[is_batch_first_ ? 0 : 1];
      return result_at(0, member, state(member, i[2]));
    });
  }

  Tensor outputs_from(const Tensor& rows) const {
    const Shape shape =
        is_batch_first_ ? Shape{batch_, steps_, 1, hidden_} : Shape{steps_, 1, batch_, hidden_};
    return compute("outputs", shape, [&](const Indices& i) {
      const Expr& time = i[is_batch_first_ ? 1 : 0];
      const Expr& member = i[is_batch_first_ ? 0 : 2];
      return result_at(time, member, rows(time_of(time), member, i[3]));
    });
  }

  Call& call_;
  Tensor x_;
  bool is_batch_first_;
  std::vector<bool> is_reversed_;  ///< By direction.
  Expr steps_;
  Expr batch_;
  Expr hidden_;
  topi::OptionalTensor lengths_;
  std::optional<double> clip_;
  std::vector<Activation> activations_;

  int64_t direction_ = 0;
  Tensor projection_;
  Expr time_;
  Tensor inputs_;  ///< This step's slice of the projection.
};

class Rnn : public Recurrence {
 public:
  explicit Rnn(Call& call) : Recurrence(call, 1, {"Tanh"}) {}

 private:
  void prepare() override {
    project(1);
    weights_ = recurrent_weights(0, 1);
  }

  Tensors step(const Tensors& states) override {
    const Tensor sums = product(states[0], weights_);
    return {
        next_state("hidden", states[0], [&](const Indices& i) { return gate(0, input_of(0, i) + sums(i)); })};
  }

  Tensor weights_;
};

/// The gates are update, reset and candidate.
class Gru : public Recurrence {
 public:
  explicit Gru(Call& call)
      : Recurrence(call, 3, {"Sigmoid", "Tanh"}), resets_last_(call.integer("linear_before_reset", 0) != 0) {}

 private:
  void prepare() override {
    project(resets_last_ ? 2 : 3);
    weights_ = recurrent_weights(0, resets_last_ ? 3 : 2);
    if (!resets_last_) candidate_weights_ = recurrent_weights(2, 1);
  }

  Tensors step(const Tensors& states) override {
    const Tensor& state = states[0];
    const Tensor sums = product(state, weights_);
    const auto opening = [&](int64_t k, const Indices& i) {
      return gate(0, input_of(k, i) + part_of(sums, k, i));
    };
    const Tensor recalled =
        resets_last_
            ? compute("reset", state.shape(),
                      [&](const Indices& i) {
                        return opening(1, i) * (part_of(sums, 2, i) + parameter(3, 5, i));
                      })
            : product(
                  call().emit("reset", compute("reset", state.shape(),
                                               [&](const Indices& i) { return opening(1, i) * state(i); })),
                  candidate_weights_);
    return {next_state("hidden", state, [&](const Indices& i) {
      const Expr update = opening(0, i);
      return (1 - update) * gate(1, input_of(2, i) + recalled(i)) + update * state(i);
    })};
  }

  bool resets_last_;
  Tensor weights_;
  Tensor candidate_weights_;
};

/// The gates are input, output, forget and candidate. The first three have peepholes.
class Lstm : public Recurrence {
 public:
  explicit Lstm(Call& call)
      : Recurrence(call, 4, {"Sigmoid", "Tanh", "Tanh"}), is_coupled_(call.flag("input_forget")) {
    checked(7, {directions(), hidden() * 3});
  }

 private:
  void prepare() override {
    project(4);
    weights_ = recurrent_weights(0, 4);
  }

  Tensors step(const Tensors& states) override {
    const Tensor sums = product(states[0], weights_);
    const auto sum = [&](int64_t k, const Indices& i) { return input_of(k, i) + part_of(sums, k, i); };
    const auto opening = [&](int64_t k, const Tensor& cell, const Indices& i) {
      return gate(0, call().has_input(7) ? sum(k, i) + parameter(7, k, i) * cell(i) : sum(k, i));
    };
    const Tensor cell = next_state("cell", states[1], [&](const Indices& i) {
      const Expr input = opening(0, states[1], i);
      const Expr kept = is_coupled_ ? 1 - input : opening(2, states[1], i);
      return kept * states[1](i) + input * gate(1, sum(3, i));
    });
    return {next_state("hidden", states[0],
                       [&](const Indices& i) { return opening(1, cell, i) * activate(2, cell(i)); }),
            cell};
  }

  bool is_coupled_;
  Tensor weights_;
};

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", [](Call& call) { return Gru(call).convert(1); }},
      {"LSTM", [](Call& call) { return Lstm(call).convert(2); }},
      {"RNN", [](Call& call) { return Rnn(call).convert(1); }},
  };
}

}  // namespace heddle::importer
