#include "relay/autodiff/inversion.h"

#include <utility>

#include "support/containers.h"
#include "support/math.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "topi/tensor.h"

namespace heddle::relay {

using namespace tir;

namespace {

struct Digit {
  Axis axis;
  Expr value;  ///< In terms of the element.
  bool is_phase = false;
};

/// `index == coordinate`, for one axis of the tensor or for several that a reshape has split.
struct Equation {
  Expr index;
  Expr coordinate;
  Expr extent;
  std::vector<Digit> digits;
  bool is_solved = false;
  bool is_guarded = false;  ///< Whether it holds only where the bounds and matches do.
};

struct Step {
  Axis axis;
  Expr size;
};

/// `offset + sum(axis * size)`, with the smallest step first.
struct Affine {
  std::vector<Step> steps;
  Expr offset;
};

bool is_division(const Expr& expr) { return expr->op == Op::floor_div || expr->op == Op::floor_mod; }
bool proves(const Expr& condition) { return Analyzer().can_prove(condition); }

bool has_division(const Expr& index) {
  bool found = false;
  visit(index, [&](const Expr& part) { found |= is_division(part); });
  return found;
}

/// The position that `indices` are the digits of.
std::optional<Expr> position_behind(const Indices& indices, const Shape& shape, const Analyzer& known) {
  const Expr& last = indices.back();
  if (last->op == Op::floor_mod && unflatten_index(last->operands[0], shape) == indices)
    return last->operands[0];
  const Expr position = known.simplify(flatten_indices(indices, shape));
  return has_division(indices[0]) && has_division(last) && !has_division(position) ? std::optional(position)
                                                                                   : std::nullopt;
}

std::vector<Equation> equations_of(const Expr& load, const std::vector<Axis>& element,
                                   const Analyzer& known) {
  std::vector<Equation> equations;
  for (size_t first = 0, end = 0; first < element.size(); first = end) {
    equations.push_back({load->operands[first], element[first].var, element[first].extent});
    end = first + 1;
    Indices indices;
    std::vector<Axis> run;
    for (size_t last = first; last < element.size() && !topi::is_one(element[first].extent); ++last) {
      if (topi::is_one(element[last].extent)) continue;
      indices.push_back(load->operands[last]);
      run.push_back(element[last]);
      const Shape shape = extents_of(run);
      const auto position = last > first ? position_behind(indices, shape, known) : std::nullopt;
      if (!position) continue;
      equations.back() = {*position, flatten_indices(vars_of(run), shape), simplify(element_count(shape))};
      end = last + 1;
      break;
    }
  }
  return equations;
}

/// Whether each step passes all that the smaller ones reach, so that no position has two sets of digits.
bool are_digits(const std::vector<Step>& steps) {
  for (size_t i = 1; i < steps.size(); ++i) {
    if (!proves(steps[i - 1].size * steps[i - 1].axis.extent <= steps[i].size)) return false;
  }
  return true;
}

class Solver {
 public:
  Solver(const std::vector<Axis>& axes, const Expr& load) : open_(axes), known_(axes) {
    result_.element = make_axes("i", load->buffer.shape());
    result_.old_axes = pair_up(vars_of(axes), vars_of(axes));
    result_.is_reached = boolean(true);
    equations_ = equations_of(load, result_.element, known_);
    for (Equation& equation : equations_) equation.index = known_.simplify(equation.index);
    for (const Axis& axis : axes) {
      if (topi::is_one(axis.extent)) replace(axis, 0);
    }
  }

