#include "runtime/signature.h"

#include <algorithm>
#include <functional>

#include "support/dtype.h"

namespace heddle {

std::string describe_type(const ValueInfo& value) {
  const auto describe = [](const Dim& dim) {
    if (const auto* size = std::get_if<int64_t>(&dim)) return std::to_string(*size);
    const auto& name = std::get<std::string>(dim);
    return name.empty() ? "?" : name;
  };
  return fmt::format("{}[{}]", name_of(value.dtype), value.shape ? join(*value.shape, describe) : "...");
}

namespace runtime {
namespace {

using Problems = std::vector<std::string>;

std::string type_of(const Array& array) { return describe_type(array.dtype(), array.shape()); }

bool fits(const ValueInfo& value, const Array& array) {
  const auto admits = [](const Dim& dim, int64_t size) {
    return std::holds_alternative<std::string>(dim) || std::get<int64_t>(dim) == size;
  };
  return array.dtype() == value.dtype &&
         (!value.shape || std::ranges::equal(*value.shape, array.shape(), admits));
}

const ValueInfo* find_named(std::span<const ValueInfo> values, const std::string& name) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  return found == values.end() ? nullptr : &*found;
}

uintptr_t address_of(const Array& array) { return reinterpret_cast<uintptr_t>(array.data()); }

bool is_aligned(const Array& array) {
  return array.size() == 0 || address_of(array) % size_of(array.dtype()) == 0;
}

bool overlap(const Array& a, const Array& b) {
  return a.device() == b.device() && std::max(address_of(a), address_of(b)) <
                                         std::min(address_of(a) + a.bytes(), address_of(b) + b.bytes());
}

/// Dimensions of one name must be of one size.
void check_named_dims(std::span<const ValueInfo> declared, const Arrays& inputs, Problems& problems) {
  struct Binding {
    int64_t size;
    std::string_view input;
  };
  std::map<std::string_view, Binding> bindings;
  for (const ValueInfo& value : declared) {
    for (size_t axis = 0; value.shape && axis < value.shape->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*value.shape)[axis]);
      if (name == nullptr || name->empty()) continue;
      const int64_t size = inputs.at(value.name).shape()[axis];
      const Binding& first = bindings.try_emplace(*name, Binding{size, value.name}).first->second;
      if (first.size == size) continue;
      problems.push_back(fmt::format(R"(dimension "{}" is {} in input "{}" but {} in input "{}")", *name,
                                     first.size, first.input, size, value.name));
    }
  }
}

void check_output(std::span<const Port> ports, const Bindings& bindings, const std::string& name,
                  const Array& array) {
  const auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) fail("there is no output \"{}\"; the outputs are {}", name, quoted_names(ports));
  if (!bindings.is_known(*port))
    fail("output \"{}\" cannot be given, since its size depends on the data", name);
  const Sizes shape = bindings.shape_of(*port);
  if (array.dtype() != port->dtype || array.shape() != shape) {
    fail("output \"{}\" must be {}, not {}", name, describe_type(port->dtype, shape), type_of(array));
  }
  if (!is_aligned(array)) fail("output \"{}\" is not aligned to the size of its elements", name);
}

}  // namespace

std::vector<ValueInfo> describe_ports(std::span<const Port> ports, std::span<const Dimension> dims) {
  std::vector<ValueInfo> values;
  for (const Port& port : ports) {
    ValueInfo& value = values.emplace_back(ValueInfo{port.name, port.dtype, std::vector<Dim>()});
    for (const Size& size : port.shape) {
      value.shape->push_back(size.as_constant() ? Dim(*size.as_constant()) : Dim(size.to_text(dims)));
      for (const auto& [op, dim] : size.terms()) {
        if (op == Size::Op::dim) value.ranges[dims[dim].name] = {dims[dim].min, dims[dim].max};
      }
    }
  }
  return values;
}

void check_inputs(std::span<const ValueInfo> declared, std::span<const ValueInfo> state,
                  const Arrays& inputs) {
  Problems problems;
  for (const auto& [name, array] : inputs) {
    const ValueInfo* value = find_named(declared, name);
    if (value == nullptr) value = find_named(state, name);
    if (value == nullptr) {
      problems.push_back(
          fmt::format("there is no input \"{}\" (the inputs are {})", name, quoted_names(declared)));
    } else if (!fits(*value, array)) {
      problems.push_back(
          fmt::format("input \"{}\" must be {}, not {}", name, describe_type(*value), type_of(array)));
    } else if (!is_aligned(array)) {
      problems.push_back(fmt::format("input \"{}\" is not aligned to the size of its elements", name));
    }
  }
  for (const ValueInfo& value : declared) {
    if (inputs.contains(value.name)) continue;
    problems.push_back(fmt::format("input \"{}\" ({}) is missing", value.name, describe_type(value)));
  }
  if (problems.empty()) check_named_dims(declared, inputs, problems);
  if (!problems.empty()) throw Error(join(problems, std::identity(), "; "));
}

void complete_outputs(std::span<const Port> ports, const Bindings& bindings, const Arrays& inputs,
                      Arrays& outputs) {
  for (const auto& [name, array] : outputs) {
    check_output(ports, bindings, name, array);
    for (const auto& [other, input] : inputs) {
      if (overlap(array, input)) fail(R"(output "{}" shares memory with input "{}")", name, other);
    }
    for (const auto& [other, output] : outputs) {
      if (name < other && overlap(array, output)) fail(R"(outputs "{}" and "{}" share memory)", name, other);
    }
  }
  for (const Port& port : ports) {
    if (bindings.is_known(port)) outputs.try_emplace(port.name, port.dtype, bindings.shape_of(port));
  }
}

}  // namespace runtime
}  // namespace heddle
