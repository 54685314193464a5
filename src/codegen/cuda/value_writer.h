#pragma once

#include <fmt/core.h>

#include <functional>
#include <unordered_set>

#include "codegen/cuda/identifiers.h"
#include "codegen/cuda/operations.h"
#include "codegen/cuda/use_counts.h"
#include "codegen/cuda/warp_calls.h"
#include "tir/device_kernel.h"

namespace heddle::codegen {

/// Writes a kernel's expressions as CUDA, and decides which of them get a local on a line of their own.
class ValueWriter {
 protected:
  /// The names of the values that are at hand. Those that a store or barrier could change last one statement.
  struct Locals {
    std::unordered_map<tir::Expr, std::string> lasting;
    std::unordered_map<tir::Expr, std::string> fleeting;
  };

  ValueWriter(const tir::DeviceKernel& kernel, Prelude& prelude);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  /// The lines that `part` writes, as the inside of a pair of braces.
  std::string nested(const std::function<void()>& part);
  void write_branch(const Code& condition, const std::string& then_lines, const std::string& else_lines);

  Code code(const tir::Expr& expr);
  /// A constant, or a local that holds the value from here on.
  Code named(const tir::Expr& expr);
  /// All of a statement's value, which nothing can skip, so that a shuffle needs no local.
  Code whole_value(const tir::Expr& value);
  Code element(const tir::Expr& access, std::string_view qualifier);
  std::string first_element(const tir::Expr& access);
  SharedAddress shared_address(const tir::Expr& access);
  static const tir::Expr& first_index(const tir::Expr& access);
  /// Whether a value stays the same for as long as its variables do.
  bool is_lasting(const tir::Expr& expr);

  const tir::DeviceKernel& kernel_;
  Prelude& prelude_;
  std::unordered_set<tir::Buffer> fragments_;  ///< The registers that matrix instructions read.
  tir::Analyzer known_;
  Identifiers names_;
  std::unordered_map<tir::Buffer, std::string> buffers_;
  Locals locals_;
  UseCounts kernel_uses_;
  UseCounts statement_uses_;
  std::string text_;

 private:
  std::unordered_map<tir::Expr, std::string>& locals_for(const tir::Expr& expr);
  std::string local_type(const tir::Expr& expr) const;
  std::string fresh_local(const tir::Expr& expr);
  Code define_local(const tir::Expr& expr, const Code& value);
  bool deserves_local(const tir::Expr& expr);
  Code code_afresh(const tir::Expr& expr);
  std::vector<Code> codes_of(const tir::Expr& expr);
  /// A conditional operator if neither side needs a local, and otherwise a branch.
  Code choose(const tir::Expr& choice);

  std::unordered_map<tir::Expr, bool> is_lasting_;
  int lazy_depth_ = 0;  ///< How many sides of `if_then_else` enclose what is being written.
  size_t depth_ = 1;
};

}  // namespace heddle::codegen
