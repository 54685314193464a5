// The step that takes sums weighted by a softmax in one pass, below a running peak:
//
//   peak = floor, sums = 0
//   for each tile
//     previous = peak
//     peak = max(peak, x[tile])
//     fading = exp(previous - peak)
//     weights[tile] = exp(x[tile] - peak)
//     sums = sums * fading + weights[tile] * ...

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/compute.h"
#include "tir/powers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

bool is_constant_above(const Expr& expr, double limit) {
  return expr->op == Op::constant && std::isfinite(expr->value.real) && expr->value.real > limit;
}

/// Whether `value` turns a sum of gaps into a product, and a gap of minus infinity into 0.
bool is_exponential(const Expr& value, const Expr& gap) {
  if (flushed_exponent_of(value)) return is_exponential(value->operands[2], gap);
  if (value->op != Op::exp && (value->op != Op::pow || !is_constant_above(value->operands[0], 1)))
    return false;
  const Expr& exponent = value->operands.back();
  return exponent == gap || (exponent->op == Op::mul && exponent->operands[0] == gap &&
                             is_constant_above(exponent->operands[1], 0));
}

/// The factors of a product of floats, without their conversions.
std::vector<Expr> factors_in(const Expr& term) {
  if (term->op == Op::mul) return concatenate(factors_in(term->operands[0]), factors_in(term->operands[1]));
  const bool converts = term->op == Op::tf32 || (term->op == Op::cast && is_float(term->operands[0]->dtype));
  return converts ? factors_in(term->operands[0]) : std::vector{term};
}

/// One of the blocks that are rolled together.
struct Pass {
  Site site;
  Var along;  ///< Its iterator along the rolled axis.

  Block& block() const { return site.block(); }
  Expr& target() const { return block().assignments[0].target; }
  Expr& value() const { return block().assignments[0].value; }
  Iter& iter() const { return *std::ranges::find(block().iters, along, &Iter::var); }
};

Pass reduction_pass(const Site& site, const Refusal& refuse) {
  const Block& block = site.block();
  const std::vector<Axis> reduced = axes_of(block, IterKind::reduction);
  if (block.assignments.size() != 1 || reduced.size() != 1 || !block.initializes)
    refuse("block {} is not a whole reduction of one value along one axis", block.name);
  return {site, reduced[0].var};
}

Pass find_peak(const Site& site, const Refusal& refuse) {
  Pass peak = reduction_pass(site, refuse);
  const Combiner& combiner = *peak.block().combiner;
  if (combiner.merged[0] != max(combiner.left[0], combiner.right[0]) || !is_float(peak.value()->dtype) ||
      !is_constant_above(combiner.identity[0], -INFINITY))
    refuse("it is not a maximum that starts from a finite number");
  const Analyzer known(axes_of(peak.block()));
  const Expr& element = peak.value();
  if (element->op != Op::load || !writes_plainly(peak.block()) ||
      known.simplify(element->operands) !=
          known.simplify(concatenate(peak.target()->operands, {peak.along})) ||
      element->buffer.shape().back() != peak.iter().extent)
    refuse("it is not the maximum along the last axis of a buffer");
  return peak;
}

/// The weights' `x - peak`.
Expr gap_in(const Pass& weights, const Pass& peak) {
  const Indices& element = weights.target()->operands;
  return Analyzer(axes_of(weights.block()))
      .simplify(peak.value()->buffer(element) -
                peak.target()->buffer(Indices(element.begin(), element.end() - 1)));
}

Pass find_weights(Func& func, const Pass& peak, const Refusal& refuse) {
  const std::vector<Site> readers = readers_of(func, {peak.target()->buffer});
  if (readers.size() != 1) refuse("{} blocks read it, and one must", readers.size());
  const Block& block = readers[0].block();
  if (block.combiner || block.assignments.size() != 1 || !writes_plainly(block) ||
      block.assignments[0].target->buffer.shape() != peak.value()->buffer.shape())
    refuse("block {} does not give one weight for each element", block.name);
  Pass weights{readers[0], block.assignments[0].target->operands.back()};
  if (!is_exponential(Analyzer(axes_of(block)).simplify(weights.value()), gap_in(weights, peak)))
    refuse("block {} is not an exponential of {}", block.name, to_text(gap_in(weights, peak)));
  return weights;
}

