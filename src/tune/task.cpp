#include "tune/task.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <optional>
#include <stdexcept>

#include "support/containers.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tuning {

using namespace tir;

namespace {

std::string digest_of(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// The printer numbers equal names in the order that it meets them.
Func without_names(Func func) {
  func.name = "kernel";
  Substitution vars;
  for (Var& dim : func.dims) dim = vars[dim] = make_dim("d", dim->range, dim->typical);
  BufferMap buffers;
  for (std::vector<Buffer>* list : {&func.inputs, &func.outputs, &func.temporaries}) {
    for (Buffer& buffer : *list)
      buffer =
          buffers.try_emplace(buffer, "b", buffer.dtype(), substitute(buffer.shape(), vars)).first->second;
  }
  const auto rename = [&](Var& var) { var = vars.try_emplace(var, make_var("i", var->dtype)).first->second; };
  walk(func.body, [&](Stmt& stmt) {
    if (auto* loop = stmt.as<For>()) rename(loop->var);
    if (auto* block = stmt.as<Block>()) {
      block->name = "stage";
      for (Iter& iter : block->iters) rename(iter.var);
    }
  });
  map_exprs(func.body, [&](const Expr& expr) { return replace_buffers(substitute(expr, vars), buffers); });
  return func;
}

}  // namespace

Schedule Task::with(const Choices& choices) const {
  Schedule s = start;
  s.set_choices(choices);
  rule(s);
  return s;
}

std::string key_of(const Task& task) {
  const Func& func = task.start.func();
  std::string text = to_text(without_names(func));
  for (const Var& dim : func.dims) text += fmt::format("{} ", dim->typical);
  for (const Buffer& input : func.inputs)
    text += contains(task.freedoms.constant_inputs, input.name()) ? 'c' : '-';
  for (const Buffer& output : func.outputs)
    text += contains(task.freedoms.internal_outputs, output.name()) ? 'i' : '-';
  return digest_of(text);
}

std::string key_of(const Target& target) {
  if (target.is_gpu()) return target.name;
  return fmt::format("cpu:{} ({}-bit vectors, {} KiB L1, {} KiB L2)", target.cpu, 8 * target.vector_bytes,
                     target.l1_bytes >> 10, target.l2_bytes >> 10);
}

Choices choices_in(const Schedule& s) {
  Choices choices;
  for (const schedule::Parameter& parameter : s.parameters()) {
    if (parameter.value != parameter.default_value) choices[parameter.name] = parameter.value;
  }
  return choices;
}

std::string outline_of(const schedule::Trace& trace) {
  std::string text;
  std::map<std::string, size_t> numbers;
  for (const schedule::Step& step : trace) {
    text += '\n' + step.primitive;
    for (const std::string& arg : step.args) {
      if (arg.find_first_not_of("-0123456789") == std::string::npos) {
        text += ' ' + arg;
      } else if (!arg.starts_with('(')) {  // The terms of an index map are ordered by their names.
        text += fmt::format(" #{}", numbers.try_emplace(arg, numbers.size()).first->second);
      }
    }
  }
  return digest_of(text);
}

bool survives(const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error&) {
  return false;
} catch (const std::logic_error&) {
  return false;
} catch (const std::bad_optional_access&) {
  return false;
}

}  // namespace heddle::tuning
