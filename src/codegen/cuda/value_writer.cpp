#include "codegen/cuda/value_writer.h"

#include "codegen/device_code.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/matrix_instructions.h"
#include "tir/powers.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// The type that moves all the lanes of an access at once.
std::string vector_type(const Expr& access) {
  const size_t words = size_of(access->dtype) * access->lanes / 4;
  if (words == 1) return "unsigned";
  return fmt::format("{}{}", access->dtype == DType::f32 ? "float" : "uint", words);
}

}  // namespace

ValueWriter::ValueWriter(const DeviceKernel& kernel, Prelude& prelude)
    : kernel_(kernel), prelude_(prelude), known_(launch_ranges(kernel)) {
  walk(kernel.func.body, [&](const Stmt& stmt) {
    kernel_uses_.add(stmt);
    if (const auto* call = stmt.as<WarpCall>(); call != nullptr && !is_matrix_load(*call)) {
      for (const Expr& operand : call->operands) fragments_.insert(operand->buffer);
    }
  });
}

std::string ValueWriter::nested(const std::function<void()>& part) {
  std::string outer_text = std::exchange(text_, {});
  const Locals outer_locals = locals_;
  ++depth_;
  part();
  --depth_;
  locals_ = outer_locals;
  return std::exchange(text_, std::move(outer_text));
}

void ValueWriter::write_branch(const Code& condition, const std::string& then_lines,
                               const std::string& else_lines) {
  line("if ({}) {{", condition.text);
  text_ += then_lines;
  if (!else_lines.empty()) line("}} else {{");
  text_ += else_lines;
  line("}}");
}

const Expr& ValueWriter::first_index(const Expr& access) {
  const Expr& index = access->operands[0];
  return index->op == Op::ramp ? index->operands[0] : index;
}

std::string ValueWriter::first_element(const Expr& access) {
  return element(access->buffer(first_index(access)), "").text;
}

/// NVRTC would do a pointer's arithmetic in 64 bits, and cannot move a constant into an `asm` statement.
SharedAddress ValueWriter::shared_address(const Expr& access) {
  const Expr& index = first_index(access);
  const int64_t constant =
      std::clamp<int64_t>(Linear(index).constant, 0, std::max<int64_t>(known_.bounds(index).min, 0));
  const auto bytes = static_cast<int64_t>(size_of(access->dtype));
  return {
      fmt::format("(unsigned)__cvta_generic_to_shared({}) + {} * (unsigned){}", buffers_.at(access->buffer),
                  bytes, code(constant == 0 ? index : simplify(index - constant)).within(Precedence::prefix)),
      constant * bytes};
}

Code ValueWriter::element(const Expr& access, std::string_view qualifier) {
  const std::string first =
      fmt::format("{}[{}]", buffers_.at(access->buffer), code(first_index(access)).text);
  if (access->lanes == 1) return {first};
  return {fmt::format("*({}{}*)&{}", qualifier, vector_type(access), first), Precedence::prefix};
}

bool ValueWriter::is_lasting(const Expr& expr) {
  if (const auto found = is_lasting_.find(expr); found != is_lasting_.end()) return found->second;
  const bool may_change =
      expr->op == Op::shuffle_xor || (expr->op == Op::load && !contains(kernel_.func.inputs, expr->buffer));
  const bool lasts = !may_change && std::ranges::all_of(expr->operands, [&](const Expr& operand) {
    return is_lasting(operand);
  });
  return is_lasting_[expr] = lasts;
}

std::unordered_map<Expr, std::string>& ValueWriter::locals_for(const Expr& expr) {
  return is_lasting(expr) ? locals_.lasting : locals_.fleeting;
}

std::string ValueWriter::local_type(const Expr& expr) const {
  return expr->lanes > 1 ? vector_type(expr) : cuda_type(expr, known_);
}

std::string ValueWriter::fresh_local(const Expr& expr) {
  if (expr->op == Op::load) return names_.fresh(buffers_.at(expr->buffer) + "_value");
  if (expr->dtype == DType::boolean) return names_.fresh("holds");
  return names_.fresh(is_index(expr) ? "index" : "value");
}

Code ValueWriter::named(const Expr& expr) {
  Code value = code(expr);
  return expr->op == Op::constant || locals_for(expr).contains(expr) ? value : define_local(expr, value);
}

