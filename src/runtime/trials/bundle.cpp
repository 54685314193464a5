#include "runtime/trials/bundle.h"

#include <algorithm>
#include <utility>

#include "heddle/trials.h"
#include "runtime/gpu/devices.h"
#include "runtime/trials/bench.h"
#include "runtime/trials/statistics.h"
#include "support/containers.h"
#include "support/cpu_count.h"
#include "support/error.h"
#include "support/progress.h"

namespace heddle::runtime::trials {
namespace {

namespace fs = std::filesystem;

constexpr size_t entries_in_a_race = 8;
constexpr size_t finalists = 3;

void race(Bench& bench, Bundle::Kernel& kernel, const std::vector<size_t>& numbers, const Effort& effort) {
  const std::vector<Timing> timings =
      bench.race(map_to_vector(numbers, [&](size_t i) { return kernel.candidates[i].entry; }), effort);
  for (size_t i = 0; i < numbers.size(); ++i) kernel.candidates[numbers[i]].timing = timings[i];
}

void time_kernel(Bench& bench, Bundle::Kernel& kernel) {
  bench.prepare(kernel.workload, kernel.candidates[0].entry);
  std::vector<size_t> numbers;
  for (size_t i = 1; i < kernel.candidates.size(); ++i) numbers.push_back(i);
  for (auto first = numbers.begin(); first != numbers.end();) {
    const auto last = first + std::min<ptrdiff_t>(entries_in_a_race, numbers.end() - first);
    race(bench, kernel, {std::exchange(first, last), last}, screening);
  }

  const auto timing_of = [&](size_t i) { return kernel.candidates[i].timing; };
  const auto keep_best = [&](size_t count, const auto& is_good) {
    std::erase_if(numbers, [&](size_t i) { return !is_good(timing_of(i)); });
    std::ranges::sort(numbers, {}, [&](size_t i) { return timing_of(i).ratio; });
    numbers.resize(std::min(count, numbers.size()));
  };
  keep_best(finalists,
            [](const Timing& timing) { return timing.outcome == Outcome::ok && timing.ratio < 1; });
  race(bench, kernel, numbers, confirming);
  keep_best(1, is_clear_gain);
  kernel.winner = numbers.empty() ? 0 : numbers[0];
  kernel.default_seconds = bench.default_seconds();
}

std::string describe_result(const Bundle::Kernel& kernel) {
  const auto failures = std::ranges::count_if(
      kernel.candidates, [](const Bundle::Candidate& each) { return each.timing.outcome != Outcome::ok; });
  return fmt::format("{:.1f} us, {:.2f}x after {} candidates{}", 1e6 * kernel.default_seconds,
                     1 / kernel.candidates[kernel.winner].timing.ratio, kernel.candidates.size() - 1,
                     failures == 0 ? "" : fmt::format(", of which {} failed", failures));
}

void time_each_kernel(const fs::path& folder, const fs::path& worker, const RunOptions& options) {
  if (std::error_code error; !fs::exists(folder / candidates_file, error)) {
    fail("\"{}\" is not a tuning bundle: it has no {}; make one with `heddle tune --bundle`", folder.string(),
         candidates_file);
  }
  Bundle bundle = read_bundle(folder / candidates_file);
  const Venue venue{worker, resolve_device(options.device, bundle.target),
                    options.threads.value_or(available_cpus())};
  if (venue.is_emulated())
    fail("the emulator has no timers; tune with the device \"emulator\" and no bundle");
  bundle.conditions = venue.conditions();
  if (std::error_code error; fs::exists(folder / results_file, error)) {
    Bundle begun = read_bundle(folder / results_file);
    if (begun.id == bundle.id && begun.conditions == bundle.conditions) bundle = std::move(begun);
  }

  Bench bench(venue, folder, check_for_interruption);
  size_t failures = 0;
  for (Bundle::Kernel& kernel : bundle.kernels) {
    report_progress(kernel.name, static_cast<double>(&kernel - bundle.kernels.data()) /
                                     static_cast<double>(bundle.kernels.size()));
    if (kernel.is_timed) continue;
    try {
      time_kernel(bench, kernel);
      kernel.is_timed = true;
      write_bundle(folder / results_file, bundle);
      report_milestone(fmt::format("{}: {}", kernel.name, describe_result(kernel)));
    } catch (const NoBaseline& error) {
      if (++failures == bundle.kernels.size()) fail("no kernel of the bundle runs here: {}", error.what());
      report_milestone(fmt::format("{} does not run: {}", kernel.name, error.what()));
    }
  }
  write_bundle(folder / results_file, bundle);
}

}  // namespace

Bundle read_bundle(const fs::path& file) {
  const Array bytes = map_file(file);
  try {
    Bundle bundle;
    decode(bytes_of(bytes), bundle);
    for (const Bundle::Kernel& kernel : bundle.kernels) {
      if (kernel.winner >= kernel.candidates.size())
        fail("{} has no candidate {}", kernel.name, kernel.winner);
      for (const Bundle::Candidate& candidate : kernel.candidates) {
        if (!(candidate.timing.ratio > 0)) fail("{} has a time that is not positive", kernel.name);
      }
    }
    return bundle;
  } catch (const Error& error) {
    fail("cannot read \"{}\": {}", file.string(), error.what());
  }
}

void write_bundle(const fs::path& file, const Bundle& bundle) {
  AtomicFile written(file);
  written.append(encode(bundle) + '\n');
  written.commit();
}

}  // namespace heddle::runtime::trials

void heddle::time_bundle(const std::filesystem::path& folder, const std::filesystem::path& worker,
                         const RunOptions& options) {
  run_task("timing", [&] { runtime::trials::time_each_kernel(folder, worker, options); });
}
