#include "relay/sharding/step.h"

#include <tuple>

#include "support/containers.h"

namespace heddle::relay::sharding {
namespace {

/// One tensor of the operation, seen factor by factor.
class FactoredTensor {
 public:
  FactoredTensor(const Rule& rule, const TensorFactors& factors, const Sharding& sharding)
      : rule_(rule),
        factors_(factors),
        sharding_(sharding),
        projection_(project(rule, factors, map_to_vector(sharding.dims, &DimSharding::axes))),
        dim_of_(rule.factors.size()) {
    for (size_t dim = 0; dim < factors.size(); ++dim) {
      for (const size_t factor : factors[dim]) {
        dim_of_[factor] = dim;
        size_ *= static_cast<double>(rule.factors[factor].size);
      }
    }
  }

  bool has(size_t factor) const { return dim_of_[factor].has_value(); }
  const Axes& axes(size_t factor) const { return projection_.by_factor[factor]; }
  double size() const { return size_; }

  /// As much of `offer` as this tensor's own obstacles allow.
  Axes acceptable(size_t factor, const Axes& offer) const {
    const size_t dim = *dim_of_[factor];
    if (!sharding_.dims[dim].is_open || !projection_.overflow[dim].empty()) return {};
    Axes taken = concatenate(sharding_.replicated, sharding_.unreduced);
    for (const Axes& overflow : projection_.overflow) taken = concatenate(std::move(taken), overflow);
    for (size_t other = 0; other < dim_of_.size(); ++other) {
      if (other != factor) taken = concatenate(std::move(taken), axes(other));
    }
    const Axes free = prefix_avoiding(offer, taken);
    return factor == factors_[dim].back() ? free : split_at_divisor(free, rule_.factors[factor].size).first;
  }

  void extend(size_t factor, const Axes& longer) {
    if (is_strict_prefix(axes(factor), longer)) projection_.by_factor[factor] = longer;
  }

  std::vector<Axes> dims() const {
    std::vector<Axes> dims;
    for (size_t dim = 0; dim < factors_.size(); ++dim) {
      dims.push_back(join_factors(rule_, factors_[dim], projection_.by_factor));
      append(dims.back(), projection_.overflow[dim]);
    }
    return dims;
  }

 private:
  const Rule& rule_;
  const TensorFactors& factors_;
  const Sharding& sharding_;
  Projection projection_;
  std::vector<std::optional<size_t>> dim_of_;
  double size_ = 1;
};

/// The axes that a factor offers to every tensor that has it.
struct Candidate {
  size_t factor = 0;
  Axes axes;
  bool may_grow = true;

  /// Grows to agree with another tensor's axes, or shrinks for good to what they share.
  void meet(const Axes& other) {
    if (is_prefix(other, axes)) return;
    if (!is_prefix(axes, other)) {
      axes = common_prefix(axes, other);
      may_grow = false;
    }
    if (may_grow) axes = other;
  }
};

class Step {
 public:
  Step(const Rule& rule, const std::vector<const Sharding*>& shardings, Flow flow)
      : rule_(rule), flow_(flow) {
    for (size_t i = 0; i < shardings.size(); ++i)
      tensors_.emplace_back(rule, i < rule.operands.size() ? rule.operands[i] : rule.result, *shardings[i]);
  }

  std::vector<std::vector<Axes>> run() {
    const std::vector<Candidate> candidates = candidates_in_order();
    for (FactoredTensor& result : results()) {
      for (const Candidate& offer : candidates) {
        if (result.has(offer.factor))
          result.extend(offer.factor, result.acceptable(offer.factor, offer.axes));
      }
    }
    for (FactoredTensor& operand : operands()) {
      for (const Candidate& offer : candidates) {
        if (operand.has(offer.factor))
          operand.extend(offer.factor, capped(offer.factor, operand.acceptable(offer.factor, offer.axes)));
      }
    }
    return map_to_vector(tensors_, &FactoredTensor::dims);
  }

 private:
  std::span<FactoredTensor> operands() { return std::span(tensors_).first(rule_.operands.size()); }
  std::span<FactoredTensor> results() { return std::span(tensors_).subspan(rule_.operands.size()); }

  /// Nothing goes sideways through an elementwise operation that its result cannot take.
  Axes capped(size_t factor, const Axes& offer) {
    const Axes& limit = results()[0].axes(factor);
    return flow_.is_elementwise && is_strict_prefix(limit, offer) ? limit : offer;
  }

  Candidate candidate_for(size_t factor) {
    Candidate candidate{factor};
    for (const FactoredTensor& tensor : flow_.only_backward ? results() : operands())
      candidate.meet(tensor.axes(factor));
    candidate.may_grow &= !flow_.only_backward;
    for (const FactoredTensor& tensor : flow_.only_backward ? operands() : results())
      candidate.meet(tensor.axes(factor));
    return candidate;
  }

  /// In the order in which they claim an axis that several want.
  std::vector<Candidate> candidates_in_order() {
    std::vector<Candidate> candidates;
    for (size_t factor = 0; factor < rule_.factors.size(); ++factor) {
      if (flow_.only_pass_through && !rule_.factors[factor].passes_through) continue;
      if (Candidate candidate = candidate_for(factor); !candidate.axes.empty())
        candidates.push_back(std::move(candidate));
    }
    std::ranges::sort(candidates, {}, [&](const Candidate& candidate) {
      const auto source = std::ranges::max_element(tensors_, {}, [&](const FactoredTensor& tensor) {
        return is_prefix(candidate.axes, tensor.axes(candidate.factor)) ? tensor.size() : -1;
      });
      return std::tuple(-source->size(), flow_.is_elementwise ? -ways_of(candidate.axes) : 0,
                        source - tensors_.begin(), candidate.factor);
    });
    return candidates;
  }

  const Rule& rule_;
  Flow flow_;
  std::vector<FactoredTensor> tensors_;
};

}  // namespace

std::vector<std::vector<Axes>> propagate_step(const Rule& rule, const std::vector<const Sharding*>& tensors,
                                              Flow flow) {
  return Step(rule, tensors, flow).run();
}

}  // namespace heddle::relay::sharding