Code ValueWriter::define_local(const Expr& expr, const Code& value) {
  const std::string& name = locals_for(expr)[expr] = fresh_local(expr);
  line("const {} {} = {};", local_type(expr), name, value.text);
  return {name};
}

Code ValueWriter::whole_value(const Expr& value) {
  return value->op == Op::shuffle_xor ? code_afresh(value) : code(value);
}

bool ValueWriter::deserves_local(const Expr& expr) {
  // These have effects, so a conditional operator must not skip them.
  if (expr->op == Op::shuffle_xor || expr->op == Op::checked_index) return true;
  if (expr->op == Op::constant) return false;
  if (expr->op == Op::load && first_index(expr)->op == Op::constant && expr->lanes == 1) return false;
  return statement_uses_.is_shared(expr) ||
         (lazy_depth_ == 0 && is_lasting(expr) && kernel_uses_.is_shared(expr));
}

Code ValueWriter::code(const Expr& expr) {
  if (const auto found = locals_for(expr).find(expr); found != locals_for(expr).end()) return {found->second};
  Code value = code_afresh(expr);
  // Long chains are cut, for the reader and for the compiler's stack.
  constexpr size_t longest_expression = 200;
  const bool is_named = locals_for(expr).contains(expr);
  return !is_named && (deserves_local(expr) || value.text.size() > longest_expression)
             ? define_local(expr, value)
             : value;
}

Code ValueWriter::code_afresh(const Expr& expr) {
  switch (expr->op) {
    case Op::variable: fail("variable {} is not in scope", expr->name);
    case Op::load: {
      const Code value = element(expr, "const ");
      const bool is_flag = expr->dtype == DType::boolean && expr->lanes == 1;
      return is_flag ? Code{value.text + " != 0", Precedence::comparison} : value;
    }
    case Op::if_then_else: return choose(expr);
    case Op::broadcast:
      if (expr->operands[0] != int_constant(expr->dtype, 0))
        fail("a GPU thread can only fill a vector with zeros");
      return {vector_type(expr) + "{}"};
    case Op::checked_index: {
      const auto operands = codes_of(expr);
      return {fmt::format("{}({}, {}, bad_index)", prelude_.use("checked_index"), operands[0].text,
                          operands[1].text)};
    }
    default:
      if (expr->lanes > 1) fail("a GPU thread cannot compute {} on vectors", name_of(expr->op));
      if (const auto exponent = flushed_exponent_of(expr))
        return {fmt::format("{}({})", prelude_.use("flushed_exp2"), code(*exponent).text)};
      // Elsewhere the built-in is better, since NVRTC moves loads past it.
      if (expr->op == Op::shuffle_xor && expr->dtype == DType::f32 && !fragments_.empty())
        return {fmt::format("{}({})", prelude_.use("shuffle_float"),
                            join(codes_of(expr), [](const Code& one) { return one.text; }))};
      return write_operation(expr, codes_of(expr), known_, prelude_);
  }
}

std::vector<Code> ValueWriter::codes_of(const Expr& expr) {
  return map_to_vector(expr->operands, [&](const Expr& operand) {
    // Inside a conditional operator a load would be guarded, and could not be merged with its repeats.
    const bool would_be_guarded =
        expr->op == Op::select && &operand != expr->operands.data() && operand->reads_data;
    return would_be_guarded ? named(operand) : code(operand);
  });
}

Code ValueWriter::choose(const Expr& choice) {
  std::vector<Code> operands{code(choice->operands[0]), {}, {}};
  const auto side = [&](int which) {
    return nested([&] { operands[which] = code(choice->operands[which]); });
  };
  ++lazy_depth_;
  const std::string then_lines = side(1);
  const std::string else_lines = side(2);
  --lazy_depth_;
  if (then_lines.empty() && else_lines.empty() && choice->lanes == 1)
    return write_operation(choice, operands, known_, prelude_);

  const std::string name = locals_for(choice)[choice] = fresh_local(choice);
  const auto assign = [&](int which) {
    return nested([&] { line("{} = {};", name, operands[which].text); });
  };
  line("{} {};", local_type(choice), name);
  write_branch(operands[0], then_lines + assign(1), else_lines + assign(2));
  return {name};
}

}  // namespace heddle::codegen