  std::optional<Inversion> solve() {
    while (split_a_divided_axis()) {
    }
    // An index that is not affine may come to depend only on digits, once the others are solved.
    for (int round = 0; round < 2; ++round) {
      for (Equation& equation : equations_) equation.is_solved = equation.is_solved || solve(equation);
    }
    if (!std::ranges::all_of(equations_, &Equation::is_solved)) return std::nullopt;

    // Phases go first, where a contraction takes them as its batch.
    for (const bool wants_phases : {true, false}) {
      for (const Equation& equation : equations_) {
        for (const Digit& digit : equation.digits) {
          if (digit.is_phase != wants_phases) continue;
          result_.phases += digit.is_phase ? 1 : 0;
          result_.digits.push_back(digit.axis);
          result_.digits_of_element.push_back(digit.value);
        }
      }
    }
    for (const Equation& equation : equations_) {
      if (equation.is_guarded) continue;
      result_.is_inside =
          concatenate(result_.is_inside, {Expr(0) <= equation.index, equation.index < equation.extent});
    }
    result_.repeats = open_;
    return result_;
  }

 private:
  Axis new_axis(const std::string& name, const Expr& extent) {
    Axis axis = make_axis(name, simplify(extent));
    known_.bind(axis.var, axis.extent);
    return axis;
  }

  Var new_repeat(const std::string& name, const Expr& extent) {
    if (topi::is_one(simplify(extent))) return 0;
    return open_.emplace_back(new_axis(name, extent)).var;
  }

  Var new_digit(Equation& equation, const Expr& extent, const Expr& value, bool is_phase = false) {
    return equation.digits.emplace_back(Digit{new_axis("q", extent), value, is_phase}).axis.var;
  }

  /// Gives up an open axis, which is `value` from now on.
  void replace(const Axis axis,
               const Expr& value) {  // NOLINT(performance-unnecessary-value-param): it is erased.
    std::erase_if(open_, [&](const Axis& other) { return other.var == axis.var; });
    result_.bounds = concatenate(result_.bounds, {Expr(0) <= value, value < axis.extent});
    const auto update = [&](Expr& expr) { expr = known_.simplify(substitute(expr, {{axis.var, value}})); };
    for (auto& [old_axis, expr] : result_.old_axes) update(expr);
    for (Equation& equation : equations_) update(equation.index);
    std::ranges::for_each(result_.bounds, update);
    std::ranges::for_each(result_.matches, update);
  }

  bool names_an_axis(const Expr& expr) const {
    bool found = expr->reads_data;
    visit(expr, [&](const Expr& part) {
      found |= part->op == Op::load || (part->op == Op::variable && part->range == Interval{});
    });
    return found;
  }

  /// Turns `(axis + constant) // base` and `(axis + constant) % base` into two axes.
  bool split_a_divided_axis() {
    std::vector<Expr> divisions;
    for (const Equation& equation : equations_) {
      visit(equation.index, [&](const Expr& part) {
        if (is_division(part) && is_index(part) && !names_an_axis(part->operands[1]))
          divisions.push_back(part);
      });
    }
    for (const Expr& division : divisions) {
      const Linear dividend(division->operands[0]);
      const Expr& base = division->operands[1];
      const Expr* atom = dividend.single_atom();
      const auto axis = atom != nullptr ? std::ranges::find(open_, *atom, &Axis::var) : open_.end();
      if (axis == open_.end() || !proves(base > 0)) continue;
      const Axis whole = *axis;  // NOLINT(performance-unnecessary-copy-initialization): open_ changes.
      const Expr lead = simplify(floor_mod(dividend.constant, base));
      const Expr end = whole.extent + lead;
      const Var high = new_repeat(
          "high", proves(eq(floor_mod(end, base), 0)) ? floor_div(end, base) : ceil_div(end, base));
      replace(whole, high * base + new_repeat("low", base) - lead);
      return true;
    }
    return false;
  }

  std::optional<Affine> as_affine(const Expr& index) const {
    Affine affine{.offset = index};
    for (const Axis& axis : open_) {
      if (!uses(index, axis.var)) continue;
      const Expr size = simplify(substitute(index, {{axis.var, 1}}) - substitute(index, {{axis.var, 0}}));
      if (names_an_axis(size)) return std::nullopt;
      affine.steps.push_back({axis, size});
      affine.offset = simplify(affine.offset - axis.var * size);
    }
    if (uses_any(affine.offset, vars_of(open_))) return std::nullopt;
    std::ranges::stable_sort(affine.steps, {}, [](const Step& step) { return upper_bound(step.size); });
    return affine;
  }

