#include "codegen/halide/pipeline.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "codegen/halide/operations.h"
#include "support/containers.h"
#include "support/error.h"
#include "support/names.h"
#include "tir/analyzer.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::codegen::halide {
namespace {

using tir::Op;

/// Halide's bounds inference is exact for these, so it can be left to check them.
bool is_affine(const tir::Expr& index) {
  if (index->op == Op::constant || index->op == Op::variable) return true;
  const bool scales = index->op == Op::mul && (index->operands[0].as_int() || index->operands[1].as_int());
  return (scales || index->op == Op::add || index->op == Op::sub) &&
         std::ranges::all_of(index->operands, is_affine);
}

void require_definition(const tir::Func& func) {
  if (!is_compute_definition(func))
    fail("{} is not a compute definition, and Halide has no form for loops written by hand", func.name);
  std::vector<tir::Buffer> defined = func.inputs;
  for (const tir::Block* block : blocks_in(func.body)) {
    const auto is_defined = [&](const tir::Buffer& buffer) { return contains(defined, buffer); };
    const bool is_whole = block->predicate.as_int() == 1 && block->initializes == block->combiner.has_value();
    if (!is_whole || std::ranges::any_of(written_buffers(*block), is_defined) ||
        !std::ranges::all_of(read_buffers(*block), is_defined)) {
      fail(
          "block {} of {} does not define its result in one step; export the function before it is scheduled",
          block->name, func.name);
    }
    defined = concatenate(defined, written_buffers(*block));
  }
}

class Exporter {
 public:
  explicit Exporter(const Options& options) : options_(options) {}

  Pipeline build(const tir::Func& func) {
    for (const tir::Var& dim : func.dims) add_dim(dim);
    for (const tir::Buffer& input : func.inputs) add_input(input);
    for (const tir::Block* block : blocks_in(func.body)) add_stage(*block);
    for (const tir::Buffer& output : func.outputs) add_output(output);
    pipeline_.whole = Halide::Pipeline(outputs_);
    for (const tir::Var& dim : func.dims) {
      const auto [least, most] = dim->range;
      const Halide::Expr size = value(dim);
      pipeline_.whole.add_requirement(size >= Halide::Expr(least) && size <= Halide::Expr(most), dim->name,
                                      "is", size, fmt::format("but must be from {} to {}", least, most));
    }
    return std::move(pipeline_);
  }

 private:
  /// Reads a buffer at coordinates in Halide's order.
  using Reader = std::function<Halide::Expr(const std::vector<Halide::Expr>&)>;

  static int32_t estimate(const tir::Expr& extent) {
    return static_cast<int32_t>(std::min<int64_t>(typical_value(extent), INT32_MAX));
  }

  void add_dim(const tir::Var& dim) {
    Halide::Param<int32_t>& param = pipeline_.dims.emplace_back(names_.fresh(dim->name));
    param.set_estimate(estimate(dim));
    variables_[dim] = param;
  }

  /// Declares that an input or output is dense, and has the buffer's shape.
  void constrain(Halide::OutputImageParam image, const tir::Buffer& buffer) {
    Halide::Expr stride = 1;
    int position = 0;
    for (const int axis : innermost_first(buffer, options_)) {
      const Halide::Expr size = extent(buffer.shape()[axis]);
      image.dim(position++)
          .set_bounds(0, size)
          .set_stride(stride)
          .set_estimate(0, estimate(buffer.shape()[axis]));
      stride *= size;
    }
  }

  void add_input(const tir::Buffer& input) {
    const Halide::ImageParam image(type_of(input.dtype()), input.rank(), names_.fresh(input.name()));
    constrain(image, input);
    pipeline_.inputs.push_back(image);
    readers_[input] = [image](const std::vector<Halide::Expr>& place) { return image(place); };
  }

  void add_output(const tir::Buffer& output) {
    Halide::Func copy(names_.fresh(output.name() + "_out"));
    std::vector<Halide::Expr> place;
    for (const int axis : innermost_first(output, options_))
      place.push_back(Halide::Var(fmt::format("i{}", axis)));
    copy(place) = readers_.at(output)(place);
    constrain(copy.output_buffer(), output);
    outputs_.push_back(copy);
  }