/// The one load of the weights in a sum.
Expr weight_in(const Pass& sum, const Buffer& weights) {
  const std::vector<Expr> factors = factors_in(sum.value());
  return *std::ranges::find(factors, weights, [](const Expr& factor) { return factor->buffer; });
}

Pass find_sum(const Site& site, const Buffer& weights, const Refusal& refuse) {
  Pass sum = reduction_pass(site, refuse);
  const std::vector<Expr> factors = factors_in(sum.value());
  const auto is_weight = [&](const Expr& factor) { return factor->buffer == weights; };
  if (!is_sum(*sum.block().combiner) || !writes_plainly(sum.block()) ||
      std::ranges::count_if(factors, is_weight) != 1)
    refuse("block {} is not a sum that is linear in {}", sum.block().name, weights.name());
  for (const Expr& factor : factors) {
    const auto axis = index_of(factor->operands, sum.along);
    const auto moves = [&](const Expr& index) { return uses(index, sum.along); };
    if (factor->op != Op::load || !axis || loads_in(factor).size() != 1 ||
        std::ranges::count_if(factor->operands, moves) != 1 || sum.iter().extent != weights.shape().back() ||
        factor->buffer.shape()[*axis] != sum.iter().extent ||
        (is_weight(factor) && *axis + 1 != factor->operands.size()))
      refuse("block {} does not run along the same whole axis of {}", sum.block().name, to_text(factor));
  }
  return sum;
}

/// The blocks of a softmax and of the sums that it weighs, which are neighbours in one list of statements.
struct Passes {
  Passes(Func& func, const std::string& name, const Refusal& refuse)
      : peak(find_peak(find_block(func, name), refuse)), weights(find_weights(func, peak, refuse)) {
    for (const Site& site : readers_of(func, {weights.target()->buffer}))
      sums.push_back(find_sum(site, weights.target()->buffer, refuse));
    if (sums.empty()) refuse("nothing sums {}", weights.block().name);
    depth = std::ranges::mismatch(peak.site.loops, weights.site.loops).in1 - peak.site.loops.begin();
    const Site outermost = peak.site.enclosing(func, depth);
    body = outermost.body;
    first = outermost.position;

    size_t position = first;
    for (const Pass& pass : all()) {
      const std::string& block = pass.block().name;
      refuse.unless_transparent(pass.block());
      refuse.unless_only_writer(func, pass.block());
      if (pass.site.loops.size() <= depth || position == body->size() ||
          (*body)[position].as<For>() != pass.site.loops[depth])
        refuse("block {} does not directly follow the others, in the same loop", block);
      ++position;
      for (const For* loop : std::span(pass.site.loops).subspan(depth)) {
        refuse.unless_serial(*loop);
        if (loop->body.size() != 1) refuse("loop {} holds other work too", loop->var->name);
      }
      const For* loop = loop_along(pass);
      if (loop == nullptr || loop->extent != pass.iter().extent || uses(pass.block().predicate, loop->var))
        refuse("block {} does not have one loop of its own for the whole axis; roll before splitting", block);
    }
    for (const Pass* partial : {&peak, &weights}) {
      if (contains(func.outputs, partial->target()->buffer))
        refuse("{} is an output", partial->target()->buffer.name());
    }
  }

  std::vector<Pass> all() const { return concatenate({peak, weights}, sums); }

  For* loop_along(const Pass& pass) const {
    const std::span own = std::span(pass.site.loops).subspan(depth);
    const auto loop = std::ranges::find(own, pass.iter().binding, &For::var);
    return loop == own.end() ? nullptr : *loop;
  }

  Pass peak;
  Pass weights;
  std::vector<Pass> sums;
  size_t depth = 0;  ///< How many loops they share.
  Body* body = nullptr;
  size_t first = 0;  ///< In `body`.
};

