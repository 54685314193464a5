// From protobuf to the structs of file.h. No other file includes protobuf.

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <onnx/onnx_pb.h>

#include <array>
#include <bit>
#include <climits>
#include <cstring>

#include "importer/context.h"
#include "importer/file.h"
#include "importer/limits.h"
#include "importer/sparse.h"
#include "importer/storage.h"
#include "importer/utf8.h"
#include "support/containers.h"
#include "support/dtype.h"

namespace heddle::importer {
namespace {

static_assert(std::endian::native == std::endian::little, "raw tensor data is used in place");

/// Fields that are newer than the oldest supported ONNX library, which keeps them as unknown fields.
constexpr int node_overload_field = 8;
constexpr int node_metadata_field = 9;
constexpr int function_defaults_field = 11;
constexpr int function_overload_field = 13;

/// A subgraph is three messages deep. This lets one that is nested too far be told from a damaged file.
constexpr int most_message_depth = 8 * most_nesting;
constexpr int most_plausible_ir_version = 99;

/// The serialized values of a field, whether or not the library knows it.
std::vector<std::string> bytes_of_field(const google::protobuf::Message& message, int number) {
  const auto* reflection = message.GetReflection();
  std::vector<std::string> values;
  if (const auto* field = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!field->is_repeated()) return {reflection->GetString(message, field)};
    for (int i = 0; i < reflection->FieldSize(message, field); ++i)
      values.push_back(reflection->GetRepeatedMessage(message, field, i).SerializeAsString());
  }
  const auto& unknown = reflection->GetUnknownFields(message);
  for (int i = 0; i < unknown.field_count(); ++i) {
    const auto& field = unknown.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.emplace_back(field.length_delimited());
  }
  return values;
}

std::string module_of(const onnx::NodeProto& node) {
  for (const std::string& serialized : bytes_of_field(node, node_metadata_field)) {
    onnx::StringStringEntryProto entry;
    if (entry.ParseFromString(serialized) && entry.key() == "pkg.torch.onnx.name_scopes")
      return module_in_scopes(as_utf8(entry.value()));
  }
  return module_in_name(as_utf8(node.name()));
}

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified_name(const std::string& domain, const std::string& name,
                           const std::vector<std::string>& overload) {
  const std::string suffix = overload.empty() || overload.back().empty() ? "" : ":" + overload.back();
  return qualified_op(domain, name) + suffix;
}

template <class Imports>
int default_opset(const Imports& imports, int absent) {
  for (const onnx::OperatorSetIdProto& import : imports) {
    if (!is_default_domain(import.domain())) continue;
    if (import.version() < oldest_opset || import.version() > newest_opset)
      fail("opset {} is not supported; opsets {} to {} are", import.version(), oldest_opset, newest_opset);
    return static_cast<int>(import.version());
  }
  return absent;
}

template <class T, class Repeated>
std::vector<T> to_vector(const Repeated& items) {
  return {items.begin(), items.end()};
}

/// Narrow types are stored in the low bytes of wider numbers.
template <class Repeated>
Array from_numbers(DType dtype, const std::vector<int64_t>& shape, const Repeated& numbers) {
  if (Array(dtype, shape, nullptr).size() != numbers.size())
    fail("{} is given {} elements", describe_type(dtype, shape), numbers.size());
  Array array(dtype, shape);
  auto* target = static_cast<char*>(array.data());
  for (const auto number : numbers) {
    std::memcpy(target, &number, size_of(dtype));
    target += size_of(dtype);
  }
  return array;
}

/// Takes the bytes over, so that weights are never held twice.
Array from_bytes(DType dtype, const std::vector<int64_t>& shape, std::string& bytes) {
  if (const size_t needed = Array(dtype, shape, nullptr).bytes(); needed != bytes.size())
    fail("{} needs {} bytes, but is given {}", describe_type(dtype, shape), needed, bytes.size());
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {dtype, shape, owner->data(), owner};
}

/// Kernels take a boolean to be 0 or 1.
Array with_plain_booleans(const Array& array) {
  if (array.dtype() != DType::boolean) return array;
  Array plain(DType::boolean, array.shape());
  std::ranges::transform(array.elements<uint8_t>(), plain.elements<uint8_t>().begin(),
                         [](uint8_t byte) { return byte != 0; });
  return plain;
}

constexpr auto unknown_sizes = std::to_array<std::string_view>({"?", "None", "-1"});

std::vector<DeclaredDim> read_shape(const onnx::TensorShapeProto& shape) {
  return map_to_vector(shape.dim(), [](const onnx::TensorShapeProto::Dimension& dim) {
    // Some exporters write -1 for a dimension that is open.
    if (dim.has_dim_value() && dim.dim_value() >= 0) return DeclaredDim{.size = dim.dim_value()};
    // Others give every open dimension the same placeholder, which does not mean that they are equal.
    if (contains(unknown_sizes, dim.dim_param())) return DeclaredDim();
    return DeclaredDim{.name = as_utf8(dim.dim_param())};
  });
}

DeclaredValue read_declaration(const onnx::ValueInfoProto& info, bool needs_type) {
  DeclaredValue value{.name = as_utf8(info.name())};
  // An optional input is one that must be given.
  const onnx::TypeProto& kind =
      info.type().has_optional_type() ? info.type().optional_type().elem_type() : info.type();
  const onnx::TypeProto::Tensor& type = kind.tensor_type();
  if (needs_type && !kind.has_tensor_type()) fail("only tensors are supported, and it is not one");
  if (needs_type || type.elem_type() != 0) value.dtype = dtype_of_onnx(type.elem_type());
  if (type.has_shape()) value.shape = read_shape(type.shape());
  return value;
}

/// Early exporters leave the type out.
onnx::AttributeProto::AttributeType type_of(const onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (proto.type() != Proto::UNDEFINED) return proto.type();
  if (proto.has_i()) return Proto::INT;
  if (proto.has_f()) return Proto::FLOAT;
  if (proto.has_s()) return Proto::STRING;
  if (proto.has_t()) return Proto::TENSOR;
  if (proto.has_g()) return Proto::GRAPH;
  if (proto.floats_size() > 0) return Proto::FLOATS;
  return proto.strings_size() > 0 ? Proto::STRINGS : Proto::INTS;
}

class Reader {
 public:
  explicit Reader(std::optional<std::filesystem::path> path) : path_(std::move(path)) {}

