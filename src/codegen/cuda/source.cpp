#include "codegen/cuda/source.h"

#include <sstream>
#include <unordered_set>

#include "codegen/atomics.h"
#include "codegen/cuda/operations.h"
#include "codegen/cuda/warp_calls.h"
#include "codegen/device_code.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/names.h"
#include "tir/matrix_instructions.h"
#include "tir/powers.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// C++'s keywords, and the names that kernels use or that CUDA defines as macros.
constexpr const char* reserved_words =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t "
    "class "
    "compl concept const const_cast consteval constexpr constinit continue decltype default delete do double "
    "dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable "
    "namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch "
    "template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual "
    "void "
    "volatile wchar_t while xor xor_eq "
    "NULL assert linux unix offsetof va_arg va_copy va_end va_start blockIdx threadIdx uint2 uint4 float2 "
    "float4 "
    "atomicAdd atomicMin atomicMax atomicAnd atomicOr atomicXor atomicExch "
    "exp2f fabs fabsf fmod fmodf rint rintf BadIndex bad_index shared_memory";

/// Hands out identifiers that mean nothing else in a kernel.
class Identifiers {
 public:
  Identifiers() {
    std::istringstream words(reserved_words);
    for (std::string word; words >> word;) names_.fresh(word);
    for (const std::string_view helper : Prelude::names()) names_.fresh(helper);
    for (int op = static_cast<int>(Op::floor); op <= static_cast<int>(Op::pow); ++op)
      names_.fresh(names_.fresh(name_of(static_cast<Op>(op))) + "f");
  }

  std::string fresh(const std::string& hint) {
    // The compiler's own names start with underscores, which other symbols become, and its macros with
    // "cuda".
    const bool is_ours = !hint.empty() && std::isalpha(static_cast<unsigned char>(hint[0])) != 0 &&
                         !hint.starts_with("cuda") && !hint.starts_with("CU");
    return names_.fresh(is_ours ? hint : "v" + hint);
  }

 private:
  NameSupply names_;
};

/// How many statements and distinct expressions use each expression.
class UseCounts {
 public:
  void add(const Expr& expr) {
    if (++counts_[expr] > 1) return;
    for (const Expr& operand : expr->operands) add(operand);
  }
  /// The element that a statement writes is not a value, but its index is.
  void add_target(const Expr& target) { add(target->operands[0]); }

  bool is_used(const Expr& expr) const { return counts_.contains(expr); }
  bool is_shared(const Expr& expr) const {
    const auto found = counts_.find(expr);
    return found != counts_.end() && found->second > 1;
  }

 private:
  std::unordered_map<Expr, int> counts_;
};

void count_own_uses(const Stmt& stmt, UseCounts& uses) {
  if (const auto* store = stmt.as<Store>()) {
    for (const auto& [target, value] : store->assignments) {
      uses.add_target(target);
      uses.add(value);
    }
  } else if (const auto* atomic = stmt.as<Atomic>()) {
    uses.add_target(atomic->target);
    uses.add(atomic->value);
    if (atomic->result) uses.add_target(*atomic->result);
  } else if (const auto* call = stmt.as<WarpCall>()) {
    for (const Expr& element : concatenate(call->results, call->operands)) uses.add_target(element);
  } else if (const auto* branch = stmt.as<If>()) {
    uses.add(branch->condition);
  } else if (const auto* loop = stmt.as<For>()) {
    uses.add(loop->extent);
  }
}

/// Null unless the statement stores one float32 as a 16-bit float.
const Assignment* as_rounding(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  if (store == nullptr || store->assignments.size() != 1) return nullptr;
  const Expr& value = store->assignments[0].value;
  const bool rounds = value->op == Op::cast && value->lanes == 1 && is_half(value->dtype) &&
                      value->operands[0]->dtype == DType::f32;
  return rounds ? store->assignments.data() : nullptr;
}

