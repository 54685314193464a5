#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "heddle/compute.h"
#include "heddle/kernel.h"
#include "schedule/schedule.h"
#include "support/target.h"

/// What stands behind the public handles of heddle/compute.h and heddle/kernel.h.
namespace heddle::kernel {

struct Expr::Data {
  /// An axis that no reduction has bound yet.
  struct FreeAxis {
    tir::Axis axis;
    int64_t birth = 0;  ///< A nested reduction is stored with the oldest axis outermost.
  };

  tir::Expr expr;
  std::vector<FreeAxis> axes;  ///< Oldest first.
};

struct Tensor::Data {
  tir::Buffer buffer;
};

struct Schedule::Data {
  Target target;
  schedule::Schedule steps;
};

/// Throws unless a symbolic extent is declared with sizes that a kernel can have.
void require_usable_range(const tir::Var& dim);

/// Throws on a name that is not one of the function's dimensions, or a size outside its range.
void require_in_range(const tir::Func& func, const std::map<std::string, int64_t>& sizes);

/// Whether schedule steps apply to the function, and it then writes all its outputs.
bool is_unscheduled_definition(const tir::Func& func);

void apply_default_rule(schedule::Schedule& s, const Target& target);
/// Lets a user's rule take its steps on `s`, through a handle that it may keep.
void apply_rule(const Rule& rule, schedule::Schedule& s, const Target& target);

}  // namespace heddle::kernel