/// A bound, from above or below, on an index while the `inner` loops run.
std::optional<Expr> extreme_of(const Expr& index, const std::vector<Axis>& inner, bool is_greatest) {
  const Linear sum(index);
  Expr total = sum.constant;
  for (const auto& [atom, coefficient] : sum.terms) {
    const bool rises = is_greatest == (coefficient > 0);
    Expr bound = atom;
    if (const auto axis = std::ranges::find(inner, atom, &Axis::var); axis != inner.end()) {
      bound = rises ? axis->extent - 1 : 0;
    } else if (uses_any(atom, vars_of(inner))) {
      if (atom->op != Op::min && atom->op != Op::max) return std::nullopt;
      const auto left = extreme_of(atom->operands[0], inner, rises);
      const auto right = extreme_of(atom->operands[1], inner, rises);
      if (!left || !right) return std::nullopt;
      bound = apply(atom->op, {*left, *right});
    }
    total = total + bound * coefficient;
  }
  return total;
}

/// The index conditions outside which the elements that `peak` reads are minus infinity, in terms of its
/// loops.
std::vector<Expr> guards_of(Func& func, const Pass& peak) {
  const std::vector<Site> writers = writers_of(func, peak.value()->buffer);
  if (writers.size() != 1) return {};
  const Block& source = writers[0].block();
  const auto& [target, value] = source.assignments[0];
  if (source.combiner || source.assignments.size() != 1 || !writes_plainly(source) ||
      value->op != Op::if_then_else || value->operands[2] != lowest(value->dtype))
    return {};
  const Indices element = substitute(peak.value()->operands, bindings_of(peak.block()));
  return conjuncts(substitute(value->operands[0], pair_up(target->operands, element)));
}

/// The tiles in which some element may pass the guards.
Range visible_tiles(const std::vector<Expr>& guards, const std::vector<Axis>& inner, const Axis& tiles) {
  Expr first = 0;
  std::vector<Expr> ends;
  for (const Expr& guard : guards) {
    const auto slack = slack_of(guard);
    const auto most = slack ? extreme_of(slack->to_expr(), inner, true) : std::nullopt;
    const int64_t growth = most ? stride_of(simplify(*most), tiles.var).value_or(0) : 0;
    if (growth == 0) continue;
    const Expr room = substitute(*most, {{tiles.var, 0}});
    if (growth > 0) first = max(first, ceil_div(-room, growth));
    if (growth < 0) ends.push_back(floor_div(room, -growth) + 1);
  }
  Expr extent = tiles.extent - first;
  for (const Expr& end : ends) extent = min(extent, end - first);
  return {first, extent};
}

/// A block with the spatial loops of a reduction, which `assign` gives its meaning from that one's target.
Stmt beside(const Pass& reduction, size_t depth, const std::string& name, NameSupply& loop_names,
            const std::function<Assignment(const Expr&)>& assign) {
  const SpatialLoops spatial(reduction.site, depth, loop_names);
  Block block = spatial.block;
  block.name = name;
  block.assignments = {assign(spatial.targets[0])};
  return spatial.around(std::move(block));
}

}  // namespace

