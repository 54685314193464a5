// Names, scopes and control flow. Calls are inlined, and their parameters live in local memory.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <ranges>
#include <set>

#include "emulator/code.h"
#include "emulator/ptx/instructions.h"
#include "support/error.h"

namespace heddle::emulator {
namespace ptx {
namespace {

std::string one_line(const Statement& statement) {
  std::string text;
  for (const char c : statement.text) {
    const bool is_blank = std::isspace(static_cast<unsigned char>(c)) != 0;
    if (!is_blank || !text.ends_with(' ')) text += is_blank ? ' ' : c;
  }
  return fmt::format("{} /* line {} */", text, statement.line);
}

/// The variables in global and constant memory, which all of a module's kernels share.
class GlobalVariables {
 public:
  GlobalVariables(const Module& module, Memory& memory) : module_(module), memory_(memory) {}

  uint64_t address_of(std::string_view name) {
    if (const auto found = addresses_.find(name); found != addresses_.end()) return found->second;
    const auto declared = module_.variables.find(name);
    if (declared == module_.variables.end() || declared->second.is_external) {
      fail("the PTX does not define the variable {}", name);
    }
    const Declaration& variable = declared->second;
    const uint64_t address = memory_.allocate(variable.bytes, std::string(name), variable.space == "const");
    addresses_.emplace(variable.name, address);
    memory_.fill(address, variable.bytes, std::byte{0});
    const size_t element_bytes = (variable.type.bits + 7) / 8;
    for (size_t i = 0; i < variable.initializer.size(); ++i) {
      const Operand& element = variable.initializer[i];
      const uint64_t bits = element.kind == Operand::Kind::name ? address_of(element.name) + element.bits
                                                                : literal_bits(element, variable.type);
      memory_.write(address + i * element_bytes, std::as_bytes(std::span(&bits, 1)).first(element_bytes));
    }
    return address;
  }

 private:
  const Module& module_;
  Memory& memory_;
  std::map<std::string_view, uint64_t> addresses_;
};

class KernelDecoder final : public Names {
 public:
  KernelDecoder(const Module& module, GlobalVariables& globals, const std::string& name)
      : module_(module), globals_(globals), builder_(name, 32), carry_flag_(builder_.new_register()) {}

  Kernel decode(const Function& kernel) && {
    builder_.limit_threads(kernel.max_threads);
    Scope parameters;
    for (const Declaration& parameter : kernel.parameters) {
      parameters.variables[parameter.name] = builder_.constant(
          builder_.add_parameter(std::string(parameter.name), parameter.bytes, parameter.alignment));
    }
    inline_body(kernel, std::move(parameters));
    return std::move(builder_).finish();
  }

  Register value(std::string_view name) override {
    for (Scope& scope : scopes_ | std::views::reverse) {
      if (const auto found = scope.variables.find(name); found != scope.variables.end()) return found->second;
      if (const auto found = find_register(scope, name)) return *found;
    }
    const auto variable = module_.variables.find(name);
    if (variable == module_.variables.end()) return special_register(name);
    if (variable->second.space == "shared") return shared_variable(variable->second);
    return builder_.constant(globals_.address_of(name));
  }

  Register writable(std::string_view name) override {
    if (name == "_") return special::discard;
    for (Scope& scope : scopes_ | std::views::reverse) {
      if (const auto found = find_register(scope, name)) return *found;
    }
    builder_.reject();
  }

  bool is_predicate(Register value) const override { return predicates_.contains(value); }
  Register carry_flag() override { return carry_flag_; }

 private:
  struct Scope {
    std::map<std::string_view, Register> variables;
    std::unordered_map<std::string_view, Register> registers;
    std::map<std::string_view, const Declaration*> register_families;
    std::map<std::string_view, Builder::Label> labels;
    std::map<std::string_view, const Statement*> branch_tables;
  };

  /// The members of a family get their registers when they are first used, because most never are.
  std::optional<Register> find_register(Scope& scope, std::string_view name) {
    if (const auto found = scope.registers.find(name); found != scope.registers.end()) return found->second;
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto family = scope.register_families.find(name.substr(0, digits));
    int64_t index = INT64_MAX;
    std::from_chars(name.data() + digits, name.data() + name.size(), index);
    if (family == scope.register_families.end() || index >= family->second->register_count)
      return std::nullopt;
    return scope.registers[name] = new_register(*family->second);
  }

