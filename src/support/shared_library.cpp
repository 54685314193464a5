#include "support/shared_library.h"

#include <dlfcn.h>

namespace heddle {

SharedLibrary::SharedLibrary(const std::vector<std::string>& files, Symbols symbols) {
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | (symbols == Symbols::global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (is_open()) {
      file_ = file;
      return;
    }
    if (problem_.empty()) problem_ = dlerror();
  }
}

void* SharedLibrary::find(const char* symbol) const { return is_open() ? dlsym(handle_, symbol) : nullptr; }

}  // namespace heddle
