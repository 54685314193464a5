#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/trials/messages.h"
#include "schedule/parameters.h"

struct sqlite3;

namespace heddle::tuning {

/// How a record's choices were made. A later one outranks an earlier one.
enum class Origin : uint8_t { unreadable, untuned, estimated, measured };
/// "default", "estimated" or "measured".
std::string name_of(Origin origin);

/// The schedule that a kernel takes on a target.
struct Record {
  std::string kernel;  ///< Its key.
  std::string target;
  std::string name;  ///< For people.
  Origin origin = Origin::untuned;
  schedule::Choices choices;
  std::string trace;  ///< What the rule made of them. It is never replayed: it tells if the rule has changed.
  double ratio = 1;   ///< Of its time to the default's.

  bool operator==(const Record&) const = default;
  bool beats(const Record& other) const {
    return origin != other.origin ? origin > other.origin : ratio < other.ratio;
  }
};

using Features = std::map<std::string, double>;

/// One comparison of a candidate with the default.
struct Trial {
  std::string kernel;
  std::string target;
  std::string conditions;  ///< As `Venue` describes them.
  std::string baseline;    ///< The outline of the default schedule.
  schedule::Choices choices;
  Features features;
  runtime::trials::Timing timing;
};

/// A SQLite file that any number of threads and processes may share. Each call is one transaction.
class Database {
 public:
  static constexpr int format_version = 1;
  enum class Access : uint8_t { read, write };

  /// Throws, and changes nothing, if the file is damaged, another program's or of a later format. To write,
  /// it is made if need be; with no path, it is kept in memory.
  Database(const std::filesystem::path& path, Access access);

  /// Of every target.
  std::vector<Record> records() const;
  /// Oldest first. Those that cannot be read are left out.
  std::vector<Trial> trials(const std::string& target) const;

  void add(std::span<const Trial> trials);
  /// Stores each record, unless its kernel has one that `may_replace` wants kept.
  void keep(std::span<const Record> records,
            const std::function<bool(const Record& present, const Record& record)>& may_replace);

 private:
  class Statement;

  void check_header(const std::filesystem::path& path) const;
  void set_up(Access access);
  void transact(const char* kind, const std::function<void()>& work) const;
  void check(int status) const;

  std::string name_;
  std::unique_ptr<sqlite3, void (*)(sqlite3*)> connection_;
  bool has_tables_ = false;
};

}  // namespace heddle::tuning