/// A bool in memory is any byte.
std::string element_type(const Buffer& buffer) {
  return cuda_type(buffer.dtype() == DType::boolean ? DType::u8 : buffer.dtype());
}

/// The type that moves all the lanes of an access at once.
std::string vector_type(const Expr& access) {
  const size_t words = size_of(access->dtype) * access->lanes / 4;
  if (words == 1) return "unsigned";
  return fmt::format("{}{}", access->dtype == DType::f32 ? "float" : "uint", words);
}

class KernelWriter {
 public:
  KernelWriter(const DeviceKernel& kernel, const Target& target, Prelude& prelude)
      : kernel_(kernel), target_(target), prelude_(prelude), known_(launch_ranges(kernel)) {
    walk(kernel.func.body, [&](const Stmt& stmt) {
      count_own_uses(stmt, kernel_uses_);
      if (const auto* call = stmt.as<WarpCall>(); call != nullptr && !is_matrix_load(*call)) {
        for (const Expr& operand : call->operands) fragments_.insert(operand->buffer);
      }
    });
  }

  std::string write() {
    const Func& func = kernel_.func;
    std::vector<std::string> params;
    for (const Buffer& input : func.inputs)
      params.push_back(fmt::format("const {}* __restrict__ {}", element_type(input), declare(input)));
    const char* qualifier = threads_communicate(func) ? "" : " __restrict__";
    for (const Buffer& output : func.outputs)
      params.push_back(fmt::format("{}*{} {}", element_type(output), qualifier, declare(output)));
    params.emplace_back("BadIndex* __restrict__ bad_index");
    for (const Var& dim : symbolic_extents(func)) params.push_back("long long " + bind_extent(dim));

    if (dynamic_shared_bytes(kernel_, target_) > 0) {
      line("extern __shared__ __align__(16) unsigned char shared_memory[];");
    } else if (kernel_.shared_bytes > 0) {
      line("__shared__ __align__(16) unsigned char shared_memory[{}];", kernel_.shared_bytes);
    }
    bind_index(func.dims[0], "blockIdx.x", most_blocks(kernel_));
    bind_index(func.dims[1], "threadIdx.x", kernel_.threads);
    write(func.body);
    // Unless told that one resident block is enough, ptxas spills registers to make room for more.
    return fmt::format("extern \"C\" __global__ void __launch_bounds__({}, 1) {}(\n    {}) {{\n{}}}\n",
                       kernel_.threads, func.name, join(params, std::identity(), ",\n    "), text_);
  }

 private:
  /// The names of the values that are at hand. Those that a store or barrier could change last one statement.
  struct Locals {
    std::unordered_map<Expr, std::string> lasting;
    std::unordered_map<Expr, std::string> fleeting;
  };

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  /// The lines that `part` writes, as the inside of a pair of braces.
  std::string nested(const std::function<void()>& part) {
    std::string outer_text = std::exchange(text_, {});
    const Locals outer_locals = locals_;
    ++depth_;
    part();
    --depth_;
    locals_ = outer_locals;
    return std::exchange(text_, std::move(outer_text));
  }

  const std::string& declare(const Buffer& buffer) { return buffers_[buffer] = names_.fresh(buffer.name()); }

  void bind_index(const Var& var, std::string_view built_in, int64_t count) {
    if (!kernel_uses_.is_used(var)) return;
    const std::string& name = locals_.lasting[var] = names_.fresh(var->name);
    line("const {} {} = {};", cuda_type(var, known_), name, built_in);
    line("__builtin_assume({0} >= 0 && {0} < {1});", name, count);
  }

  /// Returns the name of the parameter.
  std::string bind_extent(const Var& dim) {
    const std::string& name = locals_.lasting[dim] = names_.fresh(dim->name);
    if (!kernel_uses_.is_used(dim) || !fits_32_bits(dim, known_)) return name;
    std::string parameter = names_.fresh(name + "_given");
    const Interval range = known_.bounds(dim);
    line("const int {} = (int){};", name, parameter);
    line("__builtin_assume({0} >= {1} && {0} <= {2});", name, range.min, range.max);
    return parameter;
  }

