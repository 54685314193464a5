#include "runtime/gpu/collectives.h"

#include <bit>
#include <set>

#include "runtime/ranks/collectives.h"
#include "support/containers.h"
#include "support/dtype.h"

namespace heddle::runtime::gpu {
namespace {

using Type = Nccl::Type;

std::optional<Type> type_for(DType dtype) {
  switch (dtype) {
    case DType::i8: return Type::i8;
    case DType::u8: return Type::u8;
    case DType::i32: return Type::i32;
    case DType::u32: return Type::u32;
    case DType::i64: return Type::i64;
    case DType::u64: return Type::u64;
    case DType::f16: return Type::f16;
    case DType::bf16: return Type::bf16;
    case DType::f32: return Type::f32;
    case DType::f64: return Type::f64;
    default: return std::nullopt;
  }
}

Nccl::Operation operation_for(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return Nccl::Operation::sum;
    case Reduction::product: return Nccl::Operation::product;
    case Reduction::min: return Nccl::Operation::min;
    case Reduction::max: break;
  }
  return Nccl::Operation::max;
}

/// The library does not promise that a minimum or maximum keeps a NaN.
bool suits_library(const Exchange& step) {
  const Collective& collective = step.collective;
  if (collective.kind != CollectiveKind::all_reduce && collective.kind != CollectiveKind::reduce_scatter)
    return true;
  return type_for(step.dtype) && !(is_float(step.dtype) && collective.reduction >= Reduction::min);
}

int place_in(const std::vector<int32_t>& group, int rank) { return static_cast<int>(*index_of(group, rank)); }

}  // namespace

Collectives::~Collectives() {
  // The stream is idle, and unlike destroying, this never waits for a rank that has failed.
  for (const auto& [group, communicator] : communicators_) nccl_->abort.address(communicator);
}

void Collectives::exchange(Machine& machine, Transport& transport, const Exchange& step, const void* from,
                           void* to, int64_t count) {
  if (count == 0) return;
  if (driver_.collectives_library() == nullptr || !suits_library(step))
    return through_host(machine, transport, step, from, to, count);
  if (!nccl_) nccl_.emplace(driver_.collectives_library());
  driver_.with_card([&] {
    if (step.collective.kind == CollectiveKind::permute) {
      permute(machine, transport, step.collective, from, to, count * size_of(step.dtype));
    } else {
      within_group(transport, step, from, to, count);
    }
  });
}

void Collectives::through_host(Machine& machine, Transport& transport, const Exchange& step, const void* from,
                               void* to, int64_t count) {
  machine.wait();  // For the last exchange's upload.
  operand_.resize(count * size_of(step.dtype));
  result_.resize(result_count(step.collective, count) * size_of(step.dtype));
  machine.download(operand_.data(), from, operand_.size());
  machine.wait();
  exchange_on_host(transport, step, operand_.data(), result_.data(), count, received_);
  machine.upload(to, result_.data(), result_.size());
}

void Collectives::within_group(Transport& transport, const Exchange& step, const void* from, void* to,
                               int64_t count) {
  const Nccl& nccl = *nccl_;
  const Collective& collective = step.collective;
  const Group& group = group_of(collective, transport.rank());
  const Nccl::Communicator members = communicator_for(transport, group);
  const size_t bytes = count * size_of(step.dtype);
  if (collective.kind == CollectiveKind::all_gather)
    return nccl.call(nccl.all_gather, from, to, bytes, Type::u8, members, stream_);
  if (collective.kind != CollectiveKind::all_to_all) {
    return nccl.call(collective.kind == CollectiveKind::all_reduce ? nccl.all_reduce : nccl.reduce_scatter,
                     from, to, result_count(collective, count), *type_for(step.dtype),
                     operation_for(collective.reduction), members, stream_);
  }
  const size_t piece = bytes / group.size();
  nccl.call(nccl.group_start);
  for (int peer = 0; peer < std::ssize(group); ++peer) {
    nccl.call(nccl.send, static_cast<const std::byte*>(from) + peer * piece, piece, Type::u8, peer, members,
              stream_);
    nccl.call(nccl.receive, static_cast<std::byte*>(to) + peer * piece, piece, Type::u8, peer, members,
              stream_);
  }
  nccl.call(nccl.group_end);
}

void Collectives::permute(Machine& machine, Transport& transport, const Collective& collective,
                          const void* from, void* to, size_t bytes) {
  const Nccl& nccl = *nccl_;
  const int rank = transport.rank();
  std::set<int32_t> named;
  for (const Group& pair : collective.groups) named.insert(pair.begin(), pair.end());
  driver_.fill_with_zeros(std::bit_cast<Address>(to), bytes, stream_);
  if (!named.contains(rank)) return;
  const Group group(named.begin(), named.end());
  const Nccl::Communicator members = communicator_for(transport, group);
  nccl.call(nccl.group_start);
  for (const Group& pair : collective.groups) {
    if (pair[0] == rank && pair[1] == rank) {
      machine.copy(to, from, bytes);
    } else if (pair[0] == rank) {
      nccl.call(nccl.send, from, bytes, Type::u8, place_in(group, pair[1]), members, stream_);
    } else if (pair[1] == rank) {
      nccl.call(nccl.receive, to, bytes, Type::u8, place_in(group, pair[0]), members, stream_);
    }
  }
  nccl.call(nccl.group_end);
}

Nccl::Communicator Collectives::communicator_for(Transport& transport, const Group& group) {
  if (const auto found = communicators_.find(group); found != communicators_.end()) return found->second;
  Nccl::UniqueId id{};
  std::vector<Transport::Send> sends;
  std::vector<Transport::Receive> receives;
  if (transport.rank() == group[0]) {
    nccl_->call(nccl_->get_unique_id, &id);
    for (const int32_t member : std::span(group).subspan(1)) sends.push_back({member, id.bytes});
  } else {
    receives.push_back({group[0], id.bytes});
  }
  transport.exchange(sends, receives);
  Nccl::Communicator communicator{};
  nccl_->call(nccl_->init_rank, &communicator, static_cast<int>(group.size()), id,
              place_in(group, transport.rank()));
  return communicators_[group] = communicator;
}

}  // namespace heddle::runtime::gpu
