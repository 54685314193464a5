#include "memory/search.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "memory/sections.h"

namespace heddle::memory {
namespace {

/// The search recurses once for each buffer that it places.
constexpr int greatest_depth = 10'000;
constexpr int64_t choices_between_clock_readings = 64;
constexpr int64_t steps_to_rank = 40;
/// Each attempt forgets this share of the failures before it.
constexpr double forgetting = 0.1;
/// How far random factors may stretch the measures by which items are ranked.
constexpr double rank_noise = 0.3;

}  // namespace

Search::Search(std::span<const Lifetime> buffers) : buffer_of_(buffers.size()) {
  std::iota(buffer_of_.begin(), buffer_of_.end(), 0);
  std::ranges::stable_sort(buffer_of_, {}, [&](size_t buffer) { return buffers[buffer].start; });
  for (const size_t index : buffer_of_) buffers_.push_back(buffers[index]);
  sections_.resize(buffers.size() + 1);
  for (const auto& [first, last, size] : in_sections(buffers_)) {
    items_.push_back({.first = static_cast<int>(first), .last = static_cast<int>(last), .size = size});
    sections_[first].load += size;
    sections_[last].load -= size;
  }
  for (size_t s = 1; s < sections_.size(); ++s) sections_[s].load += sections_[s - 1].load;
}

Search::Outcome Search::attempt(int64_t height, int64_t most_choices, const Effort& effort) {
  undo_to(0);
  height_ = height;
  choices_left_ = most_choices;
  effort_ = &effort;
  rank_items();
  steps_ += steps_to_rank * std::ssize(items_);
  ++attempts_;
  for (Section& section : sections_) section.failures *= 1 - forgetting;
  if (solve_apart({0, static_cast<int>(items_.size())}, 0)) return Outcome::found;
  return choices_left_ > 0 ? Outcome::impossible : Outcome::gave_up;
}

std::vector<int64_t> Search::offsets() const {
  std::vector<int64_t> offsets(items_.size());
  for (size_t i = 0; i < items_.size(); ++i) offsets[buffer_of_[i]] = items_[i].low;
  return offsets;
}

/// No one order suits every problem, so attempts take turns among several, blurred a little.
void Search::rank_items() {
  const auto blur = [&](double value) {
    return value * (1 + rank_noise * static_cast<double>(random_()) / std::mt19937::max());
  };
  std::vector<std::array<double, 3>> keys;
  for (size_t i = 0; i < items_.size(); ++i) {
    const double load = greatest(items_[i], &Section::load);
    const double life = blur(static_cast<double>(buffers_[i].end) - static_cast<double>(buffers_[i].start));
    const double size = blur(static_cast<double>(items_[i].size));
    const double area = life * size;
    const std::array<std::array<double, 3>, 5> orders{
        {{life, area, load}, {load, area, life}, {load, life, area}, {area, life, load}, {size, life, load}}};
    keys.push_back(orders[attempts_ % orders.size()]);
  }
  std::vector<int> order(items_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int item) { return keys[item]; });
  for (int rank = 0; rank < std::ssize(order); ++rank) items_[order[rank]].rank = rank;
}

template <class Number>
double Search::greatest(const Item& item, Number Section::* measure) {
  steps_ += (item.last - item.first) / 4;
  Number most = 0;
  for (int s = item.first; s < item.last; ++s) most = std::max(most, sections_[s].*measure);
  return static_cast<double>(most);
}

bool Search::solve_apart(Group group, int depth) {
  for (int begin = group.begin; begin < group.end;) {
    if (items_[begin].status == Status::placed) {
      ++begin;
      continue;
    }
    int end = begin + 1;
    for (int reach = items_[begin].last; end < group.end && items_[end].first < reach; ++end) {
      if (items_[end].status != Status::placed) reach = std::max(reach, items_[end].last);
    }
    if (!solve({begin, end}, depth + 1)) return false;
    begin = end;
  }
  return true;
}

/// After a failure, the caller undoes what this has changed.
bool Search::solve(Group group, int depth) {
  while (true) {
    steps_ += group.end - group.begin;
    if (depth > greatest_depth ||
        (choices_left_ % choices_between_clock_readings == 0 && effort_->is_spent(steps_)))
      choices_left_ = 0;
    if (--choices_left_ <= 0) return false;
    const std::optional<int64_t> level = lowest_level(group);
    if (!level || !has_room(group, *level)) return false;
    const int chosen = choose(group, *level);
    const size_t mark = trail_.size();
    place(group, chosen);
    if (solve_apart(group, depth)) return true;
    undo_to(mark);
    if (!make_wait(group, chosen)) return false;
  }
}

