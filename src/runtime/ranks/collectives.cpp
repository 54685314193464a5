#include "runtime/ranks/collectives.h"

#include <algorithm>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

/// NaN wins, and integers wrap.
template <class T>
T merged(Reduction reduction, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (reduction) {
    case Reduction::sum: return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
    case Reduction::product: return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
    case Reduction::min: return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
    case Reduction::max: break;
  }
  return b > a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

/// Merges the rows of `pieces` into `result`, with the arithmetic of T.
template <class T, class Read, class Write>
void merge_rows(Reduction reduction, const Array& pieces, const Array& result, Read read, Write write) {
  for (int64_t i = 0; i < result.size(); ++i) {
    auto total = static_cast<T>(read(pieces, i));
    for (int64_t at = i + result.size(); at < pieces.size(); at += result.size())
      total = merged(reduction, total, static_cast<T>(read(pieces, at)));
    write(result, i, total);
  }
}

void merge_pieces(const Exchange& step, Bytes pieces_bytes, Bytes result_bytes) {
  const auto view = [&](Bytes bytes) {
    return Array(step.dtype, {static_cast<int64_t>(bytes.size() / size_of(step.dtype))}, bytes.data());
  };
  const Array pieces = view(pieces_bytes);
  const Array result = view(result_bytes);
  const Reduction reduction = step.collective.reduction;
  if (step.dtype == DType::f32) {
    merge_rows<float>(
        reduction, pieces, result, [](const Array& a, int64_t i) { return static_cast<float*>(a.data())[i]; },
        [](const Array& a, int64_t i, float value) { static_cast<float*>(a.data())[i] = value; });
  } else if (is_float(step.dtype)) {
    merge_rows<double>(reduction, pieces, result, read_float, write_float);
  } else if (step.dtype == DType::u64) {
    merge_rows<uint64_t>(reduction, pieces, result, read_int, write_int);
  } else {
    merge_rows<int64_t>(reduction, pieces, result, read_int, write_int);
  }
}

/// One rank's side of the exchanges within its group.
class Member {
 public:
  Member(Transport& transport, const Exchange& step)
      : transport_(transport),
        step_(step),
        group_(group_of(step.collective, transport.rank())),
        self_(*index_of(group_, transport.rank())) {}

  /// The piece of member `i`. Pieces are equal if they can be.
  template <class Span>
  Span piece(Span whole, size_t i) const {
    const size_t element = size_of(step_.dtype);
    const auto start = [&](size_t member) {
      return whole.size() / element * member / group_.size() * element;
    };
    return whole.subspan(start(i), start(i + 1) - start(i));
  }
  Bytes own_piece(Bytes whole) const { return piece(whole, self_); }

  void all_gather(ConstBytes from, Bytes to) {
    trade([&](size_t) { return from; }, to);
  }

  void all_to_all(ConstBytes from, Bytes to) {
    trade([&](size_t i) { return piece(from, i); }, to);
  }

  void reduce_scatter(ConstBytes from, Bytes to, std::vector<std::byte>& received) {
    if (received.size() < to.size() * group_.size()) received.resize(to.size() * group_.size());
    const Bytes pieces = Bytes(received).first(to.size() * group_.size());
    all_to_all(from, pieces);
    merge_pieces(step_, pieces, to);
  }

 private:
  /// Sends each member what `offer` gives for it, and takes a piece of `to` from each.
  template <class Offer>
  void trade(const Offer& offer, Bytes to) {
    std::vector<Transport::Send> sends;
    std::vector<Transport::Receive> receives;
    for (size_t i = 0; i < group_.size(); ++i) {
      if (i == self_) continue;
      sends.push_back({group_[i], offer(i)});
      receives.push_back({group_[i], piece(to, i)});
    }
    if (offer(self_).data() != own_piece(to).data()) std::ranges::copy(offer(self_), own_piece(to).begin());
    transport_.exchange(sends, receives);
  }

  Transport& transport_;
  const Exchange& step_;
  const std::vector<int32_t>& group_;
  size_t self_;
};

void permute(Transport& transport, const Collective& collective, ConstBytes from, Bytes to) {
  const int rank = transport.rank();
  std::vector<Transport::Send> sends;
  std::vector<Transport::Receive> receives;
  std::ranges::fill(to, std::byte{0});
  for (const std::vector<int32_t>& pair : collective.groups) {
    if (pair[0] == rank && pair[1] == rank) {
      std::ranges::copy(from, to.begin());
    } else if (pair[0] == rank) {
      sends.push_back({pair[1], from});
    } else if (pair[1] == rank) {
      receives.push_back({pair[0], to});
    }
  }
  transport.exchange(sends, receives);
}

}  // namespace

int64_t result_count(const Collective& collective, int64_t count) {
  if (collective.kind == CollectiveKind::all_gather) return count * std::ssize(collective.groups[0]);
  return collective.kind == CollectiveKind::reduce_scatter ? count / std::ssize(collective.groups[0]) : count;
}

const std::vector<int32_t>& group_of(const Collective& collective, int rank) {
  for (const std::vector<int32_t>& group : collective.groups) {
    if (contains(group, rank)) return group;
  }
  fail("rank {} has no part in the {} for {}", rank, name_of(collective.kind), collective.cause);
}

void exchange_on_host(Transport& transport, const Exchange& step, const void* from, void* to, int64_t count,
                      std::vector<std::byte>& received) {
  const ConstBytes operand(static_cast<const std::byte*>(from), count * size_of(step.dtype));
  const Bytes result(static_cast<std::byte*>(to), result_count(step.collective, count) * size_of(step.dtype));
  if (step.collective.kind == CollectiveKind::permute)
    return permute(transport, step.collective, operand, result);
  Member member(transport, step);
  switch (step.collective.kind) {
    case CollectiveKind::all_gather: return member.all_gather(operand, result);
    case CollectiveKind::all_to_all: return member.all_to_all(operand, result);
    case CollectiveKind::reduce_scatter: return member.reduce_scatter(operand, result, received);
    default:
      member.reduce_scatter(operand, member.own_piece(result), received);
      member.all_gather(member.own_piece(result), result);
  }
}

}  // namespace heddle::runtime
