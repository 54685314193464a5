#include "relay/autodiff/reads.h"

#include "relay/graphs.h"
#include "support/property.h"
#include "tir/analyzer.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::relay {
namespace {

using namespace tir;

/// A sum of multiples of the axes, sometimes with a quotient or remainder in it or around it.
Expr random_index(const std::vector<Axis>& axes) {
  const auto maybe_divided = [](const Expr& index, int odds) {
    if (pick(0, odds) != 1) return index;
    const Expr dividend = index + pick(-2, 2);
    return pick(0, 1) == 0 ? floor_div(dividend, pick(2, 4)) : floor_mod(dividend, pick(2, 4));
  };
  Expr index = pick<int>({0, 0, 0, 1, -1, -2, 3, 7});
  for (int terms = pick<int>({1, 1, 2, 2, 3, 0}); terms > 0; --terms)
    index = index + maybe_divided(pick(axes).var, 5) * pick<int>({1, 1, 1, 2, 2, 3, 4, -1, -2});
  return maybe_divided(index, 7);
}

/// A read of a tensor "x" at random indices, in a loop nest that gives it a cotangent from two others.
class RandomRead : public GraphTest {
 public:
  RandomRead() {
    for (int count = pick(1, 3); count > 0; --count) axes_.push_back(make_axis("k", pick(1, 6)));
    Shape shape;
    Indices indices;
    Expr is_inside = boolean(true);
    for (int rank = pick(1, 2); rank > 0; --rank) {
      shape.emplace_back(pick(1, 9));
      indices.push_back(random_index(axes_));
      is_inside = is_inside && 0 <= indices.back() && indices.back() < shape.back();
    }
    const Tensor seeds = stages_.tensor(input("seeds", extents_of(axes_)));
    const Tensor factors = stages_.tensor(input("factors", {axes_[0].extent}));
    const Expr seed = seeds(vars_of(axes_));
    read_ = {Tensor("x", DType::f64, shape)(indices),
             {is_inside},
             pick(0, 1) == 0 ? seed : seed * factors(axes_[0].var)};
  }

  std::string text() const {
    return to_text(read_.leaf) + " over " + type_text(DType::f64, extents_of(axes_));
  }

  std::vector<double> by_inversion() {
    return evaluate(adjoint_of_reads(stages_, "adjoint", axes_, {read_}));
  }

  /// Each element searches all the iterations.
  std::vector<double> by_search() {
    return evaluate(
        reduce("search", read_.leaf->buffer.shape(), axes_, sum_of(DType::f64), [&](const Indices& i) {
          Expr is_read = boolean(true);
          for (size_t axis = 0; axis < i.size(); ++axis)
            is_read = is_read && eq(i[axis], read_.leaf->operands[axis]);
          return select(is_read, read_.value, 0);
        }));
  }

 private:
  void TestBody() override {}

  std::vector<double> evaluate(const Tensor& tensor) {
    graph.outputs = {{"y", stages_.store(tensor)}};
    verify(graph);
    return results();
  }

  Stages stages_{graph};
  std::vector<Axis> axes_;
  Adjoint read_;
};

TEST(Reads, TheAdjointOfAnyIndicesSumsTheIterationsThatReadEachElement) {
  check_property(300, [] {
    RandomRead read;
    RC_LOG() << read.text();
    const std::vector<double> expected = read.by_search();
    RC_ASSERT(
        testing::Matches(testing::Pointwise(testing::DoubleNear(1e-11), expected))(read.by_inversion()));
  });
}

}  // namespace
}  // namespace heddle::relay
