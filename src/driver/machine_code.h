#pragma once

#include "driver/dumper.h"
#include "runtime/program.h"
#include "support/target.h"
#include "tir/stmt.h"

namespace heddle::driver {

/// How to run one function. Buffers go by name.
struct CallSequence {
  struct Call {
    std::string symbol;
    std::vector<std::string> buffers;
    tir::Expr blocks = 0;
    int64_t threads = 0;
    std::vector<tir::Var> dims;
    int64_t shared_bytes = 0;  ///< Dynamic shared memory, which the launch asks for.
  };
  std::vector<tir::Var> dims;  ///< The function's.
  std::vector<Call> calls;
  std::map<std::string, int64_t>
      workspace_bytes;  ///< For the buffers that are not the function's parameters.
};

struct MachineCode {
  runtime::Code code;
  std::vector<CallSequence> sequences;  ///< One for each function.
  std::string source;
  std::string assembly;
};

/// The target of that name. One that names no architecture, such as "cuda", takes this machine's device.
Target resolve_target(const std::string& name);

/// Lowers and compiles scheduled functions.
MachineCode generate_code(const std::vector<tir::Func>& scheduled, const Target& target, Dumper& dump);

}  // namespace heddle::driver
