#include "schedule/replay.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "support/containers.h"
#include "support/error.h"
#include "tir/parser.h"
#include "tir/syntax.h"

namespace heddle::schedule {
namespace {

using Names = std::vector<std::string>;

template <class T>
constexpr bool is_list = false;
template <class T>
constexpr bool is_list<std::vector<T>> = true;

/// How many arguments a parameter needs.
template <class T>
constexpr size_t width = is_list<T> ? 0 : 1;
template <>
constexpr size_t width<tir::Distribution> = 3;

/// Reads a step's arguments in order, each as the type of a parameter. A list takes all that are left.
class Arguments {
 public:
  Arguments(const Schedule& s, const Step& step) : s_(s), left_(step.args) {}

  template <class T>
  T take() {
    T value{};
    if constexpr (is_list<T>) {
      while (!left_.empty()) value.push_back(take<typename T::value_type>());
    } else if constexpr (std::is_same_v<T, tir::Distribution>) {
      value = {take<int64_t>(), take<int64_t>(), take<int64_t>()};
    } else {
      read(left_.front(), value);
      left_ = left_.subspan(1);
    }
    return value;
  }

 private:
  static void read(const std::string& text, std::string& name) { name = text; }
  static void read(const std::string& text, Loop& loop) { loop.name = text; }
  void read(const std::string& text, tir::IndexMap& map) const {
    map = tir::parse_index_map(text, s_.func().dims);
  }

  static void read(const std::string& text, tir::LoopKind& kind) {
    const auto position = index_of(tir::syntax::loop_kinds, text);
    if (!position) fail("\"{}\" is not a kind of loop; those are {}", text, join(tir::syntax::loop_kinds));
    kind = static_cast<tir::LoopKind>(*position);
  }

  template <std::integral Number>
  static void read(const std::string& text, Number& number) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) fail("\"{}\" is not a whole number", text);
  }

  const Schedule& s_;
  std::span<const std::string> left_;
};

Names names_in(const std::string& name) { return {name}; }
Names names_in(const Loop& loop) { return {loop.name}; }
template <class List>
Names names_in(const List& items) {
  return map_to_vector(items, [](const auto& item) { return names_in(item)[0]; });
}

template <class Result, class... Parameters>
Names call(Schedule& s, Result (Schedule::*primitive)(Parameters...), const Step& step) {
  constexpr bool takes_list = (is_list<std::decay_t<Parameters>> || ...);
  constexpr size_t needed = (width<std::decay_t<Parameters>> + ...);
  if (takes_list ? std::cmp_less(step.args.size(), needed) : step.args.size() != needed)
    fail("{} takes {}{} arguments, not {}", step.primitive, takes_list ? "at least " : "", needed,
         step.args.size());

  Arguments arguments(s, step);
  // Braces evaluate from left to right.
  const std::tuple<Schedule*, std::decay_t<Parameters>...> values{
      &s, arguments.take<std::decay_t<Parameters>>()...};
  if constexpr (std::is_void_v<Result>) {
    std::apply(primitive, values);
    return {};
  } else {
    return names_in(std::apply(primitive, values));
  }
}

struct Row {
  std::string_view primitive;
  Names (*apply)(Schedule&, const Step&);
};

template <auto primitive>
constexpr Row row(std::string_view name) {
  return {name, [](Schedule& s, const Step& step) { return call(s, primitive, step); }};
}

constexpr auto rows = std::to_array<Row>({
    row<&Schedule::split>("split"),
    row<&Schedule::split_evenly>("split_evenly"),
    row<&Schedule::fuse>("fuse"),
    row<&Schedule::reorder>("reorder"),
    row<&Schedule::tile>("tile"),
    row<&Schedule::reindex>("reindex"),
    row<&Schedule::parallel>("parallel"),
    row<&Schedule::bind>("bind"),
    row<&Schedule::bind_digit>("bind_digit"),
    row<&Schedule::distribute>("distribute"),
    row<&Schedule::tensorize>("tensorize"),
    row<&Schedule::vectorize>("vectorize"),
    row<&Schedule::unroll>("unroll"),
    row<&Schedule::partition>("partition"),
    row<&Schedule::prefetch>("prefetch"),
    row<&Schedule::pipeline>("pipeline"),
    row<&Schedule::prefetch_for>("prefetch_for"),
    row<&Schedule::compute_at>("compute_at"),
    row<&Schedule::reverse_compute_at>("reverse_compute_at"),
    row<&Schedule::compute_inline>("compute_inline"),
    row<&Schedule::reverse_compute_inline>("reverse_compute_inline"),
    row<&Schedule::cache_read>("cache_read"),
    row<&Schedule::cache_operand>("cache_operand"),
    row<&Schedule::cache_write>("cache_write"),
    row<&Schedule::transform_layout>("transform_layout"),
    row<&Schedule::pad>("pad"),
    row<&Schedule::grow>("grow"),
    row<&Schedule::cache_partial>("cache_partial"),
    row<&Schedule::roll>("roll"),
    row<&Schedule::rfactor>("rfactor"),
    row<&Schedule::decompose_reduction>("decompose_reduction"),
});

}  // namespace

Names apply_step(Schedule& s, const Step& step) {
  const auto* found = std::ranges::find(rows, step.primitive, &Row::primitive);
  if (found == rows.end()) fail("there is no schedule primitive named {}", step.primitive);
  return found->apply(s, step);
}

}  // namespace heddle::schedule
