#include "memory/occupancy.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace heddle::memory {
namespace {

/// Sets `left` to the pieces of `gaps` that are not `taken` and have at least `size` bytes. Returns how
/// many ranges it looked at.
int64_t subtract(std::span<const ByteRange> gaps, std::span<const ByteRange> taken, int64_t size,
                 std::vector<ByteRange>& left) {
  left.clear();
  int64_t steps = std::ssize(gaps);
  auto next = taken.begin();
  for (auto [begin, end] : gaps) {
    next = std::ranges::upper_bound(next, taken.end(), begin, {}, &ByteRange::end);
    for (auto range = next; range != taken.end() && range->begin < end; ++range, ++steps) {
      if (range->begin - begin >= size) left.push_back({begin, range->begin});
      begin = range->end;
    }
    if (end - begin >= size) left.push_back({begin, end});
  }
  return steps;
}

}  // namespace

void Occupancy::Ranges::add(ByteRange added) {
  const auto first = std::ranges::lower_bound(merged, added.begin, {}, &ByteRange::end);
  const auto last = std::ranges::upper_bound(merged, added.end, {}, &ByteRange::begin);
  if (first != last) added = {std::min(added.begin, first->begin), std::max(added.end, (last - 1)->end)};
  for (auto range = first; range != last; ++range) bytes -= range->end - range->begin;
  bytes += added.end - added.begin;
  merged.insert(merged.erase(first, last), added);
}

Occupancy::Occupancy(std::span<const Lifetime> buffers) {
  for (const Lifetime& buffer : buffers) starts_.push_back(buffer.start);
  std::ranges::sort(starts_);
  starts_.erase(std::unique(starts_.begin(), starts_.end()), starts_.end());
  nodes_.resize(2 * std::bit_ceil(starts_.size()));
}

template <class Visit>
void Occupancy::descend(const Lifetime& buffer, size_t node, size_t first, size_t last,
                        const Visit& visit) const {
  if (buffer.end <= starts_[first] || starts_[last] < buffer.start) return;
  const bool is_covered = buffer.start <= starts_[first] && starts_[last] < buffer.end;
  visit(node, is_covered);
  if (is_covered) return;
  const size_t middle = (first + last) / 2;
  descend(buffer, 2 * node, first, middle, visit);
  descend(buffer, 2 * node + 1, middle + 1, last, visit);
}

void Occupancy::take(const Lifetime& buffer, int64_t offset) {
  const ByteRange range{offset, offset + buffer.size};
  descend(buffer, 1, 0, starts_.size() - 1, [&](size_t node, bool is_covered) {
    nodes_[node].at_times.add(range);
    if (is_covered) nodes_[node].throughout.add(range);
  });
}

std::vector<ByteRange> Occupancy::gaps_for(const Lifetime& buffer) {
  std::vector<const Ranges*> taken;
  descend(buffer, 1, 0, starts_.size() - 1, [&](size_t node, bool is_covered) {
    const Ranges& ranges = is_covered ? nodes_[node].at_times : nodes_[node].throughout;
    if (ranges.bytes > 0) taken.push_back(&ranges);
  });
  // The fullest leave the fewest gaps to look for in the others.
  std::ranges::stable_sort(taken, std::greater(), &Ranges::bytes);
  std::vector<ByteRange> gaps{{0, INT64_MAX}};
  std::vector<ByteRange> narrowed;
  for (const Ranges* ranges : taken) {
    steps_ += subtract(gaps, ranges->merged, buffer.size, narrowed);
    gaps.swap(narrowed);
  }
  return gaps;
}

}  // namespace heddle::memory