  void add_stage(const tir::Block& block) {
    const std::vector<tir::Buffer> results = written_buffers(block);
    const std::vector<tir::Axis> spatial = axes_of(block, tir::IterKind::spatial);
    const std::vector<tir::Axis> reduced = axes_of(block, tir::IterKind::reduction);
    analyzer_ = tir::Analyzer(axes_of(block));
    translated_.clear();

    Halide::Func stage(names_.fresh(block.name));
    const std::vector<int> order = innermost_first(results[0], options_);
    const auto place = map_to_vector(order, [&](int axis) {
      return variables_[spatial[axis].var] = Halide::Var(fmt::format("i{}", axis));
    });
    const Halide::RDom domain = declare_reduction(reduced, stage.name());
    const auto terms = map_to_vector(block.assignments, &tir::Assignment::value);
    stage(place) = pack(block.combiner ? block.combiner->identity : terms, Halide::Expr(uint8_t{0}));
    for (int part = 0; part < std::ssize(results); ++part) {
      if (innermost_first(results[part], options_) != order)
        fail("{} and {} are computed together, so they need one order", results[0].name(),
             results[part].name());
      readers_[results[part]] = [stage, part,
                                 dtype = results[part].dtype()](const std::vector<Halide::Expr>& at) {
        return stage.outputs() == 1 ? Halide::Expr(stage(at)) : from_bits(dtype, stage(at)[part + 1]);
      };
    }
    if (block.combiner) {
      Halide::Expr witness = Halide::Expr(uint8_t{0});
      for (int part = 1; part < stage.outputs(); ++part) witness += cast(Halide::UInt(8), stage(place)[part]);
      const auto so_far = map_to_vector(block.assignments, &tir::Assignment::target);
      Halide::Tuple merged = pack((*block.combiner)(so_far, terms), witness);
      // Halide finds an update's domain by the variables in it, and a term need name none.
      const auto is_constant = [&](const tir::Expr& term) { return !uses_any(term, vars_of(reduced)); };
      if (domain.defined() && std::ranges::all_of(terms, is_constant))
        merged[0] = select(domain.x >= 0, merged[0], Halide::Internal::make_zero(merged[0].type()));
      stage(place) = merged;
    }
    pipeline_.stages.push_back(stage);
  }

  Halide::RDom declare_reduction(std::vector<tir::Axis> axes, const std::string& stage) {
    if (axes.empty()) return {};
    std::ranges::reverse(axes);
    const Halide::RDom domain(
        map_to_vector(axes, [&](const tir::Axis& axis) { return Halide::Range(0, extent(axis.extent)); }),
        names_.fresh(stage + "_terms"));
    for (int i = 0; i < domain.dimensions(); ++i) variables_[axes[i].var] = domain[i];
    return domain;
  }

  /// Halide 14 updates the parts of a tuple one after another unless it sees them read each other, and it
  /// does not look inside calls, which is where all strict floats are. So several parts are kept as integers,
  /// behind a `witness` that reads them all in plain sight.
  Halide::Tuple pack(const tir::Tuple& parts, const Halide::Expr& witness) {
    if (parts.size() == 1) return Halide::Tuple(value(parts[0]));
    const auto bits = map_to_vector(parts, [&](const tir::Expr& part) { return as_bits(value(part)); });
    return Halide::Tuple(concatenate({witness}, bits));
  }

  Halide::Expr extent(const tir::Expr& size) {
    if (size.as_int() > INT32_MAX) fail("Halide's extents have 32 bits, and {} needs more", to_text(size));
    return cast(Halide::Int(32), translate(size));
  }

  Halide::Expr value(const tir::Expr& expr) { return cast(type_of(expr->dtype), translate(expr)); }

  /// Index math that is sure to fit comes out in 32 bits, the only width in which Halide reasons about it.
  Halide::Expr translate(const tir::Expr& expr) {
    if (const auto found = translated_[guard_].find(expr); found != translated_[guard_].end())
      return found->second;
    const Halide::Expr result = translate_new(expr);
    return translated_[guard_][expr] = result;
  }

  Halide::Expr translate_new(const tir::Expr& expr) {
    switch (expr->op) {
      case Op::constant: return constant_of(fits_32_bits(expr) ? DType::i32 : expr->dtype, expr->value);
      case Op::variable:
        if (!variables_.contains(expr)) fail("{} is neither an iterator nor a symbolic extent", expr->name);
        return variables_.at(expr);
      case Op::load: return load(expr);
      case Op::checked_index: return checked_index(expr->operands[0], expr->operands[1]);
      case Op::if_then_else: {
        const tir::Expr& condition = expr->operands[0];
        return apply(expr,
                     {value(condition), likely(guarded(condition, expr->operands[1])),
                      guarded(!condition, expr->operands[2])},
                     options_.fast_math);
      }
      default: break;
    }
    const auto is_narrow = [&](const tir::Expr& operand) {
      return operand->dtype == DType::i64 && translate(operand).type() == Halide::Int(32);
    };
    const bool stays_narrow =
        (is_comparison(expr->op) || (expr->op >= Op::add && expr->op <= Op::max && fits_32_bits(expr))) &&
        std::ranges::all_of(expr->operands, is_narrow);
    const auto operand = [&](const tir::Expr& one) { return stays_narrow ? translate(one) : value(one); };
    return apply(expr, map_to_vector(expr->operands, operand), options_.fast_math);
  }

