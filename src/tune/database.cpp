#include "tune/database.h"

#include <sqlite3.h>

#include <array>
#include <cmath>
#include <fstream>
#include <mutex>
#include <nlohmann/json.hpp>

#include "runtime/fork_safe_mutex.h"
#include "support/error.h"
#include "support/system_error.h"

namespace heddle::tuning {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using runtime::trials::Outcome;

constexpr int application_id = 0x4864'6c54;  // "HdlT"
constexpr int patience_milliseconds = 60'000;

constexpr const char* records_table =
    "CREATE TABLE records (kernel TEXT NOT NULL, target TEXT NOT NULL, name TEXT NOT NULL, "
    "origin TEXT NOT NULL, choices TEXT NOT NULL, trace TEXT NOT NULL, ratio REAL NOT NULL, "
    "PRIMARY KEY (kernel, target))";
constexpr const char* trials_table =
    "CREATE TABLE trials (kernel TEXT NOT NULL, target TEXT NOT NULL, conditions TEXT NOT NULL, "
    "baseline TEXT NOT NULL, choices TEXT NOT NULL, features TEXT NOT NULL, outcome TEXT NOT NULL, "
    "ratio REAL NOT NULL, rounds INTEGER NOT NULL)";
const std::string select_records = "SELECT kernel, target, name, origin, choices, trace, ratio FROM records";
const std::string select_trials =
    "SELECT kernel, target, conditions, baseline, choices, features, outcome, ratio, rounds FROM trials";

/// Closing any descriptor of a file drops all of the process's locks on it, so one thread must not look at a
/// header while another is in a transaction.
runtime::ForkSafeMutex file_access;

template <class Number>
std::string to_json(const std::map<std::string, Number>& numbers) {
  return Json(numbers).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class Number>
std::optional<std::map<std::string, Number>> parse_numbers(const std::string& text) {
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return std::nullopt;
  std::map<std::string, Number> numbers;
  for (const auto& [name, value] : json.items()) {
    if (!(std::is_integral_v<Number> ? value.is_number_integer() : value.is_number())) return std::nullopt;
    numbers[name] = value.template get<Number>();
  }
  return numbers;
}

bool is_ratio(double number) { return std::isfinite(number) && number > 0; }

}  // namespace

std::string name_of(Origin origin) {
  return origin == Origin::measured ? "measured" : origin == Origin::estimated ? "estimated" : "default";
}

class Database::Statement {
 public:
  template <class... Args>
  Statement(const Database& database, const std::string& sql, const Args&... args) : database_(database) {
    sqlite3_stmt* statement = nullptr;
    database_.check(sqlite3_prepare_v2(database.connection_.get(), sql.c_str(), -1, &statement, nullptr));
    statement_.reset(statement);
    [[maybe_unused]] int position = 0;
    (database_.check(bind(++position, args)), ...);
  }

  /// Runs it up to its next row, if there is one.
  bool step() {
    const int status = sqlite3_step(statement_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) database_.check(status);
    return status == SQLITE_ROW;
  }

  std::string text(int column) const {
    const auto* start = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
    return start == nullptr ? "" : std::string(start, sqlite3_column_bytes(statement_.get(), column));
  }
  double real(int column) const { return sqlite3_column_double(statement_.get(), column); }
  int64_t integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

  Record record() const {
    Record record{text(0), text(1), text(2), Origin::unreadable, {}, text(5)};
    const auto choices = parse_numbers<int64_t>(text(4));
    for (const Origin origin : {Origin::untuned, Origin::estimated, Origin::measured}) {
      if (!choices || text(3) != name_of(origin) || !is_ratio(real(6))) continue;
      record.origin = origin;
      record.choices = *choices;
      record.ratio = real(6);
    }
    return record;
  }

 private:
  int bind(int position, const std::string& text) {
    return sqlite3_bind_text64(statement_.get(), position, text.data(), text.size(),
                               SQLITE_TRANSIENT,  // NOLINT(performance-no-int-to-ptr)
                               SQLITE_UTF8);
  }
  int bind(int position, double real) { return sqlite3_bind_double(statement_.get(), position, real); }
  int bind(int position, int64_t integer) { return sqlite3_bind_int64(statement_.get(), position, integer); }

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_{nullptr, sqlite3_finalize};
};

Database::Database(const fs::path& path, Access access)
    : name_(path.string()), connection_(nullptr, [](sqlite3* connection) { sqlite3_close(connection); }) {
  check_header(path);
  // Even a reader may have to roll back what a killed session left half done. A protected file opens all the
  // same. An absolute path is never taken for a URI, or for ":memory:".
  sqlite3* connection = nullptr;
  const int status =
      sqlite3_open_v2(path.empty() ? ":memory:" : fs::absolute(path).c_str(), &connection,
                      SQLITE_OPEN_READWRITE | (access == Access::write ? SQLITE_OPEN_CREATE : 0), nullptr);
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, patience_milliseconds);
  // Nothing that the file holds is to run.
  for (const int feature :
       {SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_TRUSTED_SCHEMA})
    sqlite3_db_config(connection, feature, 0, nullptr);
  if (access == Access::write && sqlite3_db_readonly(connection, "main") == 1)
    fail("cannot write the tuning database \"{}\": it is read-only", name_);
  transact(access == Access::write ? "BEGIN IMMEDIATE" : "BEGIN", [&] { set_up(access); });
}

