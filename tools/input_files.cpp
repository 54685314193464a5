#include "input_files.h"

#include <fmt/format.h>
#include <minizip/unzip.h>

#include <array>
#include <fstream>

#include "command_line.h"
#include "files.h"
#include "heddle/npy.h"
#include "tensor_proto.h"

namespace heddle::tools {
namespace {

namespace fs = std::filesystem;

/// Grows as it reads, since a damaged archive may claim any size.
std::string read_member(unzFile archive) {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0 && (count = unzReadCurrentFile(archive, chunk.data(), chunk.size())) > 0)
    bytes.append(chunk.data(), count);
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK) throw Error("the archive is damaged");
  return bytes;
}

Arrays read_npz(const fs::path& path) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) throw Error("it is not a whole .npz file");
  Arrays arrays;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    std::string name(UINT16_MAX, '\0');
    unz_file_info64 info{};
    if (status != UNZ_OK || unzGetCurrentFileInfo64(archive.get(), &info, name.data(), name.size(), nullptr,
                                                    0, nullptr, 0) != UNZ_OK)
      throw Error("the archive is damaged");
    name.resize(info.size_filename);
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    arrays[name] = parse_npy(read_member(archive.get()));
  }
  return arrays;
}

/// An array that the file does not name has an empty name.
Arrays read_arrays(const fs::path& path) {
  if (path.extension() != ".npz" && path.extension() != ".pb") return {{"", load_npy(path)}};
  if (!std::ifstream(path))
    throw Error(fmt::format("cannot read \"{}\": {}", path.string(), std::generic_category().message(errno)));
  try {
    return path.extension() == ".npz" ? read_npz(path) : Arrays{parse_tensor_proto(read_file(path))};
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read \"{}\": {}", path.string(), error.what()));
  }
}

Arrays load_input(const std::string& argument) {
  std::error_code error;
  const size_t equals = fs::is_regular_file(argument, error) ? std::string::npos : argument.find('=');
  if (equals == std::string::npos || equals == 0) {
    const bool may_hold_names = argument.ends_with(".npz") || argument.ends_with(".pb");
    Arrays arrays = may_hold_names ? read_arrays(argument) : Arrays{{"", Array()}};
    if (arrays.contains("")) throw UsageError(fmt::format("--input takes NAME=VALUE, not \"{}\"", argument));
    return arrays;
  }
  const std::string name = argument.substr(0, equals);
  const std::string path = argument.substr(equals + 1);
  const Arrays arrays = read_arrays(path);
  if (arrays.size() == 1) return {{name, arrays.begin()->second}};
  if (arrays.contains(name)) return {{name, arrays.at(name)}};
  std::vector<std::string> names;
  for (const auto& [other, array] : arrays) names.push_back('"' + other + '"');
  throw Error(fmt::format(R"("{}" has no array "{}"; it has {})", path, name, fmt::join(names, ", ")));
}

}  // namespace

Arrays load_inputs(const std::vector<std::string>& arguments) {
  Arrays inputs;
  for (const std::string& argument : arguments) {
    Arrays more = load_input(argument);
    inputs.merge(more);
    if (!more.empty()) throw UsageError(fmt::format("--input gives \"{}\" twice", more.begin()->first));
  }
  return inputs;
}

}  // namespace heddle::tools
