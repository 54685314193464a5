#include "emulator/machine.h"

#include <algorithm>

#include "support/error.h"

namespace heddle::emulator {
namespace {

/// Dynamic shared memory follows the static variables.
std::vector<Variable> place_dynamic_shared(std::vector<Variable> variables, int64_t bytes) {
  variables[0].offset = (total_bytes(variables) + 1023) / 1024 * 1024;
  variables[0].bytes = bytes;
  return variables;
}

}  // namespace

Machine::Machine(const Kernel& kernel, const LaunchShape& shape, Allocation parameters, Memory& memory)
    : kernel_(kernel),
      shape_(shape),
      threads_(static_cast<int>(shape.block[0] * shape.block[1] * shape.block[2])),
      memory_(memory),
      parameters_(std::move(parameters)),
      shared_variables_(place_dynamic_shared(kernel.shared, shape.shared_bytes)),
      shared_(shared_variables_[0].offset + shape.shared_bytes),
      local_bytes_((total_bytes(kernel.locals) + 15) / 16 * 16),
      local_(local_bytes_ * threads_),
      warps_((threads_ + kernel.lanes - 1) / kernel.lanes),
      ordering_(threads_, kernel.lanes),
      shared_history_(shared_.size()) {
  for (size_t index = 0; index < warps_.size(); ++index) {
    warp_ = &warps_[index];
    warp_->first_thread = static_cast<int>(index) * kernel.lanes;
    warp_->present = low_bits(std::min(kernel.lanes, threads_ - warp_->first_thread));
    warp_->registers.resize(size_t{kernel.register_count} * kernel.lanes);
    warp_->taints.resize(kernel.register_count);
    for (const auto& [constant, bits] : kernel.constants) std::fill_n(lanes_of(constant), kernel.lanes, bits);
    for (int lane = 0; lane < kernel.lanes; ++lane) {
      lanes_of(special::lane)[lane] = lane;
      lanes_of(special::warp)[lane] = index;
      lanes_of(special::dynamic_shared_bytes)[lane] = shape.shared_bytes;
      fill_special(special::thread, coordinates_of(warp_->first_thread + lane, shape.block), lane);
      fill_special(special::block_size, shape.block, lane);
      fill_special(special::grid_size, shape.grid, lane);
    }
  }
}

void Machine::fill_special(Register first, const std::array<int64_t, 3>& values, int lane) {
  for (Register axis = 0; axis < 3; ++axis) lanes_of(first + axis)[lane] = values[axis];
}

KernelCounters Machine::run() && {
  const int64_t blocks = shape_.grid[0] * shape_.grid[1] * shape_.grid[2];
  for (block_ = 0; block_ < blocks; ++block_) run_block();
  return std::move(counters_);
}

void Machine::run_block() {
  ordering_.start_block();
  shared_.set_written(0, shared_.size(), false);
  local_.set_written(0, local_.size(), false);
  in_flight_.clear();
  const std::array<int64_t, 3> block = coordinates_of(block_, shape_.grid);
  for (Warp& warp : warps_) {
    warp_ = &warp;
    for (int lane = 0; lane < kernel_.lanes; ++lane) fill_special(special::block, block, lane);
    warp.live = warp.present;
    warp.copies.clear();
    warp.paths = {{.lanes = warp.present}};
    if (std::exchange(warp.has_taints, false)) std::ranges::fill(warp.taints, Taint{});
  }
  do {
    run_to_barrier();
  } while (pass_barrier());
}

/// If a later warp writes what an earlier one found unwritten, the race is the better thing to report.
void Machine::run_to_barrier() {
  std::exception_ptr unwritten;
  for (Warp& warp : warps_) {
    warp_ = &warp;
    try {
      run_warp();
    } catch (const UnwrittenSharedError&) {
      if (!unwritten) unwritten = std::current_exception();
    }
  }
  if (unwritten) std::rethrow_exception(unwritten);
}

/// Until each lane has exited or is at a barrier.
void Machine::run_warp() {
  std::vector<Path>& paths = warp_->paths;
  while (true) {
    const auto next = std::ranges::min_element(
        paths, {}, [](const Path& path) { return std::pair(path.state, path.position); });
    if (next == paths.end() || next->state == Path::State::at_barrier) return;
    Path path = *next;
    paths.erase(next);
    if (path.state == Path::State::awaits_lanes) path.state = Path::State::gave_up_waiting;
    run_path(path);
  }
}

void Machine::add_path(Path path) {
  if (path.lanes == 0) return;
  const auto same = std::ranges::find(warp_->paths, path.position, &Path::position);
  if (same == warp_->paths.end()) return warp_->paths.push_back(path);
  path.lanes |= same->lanes;
  *same = path;
}

LaneMask Machine::lanes_where(Register predicate) {
  const uint64_t* values = lanes_of(predicate);
  LaneMask lanes = 0;
  for (int lane = 0; lane < kernel_.lanes; ++lane) lanes |= (values[lane] & 1) << lane;
  return lanes;
}

/// Until it ends, waits, or might meet another.
void Machine::run_path(Path path) {
  while (true) {
    const Instruction& instruction = kernel_.code[path.position];
    LaneMask active = path.lanes;
    if (instruction.guard != special::zero) {
      require_defined(instruction, instruction.guard, active);
      active &=
          instruction.guard_is_negated ? ~lanes_where(instruction.guard) : lanes_where(instruction.guard);
    } else if (!instruction.guard_is_negated) {
      active = 0;
    }

    uint32_t next = path.position + 1;
    switch (instruction.opcode) {
      case Opcode::compute:
      case Opcode::select:
      case Opcode::conjunction:
      case Opcode::disjunction: compute(instruction, active); break;
      case Opcode::load: load(instruction, active); break;
      case Opcode::store:
      case Opcode::atomic: access_memory(instruction, active); break;
      case Opcode::shuffle:
      case Opcode::ballot:
      case Opcode::warp_barrier: {
        const auto waiting = std::ranges::find(warp_->paths, path.position, &Path::position);
        if (waiting != warp_->paths.end()) return add_path(path);
        if (path.state != Path::State::gave_up_waiting &&
            !all_members_are_here(instruction, path.lanes, active)) {
          return add_path({path.position, path.lanes, Path::State::awaits_lanes});
        }
        path.state = Path::State::ready;
        exchange(instruction, active);
        break;
      }
      case Opcode::barrier:
        counters_.instructions += instruction.counts;
        add_path({path.position, active, Path::State::at_barrier});
        return add_path({next, path.lanes & ~active});
      case Opcode::fence: ordering_.pass_fence(warp_->first_thread, active); break;
      case Opcode::commit: for_each_lane(active, [&](int lane) { ++warp_->committed[lane]; }); break;
      case Opcode::await: await_copies(instruction, active); break;
      case Opcode::multiply:
        if (active != 0) multiply(instruction, active);
        break;
      case Opcode::jump: next = instruction.targets[0]; break;
      case Opcode::branch: {
        require_defined(instruction, instruction.sources[0], active);
        const LaneMask taken = active & lanes_where(instruction.sources[0]);
        next = instruction.targets[taken != 0 ? 0 : 1];
        if (taken != 0 && taken != active) {
          add_path({instruction.targets[1], active & ~taken});
          path.lanes = taken;
        }
        break;
      }
      case Opcode::exit:
        counters_.instructions += instruction.counts;
        warp_->live &= ~active;
        return;
      case Opcode::trap:
        report("trap", instruction, warp_->first_thread + std::countr_zero(active), "aborted the launch");
    }
    counters_.instructions += instruction.counts;
    path.position = next;
    if (instruction.opcode >= Opcode::jump && !warp_->paths.empty()) return add_path(path);
  }
}

/// Every warp has stopped. Returns false if they have all ended.
bool Machine::pass_barrier() {
  const auto first = std::ranges::find_if(warps_, [](const Warp& warp) { return warp.live != 0; });
  if (first == warps_.end()) return false;
  const Path arrived = first->paths.front();
  const Instruction& barrier = kernel_.code[arrived.position];
  const int witness = first->first_thread + std::countr_zero(arrived.lanes);

  uint64_t votes = 0;
  for (Warp& warp : warps_) {
    warp_ = &warp;
    const auto here = std::ranges::find(warp.paths, arrived.position, &Path::position);
    if (const LaneMask absent = warp.present & ~(here == warp.paths.end() ? 0 : here->lanes)) {
      const int lane = std::countr_zero(absent);
      report("divergent barrier", barrier, witness,
             fmt::format("waits for {}, which {}", describe_thread(block_, warp.first_thread + lane),
                         (warp.live & lane_bit(lane)) != 0 ? "is at another barrier" : "has exited"));
    }
    require_defined(barrier, barrier.sources[0], warp.present);
    votes += std::popcount(lanes_where(barrier.sources[0]) & warp.present);
  }
  for (Warp& warp : warps_) {
    warp_ = &warp;
    std::fill_n(lanes_of(barrier.result), kernel_.lanes, votes);
    warp.paths = {{arrived.position + 1, warp.present}};
  }
  ordering_.pass_barrier();
  return true;
}

void Machine::compute(const Instruction& instruction, LaneMask active) {
  if (warp_->has_taints) propagate_taint(instruction, active);
  const auto& [a, b, c, d] = instruction.sources;
  const bool is_directed = instruction.rounding != FE_TONEAREST;
  if (is_directed) std::fesetround(instruction.rounding);
  instruction.operation(lanes_of(instruction.result), {lanes_of(a), lanes_of(b), lanes_of(c), lanes_of(d)},
                        active);
  if (is_directed) std::fesetround(FE_TONEAREST);
}

LaneMask Machine::members_of(const Instruction& instruction, int lane, LaneMask active) {
  if (instruction.sources[3] == special::active_lanes) return active;
  return lanes_of(instruction.sources[3])[lane] & low_bits(kernel_.lanes);
}

bool Machine::all_members_are_here(const Instruction& instruction, LaneMask here, LaneMask active) {
  LaneMask awaited = 0;
  for_each_lane(active, [&](int lane) {
    const LaneMask members = members_of(instruction, lane, active);
    if ((members & lane_bit(lane)) == 0) {
      report("wrong mask of lanes", instruction, warp_->first_thread + lane,
             fmt::format("takes part, but the mask {:#x} leaves out its lane, {}", members, lane));
    }
    awaited |= members;
  });
  return (awaited & warp_->live & ~here) == 0;
}

void Machine::exchange(const Instruction& instruction, LaneMask active) {
  if (instruction.opcode == Opcode::shuffle) return shuffle(instruction, active);
  if (instruction.opcode == Opcode::ballot) {
    require_defined(instruction, instruction.sources[0], active);
    const LaneMask votes = active & lanes_where(instruction.sources[0]);
    uint64_t* result = lanes_of(instruction.result);
    for_each_lane(active, [&](int lane) { result[lane] = votes & members_of(instruction, lane, active); });
    return;
  }
  while (active != 0) {
    const LaneMask members = members_of(instruction, std::countr_zero(active), active);
    ordering_.pass_warp_barrier(warp_->first_thread, members);
    active &= ~members;
  }
}

/// The builder gives each shuffle a result of its own, so no lane overwrites what another has yet to read.
void Machine::shuffle(const Instruction& instruction, LaneMask active) {
  require_defined(instruction, instruction.sources[1], active);
  const uint64_t* values = lanes_of(instruction.sources[0]);
  const uint64_t* source_lanes = lanes_of(instruction.sources[1]);
  uint64_t* result = lanes_of(instruction.result);
  const Taint inherited = warp_->taints[instruction.sources[0]];
  set_taint(instruction.result, active, {});
  for_each_lane(active, [&](int lane) {
    const int source = static_cast<int>(source_lanes[lane] & (kernel_.lanes - 1));
    result[lane] = values[source];
    if ((active & members_of(instruction, lane, active) & lane_bit(source)) == 0) {
      start_taint(instruction, instruction.result, lane, source);
    } else if ((inherited.lanes & lane_bit(source)) != 0) {
      auto& sources = warp_->taint_sources[inherited.origin];
      sources[lane] = sources[source];
      set_taint(instruction.result, 0, {lane_bit(lane), inherited.origin});
    }
  });
}

}  // namespace heddle::emulator