Loop Schedule::roll(const std::string& peak, int64_t tile) {
  const Refusal refuse("roll {}", peak);
  if (tile < 1 || tile > INT32_MAX) refuse("{} is not a usable tile", tile);
  const Passes passes(func_, peak, refuse);
  const size_t depth = passes.depth;
  const size_t nest = passes.peak.site.nest;
  const Buffer peaks = passes.peak.target()->buffer;
  const Buffer elements = passes.peak.value()->buffer;
  const Buffer weights = passes.weights.target()->buffer;
  const Expr length = elements.shape().back();
  const Axis tiles = make_axis("tile", simplify(ceil_div(length, tile)));
  const bool is_ragged = !Analyzer().can_prove(eq(tiles.extent * tile, length));
  const Expr padded_length = is_ragged ? simplify(tiles.extent * tile) : length;
  for (const Pass& pass : passes.all()) {
    for (const Buffer& read : read_buffers(pass.block())) {
      if (read == peaks || read == weights) continue;
      for (const Site& writer : writers_of(func_, read)) {
        if (writer.nest >= nest || !writes_plainly(writer.block()))
          refuse("{} is not complete, in its own layout, before these loops; place it afterwards",
                 read.name());
      }
    }
  }

  std::vector<Axis> inner = passes.peak.site.axes(depth);
  const Var place = passes.peak.iter().binding;
  std::ranges::find(inner, place, &Axis::var)->extent = tile;
  const Range visible = visible_tiles(
      substitute(guards_of(func_, passes.peak), {{place, tiles.var * tile + place}}), inner, tiles);
  const Analyzer outside(passes.peak.site.axes());
  For steps{.var = make_var(loop_names_.fresh(place->name + "o")),
            .extent = outside.simplify(visible.extent)};
  const Expr start = (outside.simplify(visible.min) + steps.var) * tile;

  const Buffer previous = new_temporary(peaks.name() + "_previous", peaks.dtype(), peaks.shape());
  const Buffer fading = new_temporary(peaks.name() + "_fading", peaks.dtype(), peaks.shape());
  const Expr gap = gap_in(passes.weights, passes.peak);
  const Expr weight = Analyzer(axes_of(passes.weights.block())).simplify(passes.weights.value());
  const auto keep_previous = [&](const Expr& row) { return Assignment{previous(row->operands), row}; };
  const auto find_fading = [&](const Expr& row) {
    return Assignment{fading(row->operands), substitute(weight, {{gap, previous(row->operands) - row}})};
  };

  // A ragged tail has elements of minus infinity, and other factors of 0.
  Body copies;
  BufferMap padded;
  const auto pad_buffer = [&](const Buffer& buffer, size_t axis, const Expr& fill) {
    Shape shape = buffer.shape();
    shape[axis] = padded_length;
    copies.push_back(padded_copy(buffer, "_padded", shape, fill));
    return written_buffers(*blocks_in(copies).back())[0];
  };
  if (is_ragged) {
    padded[elements] = pad_buffer(elements, elements.rank() - 1, lowest(elements.dtype()));
    padded[weights] = Buffer(weights.name(), weights.dtype(), padded[elements].shape());
    std::ranges::replace(func_.temporaries, weights, padded[weights]);
  }

  Body before;
  size_t position = passes.first;
  for (const Pass& pass : passes.all()) {
    const std::string name = pass.block().name;
    const bool is_peak = name == peak;
    Body after;
    if (is_peak) {
      steps.body.push_back(beside(pass, depth, previous.name(), loop_names_, keep_previous));
      after.push_back(beside(pass, depth, fading.name(), loop_names_, find_fading));
    } else if (pass.block().combiner) {
      const Expr own_weight = weight_in(pass, weights);
      const Indices row(own_weight->operands.begin(), own_weight->operands.end() - 1);
      const auto fade = [&](const Expr& sum) {
        const Indices at = substitute(row, pair_up(pass.target()->operands, sum->operands));
        return Assignment{sum, sum * cast(sum->dtype, fading(at))};
      };
      steps.body.push_back(beside(pass, depth, stage_names_.fresh(name + "_faded"), loop_names_, fade));
      Substitution factors;
      for (const Expr& factor : factors_in(pass.value())) {
        if (!is_ragged || factor == own_weight || factors.contains(factor)) continue;
        factors[factor] = pad_buffer(factor->buffer, *index_of(factor->operands, pass.along),
                                     int_constant(factor->dtype, 0))(factor->operands);
      }
      pass.value() = substitute(pass.value(), factors);
    }
    if (pass.block().combiner)
      before.push_back(initialization(pass.site, depth, stage_names_.fresh(name + "_init"), loop_names_));

    pass.target() = replace_buffers(pass.target(), padded);
    pass.value() = replace_buffers(pass.value(), padded);
    passes.loop_along(pass)->extent = tile;
    pass.iter().binding = start + pass.iter().binding;
    pass.iter().extent = padded_length;
    steps.body.push_back(std::move((*passes.body)[position++]));
    steps.body.insert(steps.body.end(), after.begin(), after.end());
  }

  const Loop loop{steps.var->name};
  before.emplace_back(std::move(steps));
  Body& body = *passes.body;
  body.insert(body.erase(body.begin() + passes.first, body.begin() + position), before.begin(), before.end());
  func_.body.insert(func_.body.begin() + nest, copies.begin(), copies.end());
  trace_.push_back({"roll", {peak, std::to_string(tile)}});
  return loop;
}

}  // namespace heddle::schedule
