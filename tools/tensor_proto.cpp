#include "tensor_proto.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "heddle/error.h"
#include "onnx_writer.h"

namespace heddle::tools {
namespace {

// The numbers of fields in onnx.proto.
enum Field : uint8_t {
  dims = 1,
  data_type = 2,
  floats = 4,
  int32s = 5,
  int64s = 7,
  name = 8,
  raw = 9,
  doubles = 10,
  uint64s = 11,
  external = 13
};
enum WireType : uint8_t { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };

[[noreturn]] void reject() { throw Error("it is not a whole ONNX tensor"); }

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) reject();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(bytes, 1)[0]);
    value |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return value;
  }
  reject();
}

/// A repeated number reads the same whether it is packed or not.
std::string_view take_payload(std::string_view& bytes, uint64_t wire_type) {
  const std::string_view start = bytes;
  switch (wire_type) {
    case varint: take_varint(bytes); return start.substr(0, start.size() - bytes.size());
    case fixed64: return take(bytes, 8);
    case fixed32: return take(bytes, 4);
    case delimited: return take(bytes, take_varint(bytes));
    default: reject();
  }
}

DType dtype_numbered(uint64_t number) {
  if (number == 0) reject();
  for (int i = 0; i <= static_cast<int>(DType::f64); ++i) {
    if (std::cmp_equal(onnx_type(static_cast<DType>(i)), number)) return static_cast<DType>(i);
  }
  throw Error(fmt::format("its element type, number {}, is not a plain integer, float or bool", number));
}

}  // namespace

std::pair<std::string, Array> parse_tensor_proto(std::string_view bytes) {
  std::string tensor_name;
  std::vector<int64_t> shape;
  uint64_t type_number = 0;
  std::string elements;
  std::vector<uint64_t> integers;
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes);
    std::string_view payload = take_payload(bytes, tag & 7);
    switch (tag >> 3) {
      case name: tensor_name = payload; break;
      case data_type: type_number = take_varint(payload); break;
      case dims:
        while (!payload.empty()) shape.push_back(static_cast<int64_t>(take_varint(payload)));
        break;
      case raw:
      case floats:
      case doubles: elements += payload; break;
      case int32s:
      case int64s:
      case uint64s:
        while (!payload.empty()) integers.push_back(take_varint(payload));
        break;
      case external: throw Error("its data is in another file");
      default: break;
    }
  }
  const DType dtype = dtype_numbered(type_number);
  for (const uint64_t& integer : integers)
    elements.append(reinterpret_cast<const char*>(&integer), size_of(dtype));
  if (Array(dtype, shape, nullptr).bytes() != elements.size()) reject();
  Array array(dtype, shape);
  std::ranges::copy(elements, static_cast<char*>(array.data()));
  return {tensor_name, array};
}

}  // namespace heddle::tools