/// None if a waiting item would fit wholly below it: the plan in which that did not wait is at least as good.
std::optional<int64_t> Search::lowest_level(Group group) const {
  int64_t level = INT64_MAX;
  int64_t declined_top = INT64_MAX;
  for (int i = group.begin; i < group.end; ++i) {
    const Item& item = items_[i];
    if (item.status == Status::ready) level = std::min(level, item.low);
    if (item.status == Status::waiting) declined_top = std::min(declined_top, item.declined_top);
  }
  return level < declined_top ? std::optional(level) : std::nullopt;
}

/// Whether each section's load fits above the lowest offset that is left for any of its items.
bool Search::has_room(Group group, int64_t level) {
  int last = 0;
  for (int i = group.begin; i < group.end; ++i) {
    if (items_[i].status != Status::placed) last = std::max(last, items_[i].last);
  }
  for (int s = items_[group.begin].first; s < last; ++s) {
    Section& section = sections_[s];
    const int64_t ceiling = height_ - section.load;
    const auto is_witness = [&](const Item& item) {
      return item.low <= ceiling && item.status != Status::placed && item.first <= s && s < item.last;
    };
    if (level <= ceiling && is_witness(items_[section.witness])) continue;
    const auto end = items_.begin() + group.end;
    const auto witness = level <= ceiling ? std::find_if(items_.begin() + group.begin, end, is_witness) : end;
    if (witness == end) {
      ++section.failures;
      return false;
    }
    section.witness = static_cast<int>(witness - items_.begin());
    steps_ += (section.witness - group.begin) / 8;
  }
  return true;
}

/// An item in the section where plans fail most often or, in one attempt of four, in the fullest.
int Search::choose(Group group, int64_t level) {
  int best = -1;
  std::pair<double, int> best_key;
  for (int i = group.begin; i < group.end; ++i) {
    const Item& item = items_[i];
    if (item.status != Status::ready || item.low != level) continue;
    const std::pair key(
        attempts_ % 4 == 1 ? greatest(item, &Section::load) : greatest(item, &Section::failures), -item.rank);
    if (best >= 0 && key < best_key) continue;
    best = i;
    best_key = key;
  }
  return best;
}

void Search::place(Group group, int chosen) {
  Item& placed = change(chosen);
  placed.status = Status::placed;
  for (int s = placed.first; s < placed.last; ++s) sections_[s].load -= placed.size;
  const int64_t top = placed.low + placed.size;
  for (int i = group.begin; i < group.end && items_[i].first < placed.last; ++i) {
    if (items_[i].status == Status::placed || !items_[i].overlaps(placed) || items_[i].low > top) continue;
    Item& above = change(i);
    above.low = top;
    above.status = Status::ready;
  }
}

/// Items that are just like the chosen one wait with it. False if there is nothing to wait for.
bool Search::make_wait(Group group, int chosen) {
  const Item declined = items_[chosen];
  const auto is_twin = [&](const Item& item) {
    return item.status == Status::ready && item.first == declined.first && item.last == declined.last &&
           item.size == declined.size;
  };
  int64_t lowest_top = INT64_MAX;
  for (int i = group.begin; i < group.end; ++i) {
    const Item& item = items_[i];
    if (item.status != Status::placed && item.overlaps(declined) && !is_twin(item))
      lowest_top = std::min(lowest_top, item.low + item.size);
  }
  if (lowest_top > height_ - declined.size) return false;
  for (int i = group.begin; i < group.end; ++i) {
    if (!is_twin(items_[i])) continue;
    Item& item = change(i);
    item.status = Status::waiting;
    item.declined_top = item.low + item.size;
    item.low = lowest_top;
  }
  return true;
}

Search::Item& Search::change(int item) {
  trail_.emplace_back(item, items_[item]);
  return items_[item];
}

void Search::undo_to(size_t mark) {
  for (; trail_.size() > mark; trail_.pop_back()) {
    const auto& [index, before] = trail_.back();
    if (items_[index].status == Status::placed) {
      for (int s = before.first; s < before.last; ++s) sections_[s].load += before.size;
    }
    items_[index] = before;
  }
}

}  // namespace heddle::memory
