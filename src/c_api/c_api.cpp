#include "heddle/c_api.h"

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "heddle/dlpack.h"
#include "heddle/runtime.h"
#include "support/containers.h"
#include "support/error.h"

struct HeddleModule {
  /// Owns what a `HeddleValueInfo` points to.
  struct Value {
    std::string name;
    heddle::DType dtype;
    std::vector<int64_t> shape;
  };

  heddle::Module module;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

struct HeddleContext {
  heddle::Context context;
  std::vector<std::string> output_names;
};

namespace heddle {
namespace {

using Value = HeddleModule::Value;

class WrongCall : public Error {
 public:
  using Error::Error;
};

thread_local std::string last_error;

HeddleStatus failing(HeddleStatus status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

template <class Call>
HeddleStatus status_of(const Call& call) noexcept {
  try {
    call();
    return HEDDLE_OK;
  } catch (const WrongCall& error) {
    return failing(HEDDLE_WRONG_CALL, error.what());
  } catch (const MissingDeviceError& error) {
    return failing(HEDDLE_MISSING_DEVICE, error.what());
  } catch (const std::exception& error) {
    return failing(HEDDLE_FAILED, error.what());
  } catch (...) {
    return failing(HEDDLE_FAILED, "an unknown failure");
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw WrongCall(fmt::format("{} is null", name));
  return pointer;
}

std::vector<Value> describe_all(const std::vector<ValueInfo>& values) {
  const auto size_or_open = [](const Dim& dim) {
    return std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : -1;
  };
  return map_to_vector(values, [&](const ValueInfo& value) {
    return Value{value.name, value.dtype, map_to_vector(value.shape.value(), size_or_open)};
  });
}

void describe(const std::vector<Value>& values, size_t index, const char* role, HeddleValueInfo* info) {
  if (index >= values.size())
    throw WrongCall(fmt::format("there is no {} {}; the module has {}", role, index, values.size()));
  const Value& value = values[index];
  *required(info, "info") = {value.name.c_str(), to_dlpack(value.dtype),
                             static_cast<int32_t>(value.shape.size()), value.shape.data()};
}

Arrays view_all(const HeddleArgument* arguments, size_t count, const char* role) {
  Arrays arrays;
  for (const auto& [name, tensor] :
       std::span(count > 0 ? required(arguments, "a list of tensors") : nullptr, count)) {
    required(name, "a tensor's name");
    try {
      if (!arrays.emplace(name, from_dlpack(*required(tensor, "it"))).second) fail("it is given twice");
    } catch (const Error& error) {
      throw WrongCall(fmt::format("{} \"{}\": {}", role, name, error.what()));
    }
  }
  return arrays;
}

void run(HeddleContext& self, const Arrays& inputs, const Arrays& given, DLManagedTensor** results,
         std::optional<uintptr_t> stream) {
  const Arrays outputs = stream ? self.context.run(inputs, given, *stream) : self.context.run(inputs, given);
  if (results == nullptr) return;
  // The caller gets all of them or none.
  const auto release = [](DLManagedTensor* tensor) { tensor->deleter(tensor); };
  using Tensor = std::unique_ptr<DLManagedTensor, void (*)(DLManagedTensor*)>;
  std::vector<Tensor> tensors = map_to_vector(self.output_names, [&](const std::string& name) {
    return Tensor(given.contains(name) ? nullptr : to_dlpack(outputs.at(name)), release);
  });
  for (Tensor& tensor : tensors) *results++ = tensor.release();
}

}  // namespace
}  // namespace heddle

using heddle::describe_all;
using heddle::required;
using heddle::status_of;
using heddle::view_all;

const char* heddle_last_error() { return heddle::last_error.c_str(); }

HeddleStatus heddle_module_load(const char* path, HeddleModule** module) {
  return status_of([&] {
    required(module, "module");
    const heddle::Module loaded = heddle::load(required(path, "path"));
    *module = new HeddleModule{loaded, describe_all(loaded.inputs()), describe_all(loaded.outputs())};
  });
}

void heddle_module_free(HeddleModule* module) { delete module; }

size_t heddle_module_input_count(const HeddleModule* module) {
  return module != nullptr ? module->inputs.size() : 0;
}

size_t heddle_module_output_count(const HeddleModule* module) {
  return module != nullptr ? module->outputs.size() : 0;
}

HeddleStatus heddle_module_input(const HeddleModule* module, size_t index, HeddleValueInfo* info) {
  return status_of([&] { heddle::describe(required(module, "module")->inputs, index, "input", info); });
}

HeddleStatus heddle_module_output(const HeddleModule* module, size_t index, HeddleValueInfo* info) {
  return status_of([&] { heddle::describe(required(module, "module")->outputs, index, "output", info); });
}

HeddleStatus heddle_context_create(const HeddleModule* module, const char* device, int threads,
                                   HeddleContext** context) {
  return status_of([&] {
    required(module, "module");
    required(context, "context");
    heddle::RunOptions options;
    if (device != nullptr) options.device = device;
    if (threads != 0) options.threads = threads;
    *context = new HeddleContext{module->module.context(options),
                                 heddle::map_to_vector(module->outputs, &heddle::Value::name)};
  });
}

void heddle_context_free(HeddleContext* context) { delete context; }

const char* heddle_context_device(const HeddleContext* context) {
  return context != nullptr ? context->context.device().c_str() : "";
}

HeddleStatus heddle_context_run(HeddleContext* context, const HeddleArgument* inputs, size_t input_count,
                                const HeddleArgument* outputs, size_t output_count,
                                DLManagedTensor** results) {
  return status_of([&] {
    heddle::run(*required(context, "context"), view_all(inputs, input_count, "input"),
                view_all(outputs, output_count, "output"), results, std::nullopt);
  });
}

HeddleStatus heddle_context_run_in_stream(HeddleContext* context, const HeddleArgument* inputs,
                                          size_t input_count, const HeddleArgument* outputs,
                                          size_t output_count, DLManagedTensor** results, void* stream) {
  return status_of([&] {
    heddle::run(*required(context, "context"), view_all(inputs, input_count, "input"),
                view_all(outputs, output_count, "output"), results, reinterpret_cast<uintptr_t>(stream));
  });
}

HeddleStatus heddle_context_wait(HeddleContext* context) {
  return status_of([&] { required(context, "context")->context.wait(); });
}

HeddleStatus heddle_context_reset(HeddleContext* context) {
  return status_of([&] { required(context, "context")->context.reset(); });
}
