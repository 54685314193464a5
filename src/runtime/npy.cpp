#include "heddle/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "runtime/file.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/math.h"

namespace heddle {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  DType dtype;
  std::string_view code;
};

// NumPy has no bfloat16 of its own, and saves that of ml_dtypes as two raw bytes.
constexpr auto type_codes = std::to_array<TypeCode>({{DType::boolean, "b1"},
                                                     {DType::i8, "i1"},
                                                     {DType::i16, "i2"},
                                                     {DType::i32, "i4"},
                                                     {DType::i64, "i8"},
                                                     {DType::u8, "u1"},
                                                     {DType::u16, "u2"},
                                                     {DType::u32, "u4"},
                                                     {DType::u64, "u8"},
                                                     {DType::f16, "f2"},
                                                     {DType::bf16, "V2"},
                                                     {DType::f32, "f4"},
                                                     {DType::f64, "f8"}});

struct Header {
  DType dtype = DType::f32;
  std::vector<int64_t> shape;
  bool is_big_endian = false;
  bool is_column_major = false;
};

std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail("it is truncated");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

void skip_any_of(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The text from a key's value to the end of the header, which is a Python dictionary.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t position = dictionary.find(key);
  if (position == std::string_view::npos) fail("its header has no {}", key);
  dictionary.remove_prefix(position + key.size());
  skip_any_of(dictionary, "'\": ");
  return dictionary;
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (skip_any_of(text, "( "); !text.starts_with(')'); skip_any_of(text, "L, ")) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("its shape is malformed");
    text.remove_prefix(end - text.data());
  }
  return shape;
}

Header take_header(std::string_view& bytes) {
  if (!bytes.starts_with(magic)) fail("it is not a .npy file");
  take(bytes, magic.size());
  const int version = static_cast<unsigned char>(take(bytes, 2).front());
  if (version < 1 || version > 3) fail("version {} of the .npy format is unknown", version);
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view dictionary = take(bytes, length);

  std::string_view code = value_of(dictionary, "descr");
  const bool is_big_endian = code.starts_with('>');
  skip_any_of(code, "<>|=");
  code = code.substr(0, code.find_first_of("'\""));
  const auto* type = std::ranges::find(type_codes, code, &TypeCode::code);
  if (type == type_codes.end()) fail("its element type \"{}\" is not a plain integer, float or bool", code);
  return {.dtype = type->dtype,
          .shape = parse_shape(value_of(dictionary, "shape")),
          .is_big_endian = is_big_endian,
          .is_column_major = value_of(dictionary, "fortran_order").starts_with("True")};
}

void copy_from_column_major(std::string_view source, const Array& array) {
  const size_t element_bytes = size_of(array.dtype());
  for (int64_t position = 0; position < array.size(); ++position) {
    int64_t rest = position;
    int64_t transposed = 0;
    for (const int64_t extent : array.shape()) {
      transposed = transposed * extent + rest % extent;
      rest /= extent;
    }
    source.copy(static_cast<char*>(array.data()) + transposed * element_bytes, element_bytes,
                position * element_bytes);
  }
}

void swap_byte_order(const Array& array) {
  const size_t element_bytes = size_of(array.dtype());
  char* data = static_cast<char*>(array.data());
  for (size_t at = 0; at < array.bytes(); at += element_bytes)
    std::reverse(data + at, data + at + element_bytes);
}

std::string header_for(const Array& array) {
  const std::string dictionary =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                  std::ranges::find(type_codes, array.dtype(), &TypeCode::dtype)->code, join(array.shape()),
                  array.shape().size() == 1 ? "," : "");
  constexpr int64_t prefix_bytes = 10;
  const int64_t length = round_up(prefix_bytes + std::ssize(dictionary) + 1, 64) - prefix_bytes;
  const std::string version_and_length{1, 0, static_cast<char>(length & 0xff),
                                       static_cast<char>(length >> 8)};
  return std::string(magic) + version_and_length + fmt::format("{:<{}}\n", dictionary, length - 1);
}

}  // namespace

Array parse_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  // Measured before allocating, since a damaged header may claim any size.
  const std::string_view elements = take(bytes, Array(header.dtype, header.shape, nullptr).bytes());
  Array array(header.dtype, header.shape);
  if (header.is_column_major) {
    copy_from_column_major(elements, array);
  } else {
    std::ranges::copy(elements, static_cast<char*>(array.data()));
  }
  if (header.is_big_endian) swap_byte_order(array);
  return array;
}

Array load_npy(const std::filesystem::path& path) {
  const Array file = runtime::map_file(path);
  try {
    return parse_npy(runtime::bytes_of(file));
  } catch (const Error& error) {
    fail("cannot read \"{}\": {}", path.string(), error.what());
  }
}

void save_npy(const std::filesystem::path& path, const Array& array) {
  if (!array.is_on_host()) fail("cannot save an array that is on \"{}\"", name_of(array.device()));
  runtime::AtomicFile file(path);
  file.append(header_for(array));
  file.append(runtime::bytes_of(array));
  file.commit();
}

}  // namespace heddle
