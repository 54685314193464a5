#include "runtime/library.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "runtime/cpu_features.h"
#include "runtime/file.h"
#include "support/error.h"
#include "support/system_error.h"

namespace heddle::runtime {
namespace {

/// Given a path that it has loaded before, `dlopen` returns the old code, and descriptor numbers come round
/// again. So the path spells out the file's inode number, in steps that lead nowhere: "./" and ".//".
std::string unique_path(int descriptor, ino_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 == 0 ? "./" : ".//";
  return path + std::to_string(descriptor);
}

void* open_library(const Code& code) {
  require_runnable(code);
  const Descriptor file(memfd_create("heddle-kernels", MFD_CLOEXEC));
  struct stat status{};
  if (!file.is_open() || !file.write_at(0, code.library) || fstat(file.number(), &status) != 0) {
    fail("cannot load the module's kernels: {}", last_system_error());
  }
  const std::string path = unique_path(file.number(), status.st_ino);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    std::string_view reason = dlerror();
    if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
    fail("cannot load the module's kernels: {}", reason);
  }
  return handle;
}

}  // namespace

Library::Library(const Code& code) : handle_(open_library(code), dlclose) {}

Kernel Library::kernel(const std::string& symbol) const {
  void* address = dlsym(handle_.get(), symbol.c_str());
  if (address == nullptr) fail("the module's code has no kernel \"{}\"", symbol);
  return reinterpret_cast<Kernel>(address);
}

}  // namespace heddle::runtime