  void write(const Body& body) {
    for (size_t i = 0; i < body.size(); ++i) {
      locals_.fleeting.clear();
      statement_uses_ = {};
      count_own_uses(body[i], statement_uses_);
      if (i + 1 < body.size() && write_rounded_pair(body[i], body[i + 1])) {
        ++i;
        continue;
      }
      std::visit([&](const auto& kind) { write_statement(kind); }, body[i]);
    }
  }

  /// Rounds two floats into one register, if that is what the statements do. NVRTC would take three
  /// instructions.
  bool write_rounded_pair(const Stmt& first, const Stmt& second) {
    const Assignment* low = as_rounding(first);
    const Assignment* high = as_rounding(second);
    if (low == nullptr || high == nullptr || !target_.has_async_copies)
      return false;  // Both came with sm_80.
    const Buffer& halves = low->target->buffer;
    const int64_t place = low->target->operands[0].as_int().value_or(1);
    if (!fragments_.contains(halves) || place % 2 != 0 || high->target != halves(place + 1) ||
        std::ranges::any_of(loads_in(high->value), [&](const Expr& load) { return load->buffer == halves; }))
      return false;
    count_own_uses(second, statement_uses_);
    const Code a = code(low->value->operands[0]);
    const Code b = code(high->value->operands[0]);
    line("*(unsigned*)&{} = {}({}, {});", first_element(low->target),
         prelude_.use(fmt::format("f32_pair_to_{}", name_of(halves.dtype()))), a.text, b.text);
    return true;
  }

  void write_statement(const Block& /*block*/) { fail("a function must be lowered before code generation"); }
  void write_statement(const Prefetch& /*hint*/) {}
  void write_statement(const Commit& /*commit*/) {
    line(R"(asm volatile("cp.async.commit_group;" ::: "memory");)");
  }
  void write_statement(const Await& await) {
    line(R"(asm volatile("cp.async.wait_group {};" ::: "memory");)", await.in_flight);
  }
  void write_statement(const Barrier& /*barrier*/) { line("__syncthreads();"); }

  void write_statement(const For& loop) {
    if (loop.kind != LoopKind::serial) fail("loop {} must be lowered before code generation", loop.var->name);
    const std::string extent = named(loop.extent).within(Precedence::shift);
    const Analyzer outside = known_;
    known_.bind(loop.var, loop.extent);
    const std::string counter = names_.fresh(loop.var->name);
    line("for ({0} {1} = 0; {1} < {2}; ++{1}) {{", cuda_type(loop.var, known_), counter, extent);
    const std::string body = nested([&] {
      locals_.lasting[loop.var] = counter;
      write(loop.body);
    });
    text_ += body;
    line("}}");
    known_ = outside;
  }

  void write_statement(const If& branch) {
    const Code condition = code(branch.condition);
    const std::string then_lines = nested([&] { write(branch.then_body); });
    write_branch(condition, then_lines, nested([&] { write(branch.else_body); }));
  }

  void write_branch(const Code& condition, const std::string& then_lines, const std::string& else_lines) {
    line("if ({}) {{", condition.text);
    text_ += then_lines;
    if (!else_lines.empty()) line("}} else {{");
    text_ += else_lines;
    line("}}");
  }

  void write_statement(const Allocate& allocate) {
    const Buffer& buffer = allocate.buffer;
    if (allocate.shared_offset) {
      line("{0}* const {1} = ({0}*)(shared_memory + {2});", element_type(buffer), declare(buffer),
           *allocate.shared_offset);
    } else {
      const int64_t elements = private_elements(buffer, known_);
      line("{}{} {}[{}];", elements > 1 ? "__align__(16) " : "", element_type(buffer), declare(buffer),
           elements);
    }
    write(allocate.body);
  }

