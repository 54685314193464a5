#include "runtime/program.h"

namespace heddle::runtime {

std::vector<Location*> locations_in(Step& step) {
  if (auto* copy = std::get_if<Copy>(&step)) return {&copy->from, &copy->to};
  if (auto* exchange = std::get_if<Exchange>(&step)) return {&exchange->from, &exchange->to};
  if (auto* measure = std::get_if<Measure>(&step)) return {&measure->from};
  std::vector<Location*> locations;
  if (auto* launch = std::get_if<Launch>(&step)) {
    for (Location& arg : launch->args) locations.push_back(&arg);
  }
  return locations;
}

std::vector<bool> weights_used_by(const Program& program, int64_t rank) {
  std::vector<bool> is_used(program.weights.size(), true);
  for (const std::vector<int64_t>& shards : program.shards) {
    for (const int64_t weight : shards) is_used[weight] = false;
  }
  for (const State& state : program.states) {
    if (state.initial_weight) is_used[*state.initial_weight] = false;
  }
  for (const std::vector<int64_t>& shards : program.shards) is_used[shards[rank]] = true;
  return is_used;
}

std::vector<bool> weights_streamed_by(const Program& program, int64_t rank) {
  std::vector<bool> is_streamed(program.weights.size());
  for (const Step& step : program.steps) {
    const auto* transfer = std::get_if<Transfer>(&step);
    if (transfer != nullptr && transfer->slow.space != Space::spill)
      is_streamed[on_rank(program, transfer->slow, rank).position] = true;
  }
  return is_streamed;
}

Location on_rank(const Program& program, Location location, int64_t rank) {
  return location.space == Space::shard ? Location{Space::weight, program.shards[location.position][rank]}
                                        : location;
}

int64_t port_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Port& port : program.inputs) bytes += port.most_bytes;
  for (const Port& port : program.outputs) bytes += port.most_bytes;
  for (const State& state : program.states) bytes += state.input.most_bytes;
  return bytes;
}

}  // namespace heddle::runtime
