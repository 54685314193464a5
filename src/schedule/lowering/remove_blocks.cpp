#include "schedule/lowering/passes.h"
#include "schedule/nest.h"
#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

Stmt to_store(const Block& block) {
  const Substitution bindings = bindings_of(block);
  const std::vector<Expr> targets =
      substitute(map_to_vector(block.assignments, &Assignment::target), bindings);
  std::vector<Expr> values = substitute(map_to_vector(block.assignments, &Assignment::value), bindings);
  if (block.combiner) values = (*block.combiner)(targets, values);
  Store store;
  for (size_t i = 0; i < targets.size(); ++i) store.assignments.push_back({targets[i], values[i]});
  return If{block.predicate, {std::move(store)}};
}

}  // namespace

void remove_blocks(Func& func) {
  NameSupply loop_names;
  for (const std::string& name : map_to_vector(blocks_in(func.body), &Block::name)) {
    const Site site = find_block(func, name);
    if (!site.block().initializes) continue;
    const auto depth = first_reduction_depth(site);
    if (!depth)
      fail("block {} must be directly inside its reduction loops, or leave its initialisation to others",
           name);
    split_off_init(func, site, *depth, "", loop_names);
  }
  walk(func.body, [](Stmt& stmt) {
    if (const auto* block = stmt.as<Block>()) stmt = to_store(*block);
  });
}

}  // namespace heddle::schedule