  File read(onnx::ModelProto& model) {
    const int model_opset = default_opset(model.opset_import(), 0);
    opset_ = model_opset;
    File file{.graph = read(*model.mutable_graph())};
    for (onnx::FunctionProto& function : *model.mutable_functions()) {
      const std::string name = qualified_name(function.domain(), function.name(),
                                              bytes_of_field(function, function_overload_field));
      file.functions[name] = with_context(fmt::format("function \"{}\"", name), [&] {
        opset_ = default_opset(function.opset_import(), model_opset);
        return read(function);
      });
    }
    return file;
  }

 private:
  FileGraph read(onnx::GraphProto& proto) {
    FileGraph graph;
    for (onnx::TensorProto& tensor : *proto.mutable_initializer()) {
      graph.initializers[as_utf8(tensor.name())] =
          with_context(fmt::format("initializer \"{}\"", tensor.name()), [&] { return read(tensor); });
    }
    for (onnx::SparseTensorProto& tensor : *proto.mutable_sparse_initializer()) {
      const std::string name = as_utf8(tensor.values().name());
      graph.initializers[name] =
          with_context(fmt::format("initializer \"{}\"", name), [&] { return read(tensor); });
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (graph.initializers.contains(as_utf8(input.name()))) continue;
      graph.inputs.push_back(with_context(fmt::format("input \"{}\"", input.name()),
                                          [&] { return read_declaration(input, depth_ == 0); }));
    }
    for (const onnx::ValueInfoProto& output : proto.output()) {
      graph.outputs.push_back(with_context(fmt::format("output \"{}\"", output.name()),
                                           [&] { return read_declaration(output, false); }));
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(read(node));
    return graph;
  }

  FileFunction read(onnx::FunctionProto& proto) {
    FileFunction function{map_to_vector(proto.input(), as_utf8), map_to_vector(proto.output(), as_utf8)};
    for (const std::string& serialized : bytes_of_field(proto, function_defaults_field)) {
      onnx::AttributeProto attribute;
      if (!attribute.ParseFromString(serialized)) fail("the default of an attribute is damaged");
      function.defaults[attribute.name()] = read(attribute);
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) function.nodes.push_back(read(node));
    return function;
  }

  FileNode read(onnx::NodeProto& proto) {
    FileNode node{
        .name = as_utf8(proto.name()),
        .op = qualified_name(proto.domain(), proto.op_type(), bytes_of_field(proto, node_overload_field)),
        .opset = opset_,
        .inputs = map_to_vector(proto.input(), as_utf8),
        .outputs = map_to_vector(proto.output(), as_utf8),
        .module = module_of(proto)};
    with_context(describe(node), [&] {
      if (opset_ == 0 && is_default_domain(proto.domain()))
        fail("the model does not say which opset it uses");
      for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
        if (!node.attributes.try_emplace(attribute.name(), read(attribute)).second)
          fail("attribute {} is given twice", attribute.name());
      }
    });
    return node;
  }