  Register new_register(const Declaration& declaration) {
    const Register fresh = builder_.new_register();
    if (declaration.type == types::predicate) predicates_.insert(fresh);
    return fresh;
  }

  Register special_register(std::string_view name) {
    constexpr std::array<std::pair<std::string_view, Register>, 4> vectors{
        {{"%tid.", special::thread},
         {"%ntid.", special::block_size},
         {"%ctaid.", special::block},
         {"%nctaid.", special::grid_size}}};
    for (const auto& [prefix, first] : vectors) {
      if (name.starts_with(prefix) && name.size() == prefix.size() + 1 && name.back() >= 'x' &&
          name.back() <= 'z') {
        return first + (name.back() - 'x');
      }
    }
    if (name == "%laneid") return special::lane;
    if (name == "%warpid") return special::warp;
    if (name == "%dynamic_smem_size") return special::dynamic_shared_bytes;
    if (name == "WARP_SZ") return builder_.constant(32);
    const auto shifted = [&](int64_t bits) {
      return builder_.compute("shl", types::u32, {builder_.constant(bits), special::lane});
    };
    if (name == "%lanemask_eq") return shifted(1);
    if (name == "%lanemask_ge") return shifted(-1);
    if (name == "%lanemask_gt") return shifted(-2);
    if (name == "%lanemask_lt") return builder_.compute("not", types::u32, {shifted(-1)});
    if (name == "%lanemask_le") return builder_.compute("not", types::u32, {shifted(-2)});
    builder_.reject();
  }

  Register shared_variable(const Declaration& variable) {
    if (variable.is_external) return builder_.constant(Builder::dynamic_shared_address());
    const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
    if (is_new)
      entry->second = builder_.add_shared(std::string(variable.name), variable.bytes, variable.alignment);
    return builder_.constant(entry->second);
  }

  void declare(const Declaration& declaration) {
    Scope& scope = scopes_.back();
    if (declaration.space == "shared") {
      scope.variables[declaration.name] = shared_variable(declaration);
    } else if (declaration.space == "local" || declaration.space == "param") {
      scope.variables[declaration.name] = builder_.constant(
          builder_.add_local(std::string(declaration.name), declaration.bytes, declaration.alignment));
    } else if (declaration.space != "reg") {
      fail("the emulator does not know .{} variables inside a function, such as {}", declaration.space,
           declaration.name);
    } else if (declaration.register_count > 0) {
      scope.register_families[declaration.name] = &declaration;
    } else {
      scope.registers[declaration.name] = new_register(declaration);
    }
  }

  /// A scope's labels are known throughout it.
  void open_scope(std::span<const Statement> rest) {
    Scope& scope = scopes_.emplace_back();
    int depth = 0;
    for (const Statement& statement : rest) {
      depth +=
          (statement.kind == Statement::Kind::open_scope) - (statement.kind == Statement::Kind::close_scope);
      if (depth == 0) return;
      if (depth == 1 && statement.kind == Statement::Kind::label)
        scope.labels[statement.name] = builder_.new_label();
      if (depth == 1 && statement.kind == Statement::Kind::branch_targets)
        scope.branch_tables[statement.name] = &statement;
    }
  }

  template <class Value>
  Value look_up(std::map<std::string_view, Value> Scope::* table, std::string_view name) {
    for (const Scope& scope : scopes_ | std::views::reverse) {
      if (const auto found = (scope.*table).find(name); found != (scope.*table).end()) return found->second;
    }
    builder_.reject();
  }

  void inline_body(const Function& function, Scope parameters) {
    if (std::ranges::count(callers_, &function) > 0) fail("the emulator cannot run recursive functions");
    callers_.push_back(&function);
    std::vector<Scope> outer = std::exchange(scopes_, {});
    scopes_.push_back(std::move(parameters));
    const Builder::Label end = builder_.new_label();
    for (size_t i = 0; i < function.body.size(); ++i) {
      const Statement& statement = function.body[i];
      switch (statement.kind) {
        case Statement::Kind::open_scope: open_scope(std::span(function.body).subspan(i)); break;
        case Statement::Kind::close_scope: scopes_.pop_back(); break;
        case Statement::Kind::label: builder_.place(look_up(&Scope::labels, statement.name)); break;
        case Statement::Kind::branch_targets: break;
        case Statement::Kind::declaration:
          for (const Declaration& declaration : statement.declarations) declare(declaration);
          break;
        case Statement::Kind::instruction: instruction(statement, end); break;
      }
    }
    builder_.place(end);
    scopes_ = std::move(outer);
    callers_.pop_back();
  }

