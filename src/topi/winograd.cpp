// A tile's data and a filter are evaluated as polynomials at 0, at pairs of opposite points and at infinity.
// Their products there determine the tile's results.

#include "topi/winograd.h"

#include <algorithm>
#include <cmath>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"

namespace heddle::topi {

using namespace tir;

namespace {

constexpr int64_t tap_count = 3;

/// The positive one of each pair. The usual 1 and 2 would give a few times the rounding error.
std::vector<double> points_for(int64_t side) {
  return side == 2 ? std::vector{1.0} : std::vector{0.625, 1.5};
}

int64_t patch_side(int64_t side) { return side + tap_count - 1; }

/// Multiplies by `x^2 - point^2` for each point but `kept`.
Tuple cancel_points(Tuple values, const std::vector<double>& points, double kept) {
  for (const double point : points) {
    if (point == kept) continue;
    for (size_t i = 0; i + 2 < values.size(); ++i) values[i] = values[i + 2] - values[i] * (point * point);
    values.resize(values.size() - 2);
  }
  return values;
}

/// From a line of a patch to one value for each point.
Tuple spread_line(const Tuple& line) {
  const std::vector<double> points = points_for(std::ssize(line) - tap_count + 1);
  const Tuple ends = cancel_points(line, points, 0);
  Tuple spread{ends[0]};
  for (const double point : points) {
    const Tuple rest = cancel_points(line, points, point);
    for (const double signed_point : {point, -point}) spread.push_back(rest[2] + rest[1] * signed_point);
  }
  return concatenate(spread, {ends[1]});
}

/// From one product for each point to a line of results.
Tuple gather_line(const Tuple& products) {
  const int64_t side = std::ssize(products) - tap_count + 1;
  const std::vector<double> points = points_for(side);
  Tuple line(side);
  line.front() = products.front();
  line.back() = products.back();
  for (int64_t power = 0; power < side; ++power) {
    for (size_t pair = 0; pair < points.size(); ++pair) {
      const Expr both =
          apply(power % 2 == 0 ? Op::add : Op::sub, {products[2 * pair + 1], products[2 * pair + 2]});
      const Expr term = both * std::pow(points[pair], power);
      line[power] = line[power].defined() ? line[power] + term : term;
    }
  }
  return line;
}

/// For each point, the share of each tap.
std::vector<std::vector<double>> filter_matrix(int64_t side) {
  const std::vector<double> points = points_for(side);
  const auto evaluate_at = [&](double x) {
    double scale = x == 0 ? 1 : 2 * x * x;
    for (const double point : points) scale *= point == std::abs(x) ? 1 : x * x - point * point;
    return std::vector{1 / scale, x / scale, x * x / scale};
  };
  std::vector<std::vector<double>> rows{evaluate_at(0)};
  for (const double point : points) rows.insert(rows.end(), {evaluate_at(point), evaluate_at(-point)});
  rows.push_back({0, 0, 1});
  return rows;
}

/// Applies `mix` to each line along `axis`. Once that axis is unrolled, no choice is left.
Tensor mix_lines(const std::string& name, const Tensor& x, size_t axis, int64_t length,
                 Tuple (*mix)(const Tuple&)) {
  Shape shape = x.shape();
  shape[axis] = length;
  return compute(name, shape, [&](const Indices& i) {
    Tuple line;
    for (Indices source = i; std::ssize(line) < x.shape()[axis].int_value(); line.push_back(x(source)))
      source[axis] = std::ssize(line);
    const Tuple mixed = mix(line);
    Expr chosen = mixed.back();
    for (int64_t place = length - 1; place-- > 0;)
      chosen = if_then_else(i[axis] <= place, mixed[place], chosen);
    return chosen;
  });
}

/// Tiles that overhang the data read zeros.
Tensor cut_into_patches(const Filtering& filtering, const Tensor& data, int64_t side) {
  const Shape grid = filtering.tile_grid(side);
  const Shape shape{patch_side(side), patch_side(side), simplify(element_count(grid)),
                    filtering.channel.extent};
  return compute("patch", shape, [&](const Indices& i) {
    const Indices tile = unflatten_index(i[2], grid);
    Substitution place = pair_up(vars_of(filtering.images), subrange(tile, 0, filtering.images.size()));
    place[filtering.channel.var] = i[3];
    Expr is_inside = boolean(true);
    for (size_t axis = 0; axis < 2; ++axis) {
      const auto& [position, extent] = filtering.positions[axis];
      place[position] = tile[filtering.images.size() + axis] * side + i[axis];
      place[filtering.taps[axis].var] = 0;
      is_inside = is_inside && place[position] < extent + (tap_count - 1);
    }
    return if_then_else(is_inside, data(substitute(filtering.data->operands, place)), 0);
  });
}

Expr is_finite(const Expr& value) { return apply(Op::abs, {value}) < highest(value->dtype); }

}  // namespace

Shape Filtering::tile_grid(int64_t side) const {
  return concatenate(extents_of(images), map_to_vector(positions, [&](const Axis& axis) {
                       return simplify(ceil_div(axis.extent, side));
                     }));
}

std::optional<Filtering> match_filtering(const Block& block) {
  const auto product = match_contraction(block);
  const std::vector<Axis> summed = axes_of(block, IterKind::reduction);
  if (!product || product->data->dtype != DType::f32 || product->weights->dtype != DType::f32 ||
      block.assignments[0].target->dtype != DType::f32 || summed.size() != 3)
    return std::nullopt;

  Filtering match{.block = &block, .data = product->data, .weights = product->weights};
  const Indices indices = Analyzer().simplify(match.data->operands);
  std::vector<Axis> channels = summed;
  for (const Axis& axis : axes_of(block, IterKind::spatial)) {
    // The data depends on nothing but the sum of the two.
    const auto tap = std::ranges::find_if(channels, [&](const Axis& one) {
      return one.extent.as_int() == tap_count && uses(match.data, one.var) &&
             Analyzer().simplify(substitute(indices, {{axis.var, axis.var + one.var}, {one.var, 0}})) ==
                 indices;
    });
    if (axis.var == product->column) {
      match.filter = axis;
    } else if (uses(match.weights, axis.var)) {
      return std::nullopt;
    } else if (tap == channels.end()) {
      match.images.push_back(axis);
    } else {
      match.positions.push_back(axis);
      match.taps.push_back(*tap);
      channels.erase(tap);
    }
  }
  if (channels.size() != 1) return std::nullopt;
  match.channel = channels[0];
  return match;
}

Array filter_coefficients(int64_t side) {
  const std::vector<std::vector<double>> rows = filter_matrix(side);
  Array coefficients(DType::f32, {patch_side(side), patch_side(side), tap_count, tap_count});
  auto next = coefficients.elements<float>().begin();
  for (const std::vector<double>& down : rows) {
    for (const std::vector<double>& across : rows) {
      for (int64_t tap = 0; tap < tap_count * tap_count; ++tap)
        *next++ = static_cast<float>(down[tap / tap_count] * across[tap % tap_count]);
    }
  }
  return coefficients;
}

Tensor transform_filters(const Filtering& filtering, const Tensor& weights, const Tensor& coefficients) {
  const Shape shape =
      concatenate(subrange(coefficients.shape(), 0, 2), {filtering.channel.extent, filtering.filter.extent});
  return reduce("filters", shape, filtering.taps, sum_of(DType::f32), [&](const Indices& i) {
    const Substitution place{{filtering.channel.var, i[2]}, {filtering.filter.var, i[3]}};
    return coefficients(concatenate({i[0], i[1]}, vars_of(filtering.taps))) *
           weights(substitute(filtering.weights->operands, place));
  });
}

Tensor filter_in_tiles(const Filtering& filtering, const Tensor& data, const Tensor& weights,
                       const Tensor& transformed) {
  const int64_t points = transformed.shape()[0].int_value();
  const int64_t side = points - tap_count + 1;
  const Tensor patches = cut_into_patches(filtering, data, side);
  const Tensor spread =
      mix_lines("spread", mix_lines("spread_down", patches, 0, points, spread_line), 1, points, spread_line);
  const Var& channel = filtering.channel.var;
  const Tensor products =
      reduce("products", {points, points, spread.shape()[2], filtering.filter.extent}, {filtering.channel},
             sum_of(DType::f32), [&](const Indices& i) {
               return spread(i[0], i[1], i[2], channel) * transformed(i[0], i[1], channel, i[3]);
             });
  const Tensor gathered =
      mix_lines("gathered", mix_lines("gathered_down", products, 0, side, gather_line), 1, side, gather_line);

  const Indices position = vars_of(filtering.positions);
  const Indices tile =
      concatenate(vars_of(filtering.images), {floor_div(position[0], side), floor_div(position[1], side)});
  const Expr fast = gathered(floor_mod(position[0], side), floor_mod(position[1], side),
                             flatten_indices(tile, filtering.tile_grid(side)), filtering.filter.var);
  const std::vector<Axis> axes = axes_of(*filtering.block, IterKind::spatial);
  const auto at = [&](const Indices& i, const Expr& value) {
    return substitute(value, pair_up(vars_of(axes), i));
  };
  const Expr term = data(filtering.data->operands) * weights(filtering.weights->operands);
  const Tensor direct =
      reduce("direct", extents_of(axes), concatenate(filtering.taps, {filtering.channel}), sum_of(DType::f32),
             [&](const Indices& i) { return at(i, if_then_else(!is_finite(fast), term, 0)); });
  return compute("winograd", extents_of(axes),
                 [&](const Indices& i) { return at(i, select(is_finite(fast), fast, direct(i))); });
}

std::optional<WinogradStages> find_winograd(const Func& func) {
  const std::vector<const Block*> blocks = blocks_in(func.body);
  const auto source = [&](const Block* reader, size_t load) -> const Block* {
    const std::vector<Buffer> read = reader != nullptr ? read_buffers(*reader) : std::vector<Buffer>();
    const auto writer = std::ranges::find_if(blocks, [&](const Block* block) {
      return load < read.size() && block->assignments[0].target->buffer == read[load];
    });
    return writer == blocks.end() ? nullptr : *writer;
  };
  for (const Block* result : blocks) {
    const Expr& value = result->assignments[0].value;
    if (value->op != Op::select || value->operands[1]->dtype != DType::f32 ||
        value->operands[0] != is_finite(value->operands[1]))
      continue;
    std::vector<const Block*> chain{result, source(result, 1)};
    while (chain.size() < 8) chain.push_back(source(chain.back(), 0));
    if (chain.back() == nullptr || !chain[1]->combiner || chain[2] != source(result, 0) ||
        !match_contraction(*chain[4]))
      continue;
    return WinogradStages{chain[7]->name, chain[6]->name, chain[5]->name, chain[4]->name,
                          chain[3]->name, chain[2]->name, chain[1]->name, chain[0]->name};
  }
  return std::nullopt;
}

std::vector<std::string> winograd_blocks(const Func& func) {
  const auto found = find_winograd(func);
  if (!found) return {};
  return {found->patch,         found->spread_down, found->spread, found->products,
          found->gathered_down, found->gathered,    found->direct, found->result};
}

}  // namespace heddle::topi