  FileAttribute read(onnx::AttributeProto& proto) {
    if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
    switch (type_of(proto)) {
      case onnx::AttributeProto::INT: return int64_t{proto.i()};
      case onnx::AttributeProto::FLOAT: return double{proto.f()};
      case onnx::AttributeProto::STRING: return proto.s();
      case onnx::AttributeProto::TENSOR: return read(*proto.mutable_t());
      case onnx::AttributeProto::SPARSE_TENSOR: return read(*proto.mutable_sparse_tensor());
      case onnx::AttributeProto::INTS: return to_vector<int64_t>(proto.ints());
      case onnx::AttributeProto::FLOATS: return to_vector<double>(proto.floats());
      case onnx::AttributeProto::STRINGS: return to_vector<std::string>(proto.strings());
      case onnx::AttributeProto::GRAPH: {
        ++depth_;
        Subgraph subgraph = std::make_shared<const FileGraph>(read(*proto.mutable_g()));
        --depth_;
        return subgraph;
      }
      default: return std::monostate();
    }
  }

  Array read(onnx::TensorProto& proto) const { return with_plain_booleans(read_elements(proto)); }

  Array read(onnx::SparseTensorProto& proto) const {
    return to_dense(to_vector<int64_t>(proto.dims()), read(*proto.mutable_values()),
                    read(*proto.mutable_indices()));
  }

  Array read_elements(onnx::TensorProto& proto) const {
    const DType dtype = dtype_of_onnx(proto.data_type());
    const auto shape = to_vector<int64_t>(proto.dims());
    if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
      if (!path_) fail("its data is in another file, so the model must be given by its path");
      std::map<std::string, std::string> entries;
      for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
      return load_external(*path_, entries, dtype, shape);
    }
    if (proto.has_raw_data()) return from_bytes(dtype, shape, *proto.mutable_raw_data());
    onnx::TensorProto numbers;  // Frees them on return.
    numbers.mutable_float_data()->Swap(proto.mutable_float_data());
    switch (dtype) {
      case DType::f32: return from_numbers(dtype, shape, numbers.float_data());
      case DType::f64: return from_numbers(dtype, shape, proto.double_data());
      case DType::i64: return from_numbers(dtype, shape, proto.int64_data());
      case DType::u32:
      case DType::u64: return from_numbers(dtype, shape, proto.uint64_data());
      default: return from_numbers(dtype, shape, proto.int32_data());
    }
  }

  std::optional<std::filesystem::path> path_;
  int opset_ = 0;
  int depth_ = 0;  ///< Of subgraphs, whose inputs need no declared type.
};

/// Files that get mistaken for models.
void refuse_other_formats(const std::string& what, std::string_view start) {
  struct Format {
    size_t offset;
    std::string_view signature;
    std::string_view name;
  };
  static constexpr auto formats = std::to_array<Format>({
      {0, "\x89HEDDLE", "a module that is already compiled"},
      {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {0, "\x1f\x8b", "compressed with gzip"},
      {0, "<!", "a web page"},
      {0, "<html", "a web page"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0, "GGUF", "in GGUF format"},
      {4, "ORTM", "in ONNX Runtime's own format"},
      {4, "TFL3", "a TensorFlow Lite model"},
      {4, std::string_view("\0\0\0\0{\"", 6), "in safetensors format"},
  });
  for (const auto& [offset, signature, name] : formats) {
    if (start.substr(std::min(offset, start.size())).starts_with(signature))
      fail("{} is not an ONNX model: it is {}", what, name);
  }
}

/// `what` names the model in errors.
void parse_model(onnx::ModelProto& model, const std::string& what, int64_t size,
                 google::protobuf::io::ZeroCopyInputStream&& bytes) {
  if (size == 0) fail("{} is empty", what);
  if (size > INT_MAX) fail("{} is not an ONNX model: one over 2 GB keeps its weights as external data", what);
  google::protobuf::io::CodedInputStream stream(&bytes);
  stream.SetRecursionLimit(most_message_depth);
  const bool is_whole = model.ParseFromCodedStream(&stream) && stream.ConsumedEntireMessage();
  const bool starts_as_a_model = model.ir_version() > 0 && model.ir_version() <= most_plausible_ir_version;
  if (!is_whole && starts_as_a_model) fail("{} is truncated or damaged", what);
  if (!is_whole || !model.has_graph()) fail("{} is not an ONNX model", what);
}

}  // namespace

std::string qualified_op(const std::string& domain, const std::string& type) {
  return is_default_domain(domain) ? type : domain + "." + type;
}

File read_file(const std::filesystem::path& path) {
  const InputFile file(path);
  const std::string what = fmt::format("\"{}\"", path.string());
  refuse_other_formats(what, file.start());
  onnx::ModelProto model;
  parse_model(model, what, file.size(), google::protobuf::io::FileInputStream(file.descriptor()));
  return Reader(path).read(model);
}

File parse_file(std::string_view serialized) {
  onnx::ModelProto model;
  parse_model(model, "the model", std::ssize(serialized),
              google::protobuf::io::ArrayInputStream(serialized.data(), static_cast<int>(serialized.size())));
  return Reader(std::nullopt).read(model);
}

}  // namespace heddle::importer