  /// Only a copy of 16 bytes may bypass the first cache.
  void write_copy(const AsyncCopy& copy) {
    const SharedAddress target = shared_address(copy.target);
    const std::string source = "&" + first_element(copy.source);
    const bool is_guarded = copy.is_inside.as_int() != 1;
    const std::string size =
        is_guarded ? fmt::format(R"(, "r"({} ? {} : 0))", named(copy.is_inside).text, copy.bytes) : "";
    line(R"(asm volatile("cp.async.{}.shared.global [%0+{}], [%1], {}{};" :: )"
         R"("r"({}), "l"(__cvta_generic_to_global({})){} : "memory");)",
         copy.bytes == 16 ? "cg" : "ca", target.offset, copy.bytes, is_guarded ? ", %2" : "", target.base,
         source, size);
  }

  void write_statement(const Store& store) {
    if (const auto copy = as_async_copy(store)) return write_copy(*copy);
    // With several targets, whatever reads memory is evaluated before the first is written.
    const bool is_tuple = store.assignments.size() > 1;
    std::vector<std::pair<std::string, std::string>> sides;
    for (const auto& [target, value] : store.assignments) {
      const Code result = is_tuple ? named(value) : whole_value(value);
      if (is_tuple && !is_lasting(first_index(target))) named(first_index(target));
      sides.emplace_back(element(target, "").text, result.text);
    }
    for (const auto& [target, value] : sides) line("{} = {};", target, value);
  }

  void write_statement(const WarpCall& call) {
    const auto first = [&](const Expr& access) { return first_element(access); };
    const std::vector<std::string> results = map_to_vector(call.results, first);
    line("{}", is_matrix_load(call)
                   ? write_matrix_load(call, results, shared_address(call.operands[0]))
                   : write_matrix_product(call, results, map_to_vector(call.operands, first)));
  }

  void write_statement(const Atomic& atomic) {
    const Code value = code(atomic.value);
    if (atomic.result && !is_lasting(first_index(*atomic.result))) named(first_index(*atomic.result));
    const std::string result = atomic.result ? element(*atomic.result, "").text + " = " : "";
    const Code update = write_atomic(atomic, element(atomic.target, ""), value, prelude_);
    if (releases(atomic.order)) line("__threadfence();");
    line("{}{};", result, update.text);
    if (acquires(atomic.order)) line("__threadfence();");
  }

  static const Expr& first_index(const Expr& access) {
    const Expr& index = access->operands[0];
    return index->op == Op::ramp ? index->operands[0] : index;
  }

  std::string first_element(const Expr& access) {
    return element(access->buffer(first_index(access)), "").text;
  }

  /// NVRTC would do a pointer's arithmetic in 64 bits, and cannot move a constant into an `asm` statement.
  SharedAddress shared_address(const Expr& access) {
    const Expr& index = first_index(access);
    const int64_t constant =
        std::clamp<int64_t>(Linear(index).constant, 0, std::max<int64_t>(known_.bounds(index).min, 0));
    const auto bytes = static_cast<int64_t>(size_of(access->dtype));
    return {fmt::format("(unsigned)__cvta_generic_to_shared({}) + {} * (unsigned){}",
                        buffers_.at(access->buffer), bytes,
                        code(constant == 0 ? index : simplify(index - constant)).within(Precedence::prefix)),
            constant * bytes};
  }

  Code element(const Expr& access, std::string_view qualifier) {
    const std::string first =
        fmt::format("{}[{}]", buffers_.at(access->buffer), code(first_index(access)).text);
    if (access->lanes == 1) return {first};
    return {fmt::format("*({}{}*)&{}", qualifier, vector_type(access), first), Precedence::prefix};
  }

  /// Whether a value stays the same for as long as its variables do.
  bool is_lasting(const Expr& expr) {
    if (const auto found = is_lasting_.find(expr); found != is_lasting_.end()) return found->second;
    const bool may_change =
        expr->op == Op::shuffle_xor || (expr->op == Op::load && !contains(kernel_.func.inputs, expr->buffer));
    const bool lasts = !may_change && std::ranges::all_of(expr->operands, [&](const Expr& operand) {
      return is_lasting(operand);
    });
    return is_lasting_[expr] = lasts;
  }

