#include "relay/sharding/notation.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "support/error.h"

namespace heddle::relay::sharding {
namespace {

class Parser {
 public:
  Parser(std::string_view text, const Mesh& mesh) : rest_(text), mesh_(mesh) {}

  Sharding parse() {
    Sharding sharding;
    expect("[");
    if (!accept("]")) {
      do sharding.dims.push_back(dimension());
      while (accept(","));
      expect("]");
    }
    while (accept(",")) {
      const bool is_replicated = accept("replicated");
      if (!is_replicated && !accept("unreduced")) refuse("'replicated' or 'unreduced'");
      expect("=");
      // The operator that leaves the partial results decides how they merge.
      if (!is_replicated && !accept("sum") && !accept("max")) accept("min");
      const DimSharding listed = braces();
      if (listed.is_open) fail("only a dimension can be open");
      append(is_replicated ? sharding.replicated : sharding.unreduced, listed.axes);
    }
    if (!rest_.empty()) refuse("',' or the end");
    return sharding;
  }

 private:
  DimSharding dimension() {
    const size_t axes_before = used_.size();
    DimSharding dim = braces();
    if (accept("p")) {
      dim.priority = number();
      if (!dim.is_open && used_.size() == axes_before)
        fail("a closed, empty dimension cannot have a priority");
    }
    return dim;
  }

  DimSharding braces() {
    DimSharding dim{.is_open = false};
    expect("{");
    if (accept("}")) return dim;
    do {
      dim.is_open = accept("?");
      if (!dim.is_open) append(dim.axes, Axes{axis()});
    } while (!dim.is_open && accept(","));
    expect("}");
    return dim;
  }

  MeshAxis axis() {
    if (!accept("\"")) refuse("an axis in double quotes, or '?'");
    const std::string name(rest_.substr(0, rest_.find('"')));
    rest_.remove_prefix(name.size());
    expect("\"");
    MeshAxis axis = mesh_.axis(name);
    if (accept(":")) {
      const int64_t whole = axis.size;
      expect("(");
      axis.before = number();
      expect(")");
      axis.size = number();
      if (axis.before < 1 || axis.size < 2 || whole % axis.before != 0 ||
          whole / axis.before % axis.size != 0)
        fail(R"("{}":({}){} is not a sub-axis of an axis of size {})", name, axis.before, axis.size, whole);
    }
    if (clashes(axis, used_) || std::ranges::count(used_, axis) != 0) fail("axis \"{}\" is used twice", name);
    return used_.emplace_back(axis);
  }

  int64_t number() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) refuse("a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  void skip_spaces() {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0) rest_.remove_prefix(1);
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("'{}'", token));
  }

  [[noreturn]] void refuse(const std::string& expected) const {
    fail("expected {} at {}", expected, rest_.empty() ? "the end" : fmt::format("'{}'", rest_));
  }

  std::string_view rest_;
  const Mesh& mesh_;
  Axes used_;
};

}  // namespace

Sharding parse_sharding(std::string_view text, const Mesh& mesh) { return Parser(text, mesh).parse(); }

std::string to_text(const Mesh& mesh, const std::vector<Axes>& dims, const Axes& unreduced) {
  const auto braces = [&](const Axes& axes) {
    return "{" + join(axes, [&](const MeshAxis& axis) { return mesh.to_text(axis); }) + "}";
  };
  return "[" + join(dims, braces) + "]" + (unreduced.empty() ? "" : ", unreduced=" + braces(unreduced));
}

}  // namespace heddle::relay::sharding