  bool solve(Equation& equation) {
    const std::optional<Affine> affine = as_affine(equation.index);
    if (!affine) return false;
    for (const auto& [axis, size] : affine->steps) {
      if (proves(size >= 0)) continue;
      if (!proves(size < 0)) return false;
      replace(axis, axis.extent - 1 - new_repeat(axis.var->name, axis.extent));
      return solve(equation);
    }
    const bool is_plain = !names_an_axis(affine->offset);
    if (affine->steps.empty()) {
      compare(equation, is_plain);
    } else if (is_plain && are_digits(affine->steps)) {
      take_digits(equation, *affine);
    } else if (!is_plain || !slide(equation, *affine)) {
      divide(equation, *affine);
    }
    return true;
  }

  /// No axis is left to solve for.
  void compare(Equation& equation, bool is_plain) {
    if (is_plain && !topi::is_one(equation.extent)) {
      result_.is_reached = result_.is_reached && eq(equation.coordinate, equation.index);
    } else {
      equation.is_guarded = true;
      result_.matches.push_back(
          eq(new_digit(equation, equation.extent, equation.coordinate), equation.index));
    }
  }

  /// Each axis is a digit of the coordinate. The highest runs only over what falls inside the tensor.
  void take_digits(Equation& equation, const Affine& affine) {
    std::vector<Axis> axes;
    bool is_reshape = affine.offset.as_int() == 0;
    for (const Step& step : affine.steps) {
      is_reshape = is_reshape && topi::is_same_extent(step.size, element_count(extents_of(axes)));
      axes.insert(axes.begin(), step.axis);
    }
    if (is_reshape && topi::is_same_extent(equation.extent, element_count(extents_of(axes)))) {
      const Indices digits = unflatten_index(equation.coordinate, extents_of(axes));
      for (size_t i = 0; i < axes.size(); ++i)
        replace(axes[i], new_digit(equation, axes[i].extent, digits[i]));
      return;
    }
    Expr rest = equation.coordinate - affine.offset;
    for (size_t i = affine.steps.size(); i-- > 0;) {
      const auto& [axis, size] = affine.steps[i];
      const bool is_highest = i + 1 == affine.steps.size();
      const Expr first = is_highest ? simplify(max(floor_div(-affine.offset, size), 0)) : Expr(0);
      const Expr end = is_highest ? min(floor_div(equation.extent - 1 - affine.offset, size) + 1, axis.extent)
                                  : axis.extent;
      const Expr digit = floor_div(rest, size);
      result_.is_reached = result_.is_reached && 0 <= digit && digit < axis.extent;
      replace(axis, new_digit(equation, max(end - first, 0), digit - first) + first);
      rest = floor_mod(rest, size);
    }
    result_.is_reached = result_.is_reached && eq(rest, 0);
  }

  /// The step that spans the most. Solving for it leaves the least to sum over.
  static Step longest(const Affine& affine) {
    return *std::ranges::max_element(affine.steps, {}, [](const Step& step) {
      return static_cast<double>(typical_value(step.axis.extent)) *
             static_cast<double>(typical_value(step.size));
    });
  }

  /// A window: the longest axis moves by a stride, and the other either by whole strides or by a part of one.
  bool slide(Equation& equation, const Affine& affine) {
    if (affine.steps.size() != 2 || !affine.offset.as_int()) return false;
    const Step position = longest(affine);
    const Step& tap = affine.steps[affine.steps[0].axis.var == position.axis.var ? 1 : 0];
    const int64_t stride = position.size.as_int().value_or(0);
    const int64_t dilation = tap.size.as_int().value_or(0);
    if (stride == 0 || dilation == 0 || (dilation != 1 && dilation % stride != 0)) return false;

    // The coordinate is `q * stride + phase`.
    const int64_t offset = affine.offset.int_value();
    const int64_t lead = heddle::floor_mod(offset, stride);
    const Expr phase = floor_mod(equation.coordinate, stride);
    const Var q =
        new_digit(equation, ceil_div(equation.extent, stride), floor_div(equation.coordinate, stride));
    Expr strides = tap.axis.var * (dilation / stride);
    if (dilation % stride == 0) {
      result_.is_reached = result_.is_reached && eq(phase, lead);
    } else {
      strides = new_repeat(tap.axis.var->name, ceil_div(tap.axis.extent + lead, stride));
      replace(tap.axis, strides * stride + new_digit(equation, stride, phase, true) - lead);
    }
    replace(position.axis, q - strides - heddle::floor_div(offset, stride));
    return true;
  }

