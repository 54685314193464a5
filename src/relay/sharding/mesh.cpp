#include "relay/sharding/mesh.h"

#include <numeric>
#include <set>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::relay::sharding {
namespace {

constexpr int64_t most_devices = 1 << 16;

}  // namespace

int64_t ways_of(std::span<const MeshAxis> axes) {
  int64_t ways = 1;
  for (const MeshAxis& axis : axes) ways *= axis.size;
  return ways;
}

void append(Axes& axes, std::span<const MeshAxis> more) {
  for (const MeshAxis& axis : more) {
    if (!axes.empty() && axes.back().index == axis.index && axes.back().end() == axis.before) {
      axes.back().size *= axis.size;
    } else if (axis.size > 1) {
      axes.push_back(axis);
    }
  }
}

bool clashes(const MeshAxis& axis, std::span<const MeshAxis> others) {
  return std::ranges::any_of(others, [&](const MeshAxis& other) {
    return axis.index == other.index && axis.before % other.end() != 0 && other.before % axis.end() != 0;
  });
}

bool clashes(const Axes& axes, std::span<const MeshAxis> others) {
  return std::ranges::any_of(axes, [&](const MeshAxis& axis) { return clashes(axis, others); });
}

Axes prefix_avoiding(const Axes& axes, const Axes& others) {
  Axes prefix;
  for (const MeshAxis& axis : axes) {
    int64_t size = axis.size;
    while (size > 1 && (axis.size % size != 0 || clashes(axis.head(size), others))) --size;
    if (size > 1) prefix.push_back(axis.head(size));
    if (size < axis.size) break;
  }
  return prefix;
}

Axes common_prefix(const Axes& a, const Axes& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  Axes prefix(a.begin(), in_a);
  if (in_a != a.end() && in_b != b.end()) {
    const MeshAxis shared = in_a->head(std::gcd(in_a->size, in_b->size));
    if (shared == *in_a ? shared == in_b->head(shared.size) : shared == *in_b) prefix.push_back(shared);
  }
  return prefix;
}

bool is_prefix(const Axes& prefix, const Axes& axes) {
  return prefix.empty() || common_prefix(prefix, axes) == prefix;
}

bool is_strict_prefix(const Axes& prefix, const Axes& axes) {
  return prefix != axes && is_prefix(prefix, axes);
}

std::pair<Axes, Axes> split_at_divisor(const Axes& axes, int64_t size) {
  Axes prefix;
  Axes rest;
  for (const MeshAxis& axis : axes) {
    const int64_t part = rest.empty() ? std::gcd(size, axis.size) : 1;
    size /= part;
    if (part > 1) prefix.push_back(axis.head(part));
    if (part < axis.size) rest.push_back(axis.tail(part));
  }
  return {prefix, rest};
}

Mesh::Mesh(const ShardingOptions& options) : axes_(options.mesh), spans_(axes_.size()) {
  if (axes_.empty()) fail("sharding needs a mesh, such as a=2");
  std::set<std::string> names;
  for (size_t i = axes_.size(); i-- > 0;) {
    const auto& [name, size] = axes_[i];
    if (name.empty() || name.find('"') != std::string::npos) fail("a mesh axis cannot be named '{}'", name);
    if (!names.insert(name).second) fail("the mesh names axis \"{}\" twice", name);
    if (size < 1) fail("mesh axis \"{}\" has size {}, but needs at least one device", name, size);
    if (size > most_devices / ranks_) fail("the mesh {} has more than {} devices", to_text(), most_devices);
    ranks_ *= static_cast<int>(size);
    spans_[i] = ranks_;
  }
}

MeshAxis Mesh::axis(const std::string& name) const {
  for (int i = 0; i < std::ssize(axes_); ++i) {
    if (axes_[i].first == name) return {i, 1, axes_[i].second};
  }
  fail("unknown axis \"{}\": the mesh is {}", name, to_text());
}

std::string Mesh::to_text(const MeshAxis& axis) const {
  const auto& [name, size] = axes_[axis.index];
  return axis.size == size ? '"' + name + '"' : fmt::format("\"{}\":({}){}", name, axis.before, axis.size);
}

std::string Mesh::to_text() const {
  return join(axes_, [](const auto& axis) { return fmt::format("{}={}", axis.first, axis.second); }, ",");
}

int64_t Mesh::stride(const MeshAxis& axis) const { return spans_[axis.index] / axis.end(); }

int64_t Mesh::shard_of(int64_t rank, const Axes& axes) const {
  int64_t shard = 0;
  for (const MeshAxis& axis : axes) shard = shard * axis.size + rank / stride(axis) % axis.size;
  return shard;
}

tir::Expr Mesh::shard_of(const tir::Var& rank, const Axes& axes) const {
  tir::Expr shard = 0;
  for (const MeshAxis& axis : axes) {
    const tir::Expr steps = floor_div(rank, stride(axis));
    shard = shard * axis.size + (stride(axis) * axis.size == ranks_ ? steps : floor_mod(steps, axis.size));
  }
  return shard;
}

std::vector<std::vector<int32_t>> Mesh::groups(const Axes& axes) const {
  // Ranks that hold the same shard meet their groups in the same order.
  std::vector groups(ranks_ / ways_of(axes), std::vector<int32_t>(ways_of(axes)));
  std::vector<size_t> holders(ways_of(axes));
  for (int32_t rank = 0; rank < ranks_; ++rank) {
    const int64_t shard = shard_of(rank, axes);
    groups[holders[shard]++][shard] = rank;
  }
  return groups;
}

}  // namespace heddle::relay::sharding
