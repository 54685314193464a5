#pragma once

#include <map>

#include "driver/arena.h"
#include "driver/scope.h"

namespace heddle::driver {

/// What a report page draws and a program's steps no longer say: which values flow between which kernels, and
/// whose each stretch of the arena is. The planner tells it of each step, while buffers are still distinct.
class Outline {
 public:
  void add_input(const relay::Value& value, runtime::Location location);
  void add_output(const std::string& name, const relay::Value& value, runtime::Location location);
  /// A collective, or a node that took `launches` launches of the scheduled function of that name.
  void add_node(const relay::Graph& graph, const relay::Node& node, const Locations& inputs,
                const Locations& results, const std::string& function = "", size_t launches = 0);
  void add_copy(runtime::Location from, runtime::Location to);
  /// What is added from `enter` to `leave` is inside a "loop" or a "branch".
  void enter(std::string region) { regions_.push_back(std::move(region)); }
  void leave() { regions_.pop_back(); }

  std::string to_json(const std::vector<Tenancy>& arena) const;

 private:
  struct Tensor {
    std::string name;
    std::string type;
    bool is_constant = false;
    std::vector<size_t> writers;  ///< The items that may have made it.
  };
  struct Item {
    std::string kind;
    std::string name;
    std::vector<std::string> ops;
    std::vector<std::string> regions;
    std::vector<Tensor> reads;
    std::vector<Tensor> writes;
    size_t first_launch = 0;
    size_t launches = 0;
  };

  Tensor describe(const relay::Value& value, std::optional<runtime::Location> read_from = std::nullopt) const;

  std::vector<Item> items_;
  std::map<runtime::Location, std::vector<size_t>> writers_;
  std::vector<std::string> regions_;
  size_t launches_ = 0;
};

}  // namespace heddle::driver