  /// Solves for the longest axis, and skips the iterations where that leaves a remainder.
  void divide(Equation& equation, const Affine& affine) {
    const auto [axis, size] = longest(affine);
    const Expr rest = new_digit(equation, equation.extent, equation.coordinate) -
                      substitute(equation.index, {{axis.var, 0}});
    equation.is_guarded = true;
    result_.bounds.push_back(eq(floor_mod(rest, size), 0));
    replace(axis, floor_div(rest, size));
  }

  std::vector<Axis> open_;  ///< The axes that no equation has been solved for.
  Analyzer known_;
  std::vector<Equation> equations_;
  Inversion result_;
};

void replace_in(Inversion& inversion, const Var& var, const Expr& value) {
  const Substitution substitution{{var, value}};
  for (auto& [old_axis, expr] : inversion.old_axes) expr = substitute(expr, substitution);
  for (auto* conditions : {&inversion.bounds, &inversion.matches, &inversion.is_inside})
    *conditions = substitute(*conditions, substitution);
}

/// Drops the values at either end of each repeat that are never within the bounds.
void trim_repeats(Inversion& inversion) {
  const Analyzer known(concatenate(inversion.digits, inversion.repeats));
  for (Axis& repeat : inversion.repeats) {
    const auto is_wasted = [&](int64_t value) {
      return known.can_prove(!substitute(all_of(inversion.bounds), {{repeat.var, value}}));
    };
    int64_t first = 0;
    int64_t end = repeat.extent.as_int().value_or(0);
    if (end == 0) continue;
    while (end > 1 && is_wasted(end - 1)) --end;
    while (first + 1 < end && is_wasted(first)) ++first;
    replace_in(inversion, repeat.var, repeat.var + first);
    repeat.extent = end - first;
  }
}

Inversion at_first_phase(Inversion inversion, int64_t phase) {
  replace_in(inversion, inversion.digits[0].var, phase);
  inversion.is_reached = inversion.is_reached && eq(inversion.digits_of_element[0], phase);
  inversion.digits.erase(inversion.digits.begin());
  inversion.digits_of_element.erase(inversion.digits_of_element.begin());
  --inversion.phases;
  return inversion;
}

}  // namespace

std::vector<Inversion> split_phases(const Inversion& inversion) {
  // Each becomes a kernel.
  constexpr int64_t most_phases = 16;
  const Shape phases = topi::subrange(extents_of(inversion.digits), 0, inversion.phases);
  if (phases.empty() || element_count(phases).int_value() > most_phases) return {inversion};
  std::vector<Inversion> parts{inversion};
  for (const Expr& count : phases) {
    for (const Inversion& part : std::exchange(parts, {})) {
      for (int64_t phase = 0; phase < count.int_value(); ++phase)
        parts.push_back(at_first_phase(part, phase));
    }
  }
  std::ranges::for_each(parts, trim_repeats);
  const auto is_whole = [&](const Inversion& part) {
    return extents_of(part.repeats) == extents_of(inversion.repeats);
  };
  return std::ranges::all_of(parts, is_whole) ? std::vector{inversion} : parts;
}

std::optional<Inversion> invert_read(const std::vector<Axis>& axes, const Expr& load) {
  return Solver(axes, load).solve();
}

}  // namespace heddle::relay
