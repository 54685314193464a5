#include "codegen/cuda/source.h"

#include "codegen/atomics.h"
#include "codegen/cuda/value_writer.h"
#include "codegen/device_code.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/matrix_instructions.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

namespace {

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

/// Writes a kernel's signature and statements.
class KernelWriter : ValueWriter {
 public:
  KernelWriter(const DeviceKernel& kernel, const Target& target, Prelude& prelude)
      : ValueWriter(kernel, prelude), target_(target) {}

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
      statement_uses_.add(body[i]);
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
    statement_uses_.add(second);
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

  const Target& target_;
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
