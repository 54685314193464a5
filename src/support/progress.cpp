#include "support/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

namespace heddle {

class WatchedTask;

namespace {

using Clock = std::chrono::steady_clock;

constexpr auto quiet_period = std::chrono::seconds(1);
constexpr auto redraw_period = std::chrono::milliseconds(100);
constexpr size_t bar_width = 20;

bool is_on_a_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

/// A line that wraps could not be erased.
void replace_line(std::string_view text) {
  winsize window{};
  const size_t columns =
      ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 80;
  std::fputs(fmt::format("\r{}\x1b[K", text.substr(0, columns - 1)).c_str(), stderr);
}

/// One line of the terminal, which is erased when the task ends.
class ProgressLine {
 public:
  explicit ProgressLine(std::string_view task) : task_(task) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  void erase() {
    if (std::exchange(is_drawn_, false)) replace_line("");
  }

  void set(std::string_view stage, std::optional<double> fraction) {
    stage_ = stage;
    fraction_ = fraction;
  }

  void draw_if_due() {
    const Clock::time_point now = Clock::now();
    if (now < next_draw_) return;
    next_draw_ = now + redraw_period;
    is_drawn_ = true;
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(now - start_).count();
    replace_line(fmt::format("{} {}s {}{}", task_, seconds, bar(), stage_));
  }

 private:
  std::string bar() const {
    if (!fraction_) return "";
    const auto filled = static_cast<size_t>(std::clamp(*fraction_, 0.0, 1.0) * bar_width);
    return fmt::format("[{:<{}}] ", std::string(filled, '='), bar_width);
  }

  std::string task_;
  std::string stage_;
  std::optional<double> fraction_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_ + quiet_period;
  bool is_drawn_ = false;
};

thread_local Watcher* current_watcher = nullptr;
thread_local WatchedTask* current_task = nullptr;

}  // namespace

class WatchedTask {
 public:
  WatchedTask(Watcher& watcher, std::string_view name)
      : watcher_(watcher), name_(name), outer_(std::exchange(current_task, this)) {
    ++watcher_.tasks_;
    if (outer_ == nullptr && watcher_.options_.show_progress && is_on_a_terminal()) line_.emplace(name);
  }
  WatchedTask(const WatchedTask&) = delete;
  WatchedTask& operator=(const WatchedTask&) = delete;
  ~WatchedTask() {
    --watcher_.tasks_;
    current_task = outer_;
  }

  static void stop_if_asked(const Watcher& watcher) {
    if (watcher.options_.should_stop && watcher.options_.should_stop()) throw Interrupted();
  }

  void check_in() {
    stop_if_asked(watcher_);
    if (outermost().line_) outermost().line_->draw_if_due();
  }

  void log(std::string_view text) const {
    if (outer_ == nullptr && watcher_.options_.show_progress && !line_)
      std::fputs(fmt::format("{}: {}\n", name_, text).c_str(), stderr);
  }

  void erase_line() {
    if (outermost().line_) outermost().line_->erase();
  }

  void report(std::string_view stage, std::optional<double> fraction) {
    if (line_) line_->set(stage, fraction);
    check_in();
  }

 private:
  WatchedTask& outermost() { return outer_ == nullptr ? *this : outer_->outermost(); }

  Watcher& watcher_;
  std::string name_;
  WatchedTask* outer_;
  std::optional<ProgressLine> line_;
};

Watcher::Watcher(WatchOptions options)
    : options_(std::move(options)), outer_(std::exchange(current_watcher, this)) {}

Watcher::~Watcher() { current_watcher = outer_; }

void run_task(std::string_view name, const std::function<void()>& work) {
  if (current_watcher == nullptr) return work();
  {
    const WatchedTask task(*current_watcher, name);
    work();
  }
  // Only now, so that no request that came while the watcher was busy goes unanswered.
  WatchedTask::stop_if_asked(*current_watcher);
}

void check_for_interruption() {
  if (current_task != nullptr) current_task->check_in();
}

void report_progress(std::string_view stage, std::optional<double> fraction) {
  if (current_task != nullptr) current_task->report(stage, fraction);
}

void report_milestone(std::string_view text) {
  if (current_task != nullptr) current_task->log(text);
}

void erase_progress() {
  if (current_task != nullptr) current_task->erase_line();
}

}  // namespace heddle
