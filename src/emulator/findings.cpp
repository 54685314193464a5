#include "emulator/addresses.h"
#include "emulator/machine.h"
#include "support/error.h"

namespace heddle::emulator {
namespace {

std::string describe_position(int64_t index, const std::array<int64_t, 3>& size) {
  return size[1] * size[2] == 1 ? std::to_string(index)
                                : fmt::format("({})", join(coordinates_of(index, size)));
}

std::string_view verb_of(Opcode opcode) {
  return opcode == Opcode::load ? "reads" : opcode == Opcode::store ? "writes" : "atomically updates";
}

}  // namespace

/// Clears the `active` lanes, and then adds those of `taint`.
void Machine::set_taint(Register target, LaneMask active, Taint taint) {
  if (!warp_->has_taints) return;
  Taint& held = warp_->taints[target];
  held.lanes = (held.lanes & ~active) | taint.lanes;
  if (taint.lanes != 0) held.origin = taint.origin;
}

void Machine::start_taint(const Instruction& instruction, Register target, int lane, uint64_t place) {
  warp_->has_taints = true;
  warp_->taint_sources[position_of(instruction)][lane] = {warp_->first_thread + lane, place};
  set_taint(target, 0, {lane_bit(lane), position_of(instruction)});
}

void Machine::propagate_taint(const Instruction& instruction, LaneMask active) {
  std::array<Taint, 4> taints;
  LaneMask any = 0;
  for (size_t i = 0; i < taints.size(); ++i) any |= (taints[i] = warp_->taints[instruction.sources[i]]).lanes;
  const LaneMask written = active;
  Taint result;
  if ((any & active) != 0) {
    if (instruction.opcode == Opcode::select) {
      const LaneMask picks_first = lanes_where(instruction.sources[2]);
      taints[0].lanes &= picks_first;
      taints[1].lanes &= ~picks_first;
    } else if (instruction.opcode != Opcode::compute) {
      const LaneMask flip = instruction.opcode == Opcode::conjunction ? ~LaneMask{0} : 0;
      for (size_t i = 0; i < 2; ++i)
        active &= ~((lanes_where(instruction.sources[i]) ^ flip) & ~taints[i].lanes);
    }
    for (const Taint& taint : taints) {
      if ((taint.lanes & active & ~result.lanes) == 0) continue;
      // A register has one origin, and the earliest source's is kept.
      result = {result.lanes | (taint.lanes & active), result.lanes == 0 ? taint.origin : result.origin};
    }
  }
  set_taint(instruction.result, written, result);
}

void Machine::report_taint(const Instruction& instruction, Register value, LaneMask active) {
  const Taint taint = warp_->taints[value];
  const int lane = std::countr_zero(taint.lanes & active);
  const Instruction& origin = kernel_.code[taint.origin];
  const TaintSource source = warp_->taint_sources[taint.origin][lane];
  const bool is_shuffle = origin.opcode == Opcode::shuffle;
  const std::string message = describe_finding(
      is_shuffle ? "value shuffled from an inactive lane" : "read of uninitialised memory", instruction,
      warp_->first_thread + lane,
      fmt::format("uses what thread {} got by `{}` from {}", describe_position(source.thread, shape_.block),
                  kernel_.texts[origin.text],
                  is_shuffle ? fmt::format("lane {}", source.place) : describe_address(source.place)));
  if (addresses::region_of(source.place) == addresses::shared_region) throw UnwrittenSharedError(message);
  throw Error(message);
}

void Machine::report_access(std::string_view fault, const Instruction& instruction, int lane,
                            uint64_t address, const std::string& more) {
  report(fault, instruction, warp_->first_thread + lane,
         fmt::format("{} {} bytes at {}{}", verb_of(instruction.opcode), instruction.bytes(),
                     describe_address(address), more));
}

void Machine::report_race(const Instruction& instruction, int lane, uint64_t address, Stamp rival) {
  const int64_t block = ordering_.block_of(rival);
  report_access(
      "data race", instruction, lane, address,
      fmt::format(", which {} {} {}", describe_thread(block, static_cast<int>(rival & stamp::thread_mask)),
                  (rival & stamp::write) != 0 ? "wrote" : "read",
                  block == block_ ? "with no barrier since" : "in the same launch"));
}

void Machine::report(std::string_view fault, const Instruction& instruction, int thread,
                     const std::string& deed) const {
  throw Error(describe_finding(fault, instruction, thread, deed));
}

std::string Machine::describe_finding(std::string_view fault, const Instruction& instruction, int thread,
                                      const std::string& deed) const {
  return fmt::format("{} in kernel {}: {} {}\n  at `{}`", fault, kernel_.name,
                     describe_thread(block_, thread), deed, kernel_.texts[instruction.text]);
}

std::string Machine::describe_thread(int64_t block, int thread) const {
  return fmt::format("thread {} of block {}", describe_position(thread, shape_.block),
                     describe_position(block, shape_.grid));
}

std::string Machine::describe_address(uint64_t address) {
  const Extent extent = extent_at(address, AddressSpace::generic);
  if (extent.name == nullptr) return fmt::format("address {:#x} (in no allocation)", address);
  constexpr std::array spaces{"global", "constant", "shared", "local"};
  return fmt::format("{} address {:#x} (offset {} in {}, of {} bytes)",
                     spaces[static_cast<size_t>(extent.kind)], address,
                     static_cast<int64_t>(address - extent.start), *extent.name, extent.bytes);
}

}  // namespace heddle::emulator