  void instruction(const Statement& statement, Builder::Label function_end) {
    builder_.begin_source_instruction(one_line(statement));
    const std::string_view opcode = statement.name.substr(0, statement.name.find('.'));
    constexpr std::array control{"bra", "brx", "ret", "exit", "trap", "call"};
    if (std::ranges::find(control, opcode) == control.end()) {
      if (statement.guard) builder_.set_guard(value(statement.guard->name), statement.guard->is_negated);
      return decode_instruction(statement, *this, builder_);
    }

    const std::vector<Operand>& operands = statement.operands;
    if (operands.size() < (opcode == "brx" ? 2U : opcode == "bra" || opcode == "call" ? 1U : 0U))
      builder_.reject();
    const bool is_jump = opcode == "bra" || opcode == "ret";
    const Builder::Label target = opcode == "bra"   ? look_up(&Scope::labels, operands[0].name)
                                  : opcode == "ret" ? function_end
                                                    : builder_.new_label();
    const Builder::Label next = builder_.new_label();
    if (!statement.guard) {
      builder_.jump(target);
    } else if (statement.guard->is_negated) {
      builder_.branch(value(statement.guard->name), next, target);
    } else {
      builder_.branch(value(statement.guard->name), target, next);
    }
    if (!is_jump) builder_.place(target);
    if (opcode == "call") call(operands);
    if (opcode == "brx")
      branch_by_table(value(operands[0].name), *look_up(&Scope::branch_tables, operands[1].name));
    if (opcode == "exit" || opcode == "trap") builder_.stop(opcode == "exit" ? Opcode::exit : Opcode::trap);
    builder_.place(next);
  }

  void branch_by_table(Register index, const Statement& table) {
    for (size_t i = 0; i < table.operands.size(); ++i) {
      const Builder::Label next = builder_.new_label();
      builder_.branch(builder_.compute("eq", types::u32, {index, builder_.constant(i)}),
                      look_up(&Scope::labels, table.operands[i].name), next);
      builder_.place(next);
    }
    builder_.stop(Opcode::trap);
  }

  void call(const std::vector<Operand>& operands) {
    const size_t callee = operands.size() > 1 && operands[0].kind == Operand::Kind::list ? 1 : 0;
    if (operands[callee].name == "__assertfail") return builder_.stop(Opcode::trap);
    const auto found = module_.functions.find(operands[callee].name);
    if (found == module_.functions.end()) builder_.reject();
    Scope parameters;
    const auto bind = [&](const std::vector<Declaration>& formals, const std::vector<Operand>& actuals) {
      if (formals.size() != actuals.size()) builder_.reject();
      for (size_t i = 0; i < formals.size(); ++i) {
        if (formals[i].space != "param") builder_.reject();
        parameters.variables[formals[i].name] = look_up(&Scope::variables, actuals[i].name);
      }
    };
    if (callee == 1) bind(found->second.results, operands[0].parts);
    if (callee + 1 < operands.size()) bind(found->second.parameters, operands[callee + 1].parts);
    inline_body(found->second, std::move(parameters));
  }

  const Module& module_;
  GlobalVariables& globals_;
  Builder builder_;
  Register carry_flag_;
  std::set<Register> predicates_;
  std::vector<Scope> scopes_;
  std::vector<const Function*> callers_;
  std::map<const Declaration*, uint64_t> shared_addresses_;
};

class PtxCode final : public Code {
 public:
  PtxCode(std::string text, Memory& memory)
      : text_(std::move(text)), module_(parse(text_)), globals_(module_, memory) {}

  Kernel decode(const std::string& name) override {
    const auto found = module_.functions.find(name);
    if (found == module_.functions.end() || !found->second.is_kernel) {
      std::vector<std::string_view> names;
      for (const auto& [other, function] : module_.functions) {
        if (function.is_kernel) names.push_back(other);
      }
      fail("the PTX has no kernel \"{}\"; it has [{}]", name, join(names));
    }
    return KernelDecoder(module_, globals_, name).decode(found->second);
  }

 private:
  std::string text_;
  Module module_;
  GlobalVariables globals_;
};

}  // namespace
}  // namespace ptx

std::unique_ptr<Code> read_ptx(std::string text, Memory& memory) {
  return std::make_unique<ptx::PtxCode>(std::move(text), memory);
}

}  // namespace heddle::emulator