  bool fits_32_bits(const tir::Expr& expr) const {
    if (!is_index(expr)) return false;
    const tir::Interval range = analyzer_.bounds(expr);
    return range.min > INT32_MIN && range.max <= INT32_MAX;
  }

  /// Halide evaluates both sides of a choice, so what is under a guard must be harmless where that fails.
  Halide::Expr guarded(const tir::Expr& condition, const tir::Expr& expr) {
    const Halide::Expr outer_value = std::exchange(guard_value_, guard_value_ && value(condition));
    const tir::Expr outer = std::exchange(guard_, guard_ && condition);
    Halide::Expr result = value(expr);
    guard_ = outer;
    guard_value_ = outer_value;
    return result;
  }

  Halide::Expr checked_index(const tir::Expr& index, const tir::Expr& size) {
    const Halide::Expr is_inside = value(0 <= index && index < size);
    const Halide::Expr harmless = value(max(min(index, size - 1), 0));
    return require(!guard_value_ || is_inside, harmless, "index", value(index),
                   "is out of range for an axis of size", value(size));
  }

  Halide::Expr load(const tir::Expr& element) {
    const tir::Buffer& buffer = element->buffer;
    const bool is_guarded = guard_.as_int() != 1;
    if (is_guarded && element_count(buffer.shape()).as_int() == 0) return constant_of(buffer.dtype(), {});
    return readers_.at(buffer)(map_to_vector(innermost_first(buffer, options_), [&](int axis) {
      const tir::Expr& index = element->operands[axis];
      const tir::Expr& size = buffer.shape()[axis];
      Halide::Expr coordinate = translate(index);
      const bool is_plain = coordinate.type() == Halide::Int(32) && is_affine(index);
      if (is_plain && (!is_guarded || analyzer_.can_prove(0 <= index && index < size))) return coordinate;
      const Halide::Expr last = extent(size) - 1;
      if (coordinate.type() != Halide::Int(32))
        coordinate = cast(Halide::Int(32), clamp(coordinate, 0, cast(coordinate.type(), last)));
      return clamp(is_plain ? likely(coordinate) : coordinate, 0, last);
    }));
  }

  const Options& options_;
  Pipeline pipeline_;
  std::vector<Halide::Func> outputs_;  ///< Copies of stages, or of one part of a stage that is a tuple.
  NameSupply names_;
  tir::Analyzer analyzer_;
  std::unordered_map<tir::Var, Halide::Expr> variables_;
  std::unordered_map<tir::Buffer, Reader> readers_;
  tir::Expr guard_ = tir::boolean(true);  ///< Where the expression at hand is evaluated.
  Halide::Expr guard_value_ = Halide::Internal::const_true();
  std::unordered_map<tir::Expr, std::unordered_map<tir::Expr, Halide::Expr>> translated_;  ///< By guard.
};

}  // namespace

std::vector<int> innermost_first(const tir::Buffer& buffer, const Options& options) {
  AxisOrder order(buffer.rank());
  std::iota(order.begin(), order.end(), 0);
  auto given = options.orders.find(buffer.name());
  if (given == options.orders.end()) given = options.orders.find("");
  if (given != options.orders.end() && (!given->first.empty() || given->second.size() == order.size())) {
    if (!std::ranges::is_permutation(given->second, order))
      fail("[{}] is not an order of the {} axes of {}", join(given->second), order.size(), buffer.name());
    order = given->second;
  }
  std::ranges::reverse(order);
  return order;
}

Pipeline export_pipeline(const tir::Func& func, const Options& options) {
  require_definition(func);
  const auto names =
      map_to_vector(concatenate(func.inputs, func.outputs, func.temporaries), &tir::Buffer::name);
  for (const auto& [name, order] : options.orders) {
    if (!name.empty() && !contains(names, name))
      fail("{} has no buffer {}; its buffers are {}", func.name, name, join(names));
  }
  return Exporter(options).build(func);
}

}  // namespace heddle::codegen::halide
