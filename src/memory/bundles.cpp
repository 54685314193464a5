#include "memory/bundles.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "support/containers.h"

namespace heddle::memory {
namespace {

/// A round may merge just one pair, so without a bound the time would be quadratic.
constexpr int most_rounds = 32;

}  // namespace

Bundles::Bundles(std::span<const Lifetime> buffers) : bundles_(buffers.begin(), buffers.end()) {
  for (size_t i = 0; i < buffers.size(); ++i) places_.push_back({i, 0});
  for (int round = 0; round < most_rounds; ++round) {
    const bool has_stacked = stack();
    if (!chain() && !has_stacked) break;
  }
}

std::vector<int64_t> Bundles::unbundle(std::span<const int64_t> offsets) const {
  return map_to_vector(places_, [&](const Place& place) { return offsets[place.bundle] + place.offset; });
}

bool Bundles::stack() {
  std::map<std::pair<int64_t, int64_t>, size_t> by_lifetime;
  std::vector<Lifetime> stacks;
  std::vector<Place> moves;
  for (const auto& [start, end, size] : bundles_) {
    const auto [entry, is_new] = by_lifetime.try_emplace({start, end}, stacks.size());
    if (is_new) stacks.push_back({start, end, 0});
    moves.push_back({entry->second, stacks[entry->second].size});
    stacks[entry->second].size += size;
  }
  return regroup(std::move(stacks), moves);
}

bool Bundles::chain() {
  std::vector<size_t> order(bundles_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return bundles_[i].start; });
  std::multimap<std::pair<int64_t, int64_t>, size_t> by_end_and_size;
  std::vector<Lifetime> chains;
  std::vector<Place> moves(bundles_.size());
  for (const size_t i : order) {
    const auto& [start, end, size] = bundles_[i];
    const auto before = by_end_and_size.lower_bound({start, size});
    if (before != by_end_and_size.end() && before->first == std::pair(start, size)) {
      moves[i].bundle = by_end_and_size.extract(before).mapped();
      chains[moves[i].bundle].end = end;
    } else {
      moves[i].bundle = chains.size();
      chains.push_back(bundles_[i]);
    }
    by_end_and_size.emplace(std::pair(end, size), moves[i].bundle);
  }
  return regroup(std::move(chains), moves);
}

bool Bundles::regroup(std::vector<Lifetime> bundles, const std::vector<Place>& moves) {
  for (Place& place : places_)
    place = {moves[place.bundle].bundle, moves[place.bundle].offset + place.offset};
  bundles_ = std::move(bundles);
  return bundles_.size() < moves.size();
}

}  // namespace heddle::memory
