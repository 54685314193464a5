#pragma once

#include <string>
#include <vector>

namespace heddle {

/// A library that Heddle can do without, opened at run time. It stays loaded, since few survive being
/// unloaded.
class SharedLibrary {
 public:
  enum class Symbols : bool { own, global };

  /// Opens the first of `files` that it can.
  explicit SharedLibrary(const std::vector<std::string>& files, Symbols symbols = Symbols::own);

  bool is_open() const { return handle_ != nullptr; }
  /// The one that opened.
  const std::string& file() const { return file_; }
  /// Why the first of them did not open.
  const std::string& problem() const { return problem_; }
  /// Null if there is no such symbol, or no library.
  void* find(const char* symbol) const;

 private:
  void* handle_ = nullptr;
  std::string file_;
  std::string problem_;
};

}  // namespace heddle