/// SQLite may write to a file just by opening it, so it sees only those that are Heddle's.
void Database::check_header(const fs::path& path) const {
  std::error_code error;
  if (!fs::exists(path, error)) return;
  if (!fs::is_regular_file(path, error)) fail("the tuning database \"{}\" is not a regular file", name_);
  const std::scoped_lock lock(file_access);
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read the tuning database \"{}\": {}", name_, last_system_error());
  std::array<char, 100> header{};
  if (file.read(header.data(), header.size()).gcount() == 0) return;
  const auto number_at = [&](size_t offset) {
    uint32_t number = 0;
    for (size_t i = offset; i < offset + 4; ++i) number = number << 8 | static_cast<uint8_t>(header[i]);
    return number;
  };
  if (!file || !std::string_view(header.data(), header.size()).starts_with("SQLite format 3"))
    fail("\"{}\" is damaged, or is not a tuning database: it does not start as a SQLite file does", name_);
  if (number_at(68) != application_id)
    fail("\"{}\" is not a tuning database: it is another program's SQLite file", name_);
  const uint32_t version = number_at(60);
  if (version == 0) fail("the tuning database \"{}\" is damaged: it has no format version", name_);
  if (version > format_version) {
    fail(
        "the tuning database \"{}\" is in format version {}, which is newer than this Heddle's {}; upgrade "
        "Heddle, or give another file",
        name_, version, format_version);
  }
}

void Database::set_up(Access access) {
  if (Statement integrity(*this, "PRAGMA integrity_check(1)");
      integrity.step() && integrity.text(0) != "ok") {
    const std::string found = integrity.text(0);
    fail("the tuning database \"{}\" is damaged: {}", name_, found.substr(found.rfind('\n') + 1));
  }
  Statement application(*this, "PRAGMA application_id");
  has_tables_ = application.step() && application.integer(0) == application_id;
  application.step();
  if (!has_tables_ && access == Access::write) {
    for (const std::string& sql : {fmt::format("PRAGMA application_id = {}", application_id),
                                   fmt::format("PRAGMA user_version = {}", format_version),
                                   std::string(records_table), std::string(trials_table)})
      Statement(*this, sql).step();
    has_tables_ = true;
  }
  if (!has_tables_) return;
  for (const std::string& sql : {select_records, select_trials}) Statement(*this, sql).step();
}

void Database::transact(const char* kind, const std::function<void()>& work) const {
  const std::scoped_lock lock(file_access);
  Statement(*this, kind).step();
  try {
    work();
    Statement(*this, "COMMIT").step();
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  // The statements are fixed, so a plain error means that a table or a column is missing.
  const bool is_damaged = status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
  const char* reason = sqlite3_errmsg(connection_.get());
  if (is_damaged) fail("the tuning database \"{}\" is damaged: {}", name_, reason);
  fail("cannot use the tuning database \"{}\": {}", name_, reason);
}

std::vector<Record> Database::records() const {
  std::vector<Record> records;
  if (!has_tables_) return records;
  transact("BEGIN", [&] {
    for (Statement row(*this, select_records); row.step();) records.push_back(row.record());
  });
  return records;
}

std::vector<Trial> Database::trials(const std::string& target) const {
  std::vector<Trial> trials;
  if (!has_tables_) return trials;
  transact("BEGIN", [&] {
    for (Statement row(*this, select_trials + " WHERE target = ? ORDER BY rowid", target); row.step();) {
      auto choices = parse_numbers<int64_t>(row.text(4));
      auto features = parse_numbers<double>(row.text(5));
      if (!choices || !features || !is_ratio(row.real(7)) || row.integer(8) < 0) continue;
      trials.push_back({row.text(0),
                        row.text(1),
                        row.text(2),
                        row.text(3),
                        *std::move(choices),
                        *std::move(features),
                        {.outcome = row.text(6) == name_of(Outcome::ok) ? Outcome::ok : Outcome::failed,
                         .ratio = row.real(7),
                         .rounds = row.integer(8)}});
    }
  });
  return trials;
}

void Database::add(std::span<const Trial> trials) {
  transact("BEGIN IMMEDIATE", [&] {
    for (const Trial& trial : trials) {
      Statement(
          *this,
          "INSERT INTO trials (kernel, target, conditions, baseline, choices, features, outcome, ratio, "
          "rounds) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
          trial.kernel, trial.target, trial.conditions, trial.baseline, to_json(trial.choices),
          to_json(trial.features), std::string(name_of(trial.timing.outcome)), trial.timing.ratio,
          trial.timing.rounds)
          .step();
    }
  });
}

void Database::keep(std::span<const Record> records,
                    const std::function<bool(const Record&, const Record&)>& may_replace) {
  transact("BEGIN IMMEDIATE", [&] {
    for (const Record& record : records) {
      if (Statement row(*this, select_records + " WHERE kernel = ? AND target = ?", record.kernel,
                        record.target);
          row.step() && !may_replace(row.record(), record))
        continue;
      Statement(*this,
                "INSERT OR REPLACE INTO records (kernel, target, name, origin, choices, trace, ratio) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                record.kernel, record.target, record.name, name_of(record.origin), to_json(record.choices),
                record.trace, record.ratio)
          .step();
    }
  });
}

}  // namespace heddle::tuning