  std::unordered_map<Expr, std::string>& locals_for(const Expr& expr) {
    return is_lasting(expr) ? locals_.lasting : locals_.fleeting;
  }

  std::string local_type(const Expr& expr) const {
    return expr->lanes > 1 ? vector_type(expr) : cuda_type(expr, known_);
  }

  std::string fresh_local(const Expr& expr) {
    if (expr->op == Op::load) return names_.fresh(buffers_.at(expr->buffer) + "_value");
    if (expr->dtype == DType::boolean) return names_.fresh("holds");
    return names_.fresh(is_index(expr) ? "index" : "value");
  }

  /// A constant, or a local that holds the value from here on.
  Code named(const Expr& expr) {
    Code value = code(expr);
    return expr->op == Op::constant || locals_for(expr).contains(expr) ? value : define_local(expr, value);
  }

  Code define_local(const Expr& expr, const Code& value) {
    const std::string& name = locals_for(expr)[expr] = fresh_local(expr);
    line("const {} {} = {};", local_type(expr), name, value.text);
    return {name};
  }

  /// All of a statement's value, which nothing can skip, so that a shuffle needs no local.
  Code whole_value(const Expr& value) {
    return value->op == Op::shuffle_xor ? code_afresh(value) : code(value);
  }

  bool deserves_local(const Expr& expr) {
    // These have effects, so a conditional operator must not skip them.
    if (expr->op == Op::shuffle_xor || expr->op == Op::checked_index) return true;
    if (expr->op == Op::constant) return false;
    if (expr->op == Op::load && first_index(expr)->op == Op::constant && expr->lanes == 1) return false;
    return statement_uses_.is_shared(expr) ||
           (lazy_depth_ == 0 && is_lasting(expr) && kernel_uses_.is_shared(expr));
  }

  Code code(const Expr& expr) {
    if (const auto found = locals_for(expr).find(expr); found != locals_for(expr).end())
      return {found->second};
    Code value = code_afresh(expr);
    // Long chains are cut, for the reader and for the compiler's stack.
    constexpr size_t longest_expression = 200;
    const bool is_named = locals_for(expr).contains(expr);
    return !is_named && (deserves_local(expr) || value.text.size() > longest_expression)
               ? define_local(expr, value)
               : value;
  }

  Code code_afresh(const Expr& expr) {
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

  std::vector<Code> codes_of(const Expr& expr) {
    return map_to_vector(expr->operands, [&](const Expr& operand) {
      // Inside a conditional operator a load would be guarded, and could not be merged with its repeats.
      const bool would_be_guarded =
          expr->op == Op::select && &operand != expr->operands.data() && operand->reads_data;
      return would_be_guarded ? named(operand) : code(operand);
    });
  }

  /// A conditional operator if neither side needs a local, and otherwise a branch.
  Code choose(const Expr& choice) {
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

  const DeviceKernel& kernel_;
  const Target& target_;
  Prelude& prelude_;
  std::unordered_set<Buffer> fragments_;  ///< The registers that matrix instructions read.
  Analyzer known_;
  Identifiers names_;
  std::unordered_map<Buffer, std::string> buffers_;
  Locals locals_;
  UseCounts kernel_uses_;
  UseCounts statement_uses_;
  std::unordered_map<Expr, bool> is_lasting_;
  int lazy_depth_ = 0;  ///< How many sides of `if_then_else` enclose what is being written.
  size_t depth_ = 1;
  std::string text_;
};

}  // namespace

std::string write_cuda_source(const std::vector<DeviceKernel>& kernels, const Target& target) {
  Prelude prelude;
  std::string definitions;
  for (const DeviceKernel& kernel : kernels)
    definitions += "\n" + KernelWriter(kernel, target, prelude).write();
  return prelude.text() + definitions;
}

}  // namespace heddle::codegen
