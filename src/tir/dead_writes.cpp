#include <algorithm>
#include <unordered_set>

#include "support/containers.h"
#include "tir/barriers.h"
#include "tir/procedure.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

class DeadWriteRemover {
 public:
  explicit DeadWriteRemover(Func& func) : live_(func.outputs.begin(), func.outputs.end()) {
    for (size_t known = 0; known != live_.size();) {
      known = live_.size();
      mark(func.body);
    }
    sweep(func.body);
    std::erase_if(func.temporaries, [&](const Buffer& buffer) { return !live_.contains(buffer); });
  }

 private:
  bool is_live(const Expr& element) const { return live_.contains(element->buffer); }

  /// Returns whether anything in the body is needed.
  bool mark(Body& body) {
    bool any = false;
    for (Stmt& stmt : body) {
      const std::vector<Expr> targets = targets_of(stmt);
      bool is_needed =
          has_barrier(stmt) || std::ranges::any_of(targets, [&](auto& one) { return is_live(one); });
      for (Body* inner : bodies_of(stmt)) is_needed |= mark(*inner);
      if (!is_needed) continue;
      for (const Expr& element : concatenate(targets, reads_of(stmt))) live_.insert(element->buffer);
      any = true;
    }
    return any;
  }

  void sweep(Body& body) const {
    Body kept;
    for (Stmt& stmt : body) {
      for (Body* inner : bodies_of(stmt)) sweep(*inner);
      if (auto* allocate = stmt.as<Allocate>(); allocate != nullptr && !live_.contains(allocate->buffer)) {
        std::ranges::move(allocate->body, std::back_inserter(kept));
      } else if (has_effect(stmt)) {
        kept.push_back(std::move(stmt));
      }
    }
    body = std::move(kept);
  }

  bool has_effect(Stmt& stmt) const {
    return has_barrier(stmt) ||
           std::ranges::any_of(targets_of(stmt), [&](auto& one) { return is_live(one); }) ||
           std::ranges::any_of(bodies_of(stmt), [](const Body* inner) { return !inner->empty(); });
  }

  std::unordered_set<Buffer> live_;
};

}  // namespace

void remove_dead_writes(Func& func) { const DeadWriteRemover remover(func); }

}  // namespace heddle::tir
