// Tuning by post: candidates go out to a machine that has only the runtime, and its timings come back.

#include "tune/bundles.h"

#include <algorithm>

#include "runtime/trials/bundle.h"
#include "support/containers.h"
#include "support/error.h"
#include "tune/session.h"

namespace heddle::tuning {

namespace fs = std::filesystem;
namespace trials = runtime::trials;
using trials::Bundle;

namespace {

/// With no timings to steer by, more are better spent in a second bundle.
constexpr int64_t most_candidates = 64;

/// Clears an earlier bundle away, and nothing else.
void make_room_in(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder \"{}\": {}", folder.string(), error.message());
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name != trials::candidates_file && name != trials::results_file && !Workshop::is_own_file(name))
      fail(R"("{}" holds "{}", which is no part of a bundle; give an empty folder)", folder.string(), name);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) fs::remove(entry, error);
}

}  // namespace

void Session::write_bundle() {
  make_room_in(settings_.bundle);
  std::map<const Kernel*, std::vector<Bundle::Candidate>> sent;
  const auto send = [&](Kernel& kernel, const Candidate& candidate) {
    if (const std::optional<Built>& built = kernel.built.at(candidate.choices))
      sent[&kernel].push_back(
          {built->entry, candidate.choices, candidate.features, to_text(candidate.schedule.trace())});
  };
  while (Kernel* kernel = next_kernel(seconds_left())) {
    check_in(kernel->name);
    const Clock::time_point start = Clock::now();
    const std::vector<Candidate> candidates = propose(*kernel);
    const bool is_first = kernel->built.empty();
    build(*kernel, candidates);
    if (is_first) send(*kernel, kernel->search.baseline());
    for (const Candidate& candidate : candidates) send(*kernel, candidate);
    kernel->candidates += std::ssize(candidates);
    kernel->seconds_spent += kernel->seconds_per_step = seconds_since(start);
    kernel->is_finished = kernel->search.is_exhausted() || kernel->candidates >= most_candidates;
  }

  Bundle bundle{.id = fmt::format("{:08x}{:08x}", random_(), random_()),
                .target = settings_.target.name,
                .database_target = target_};
  for (Kernel& kernel : kernels_) {
    kernel.candidates = std::max<int64_t>(std::ssize(sent[&kernel]) - 1, 0);
    if (kernel.candidates == 0) continue;
    bundle.kernels.push_back({kernel.key, kernel.name, kernel.launches,
                              workload_of(kernel.search.task(), cold_bytes_), std::move(sent[&kernel])});
  }
  trials::write_bundle(settings_.bundle / trials::candidates_file, bundle);
}

TuningReport import_results(const fs::path& results, const fs::path& database) {
  std::error_code error;
  const fs::path file = fs::is_directory(results, error) ? results / trials::results_file : results;
  if (file != results && !fs::exists(file, error))
    fail("\"{}\" has no results yet; run `heddle-run --tune` on it first", results.string());
  const Bundle bundle = trials::read_bundle(file);
  if (bundle.conditions.empty())
    fail("\"{}\" holds no results; `heddle-run --tune` writes them", file.string());

  TuningReport report{.target = bundle.target, .device = "runner"};
  std::vector<Trial> tried;
  std::vector<Record> records;
  std::map<std::string, std::vector<Choices>> compared;
  double before = 0;
  double after = 0;
  for (const Bundle::Kernel& kernel : bundle.kernels) {
    if (!kernel.is_timed) continue;
    const std::string baseline = outline_of(schedule::parse_trace(kernel.candidates[0].trace));
    int64_t failures = 0;
    for (const Bundle::Candidate& candidate : kernel.candidates) {
      compared[kernel.key].push_back(candidate.choices);
      failures += candidate.timing.outcome == trials::Outcome::ok ? 0 : 1;
      if (candidate.choices.empty()) continue;
      tried.push_back({kernel.key, bundle.database_target, bundle.conditions, baseline, candidate.choices,
                       candidate.features, candidate.timing});
    }
    const Bundle::Candidate& winner = kernel.candidates[kernel.winner];
    records.push_back({kernel.key, bundle.database_target, kernel.name, Origin::measured, winner.choices,
                       winner.trace, winner.timing.ratio});
    const double seconds = kernel.default_seconds * static_cast<double>(kernel.launches);
    before += seconds;
    after += seconds * winner.timing.ratio;
    report.kernels.push_back({kernel.name,
                              {},
                              kernel.launches,
                              seconds,
                              std::ssize(kernel.candidates) - 1,
                              failures,
                              1 / winner.timing.ratio,
                              name_of(Origin::measured),
                              winner.choices});
  }
  Database kept(database, Database::Access::write);
  kept.add(tried);
  kept.keep(records, [&](const Record& present, const Record& record) {
    return contains(compared.at(record.kernel), present.choices) || record.beats(present);
  });

  for (TunedKernel& kernel : report.kernels) kernel.share = before > 0 ? kernel.share / before : 0;
  if (after > 0) report.speedup = before / after;
  std::ranges::stable_sort(report.kernels, std::greater(), &TunedKernel::share);
  return report;
}

}  // namespace heddle::tuning
