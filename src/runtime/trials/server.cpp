// The worker's side: it runs what it is asked to, as the kernel would run in its model.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>
#include <numeric>
#include <random>
#include <utility>

#include "heddle/trials.h"
#include "runtime/gpu/devices.h"
#include "runtime/gpu/machine.h"
#include "runtime/trials/cold_weights.h"
#include "runtime/trials/samples.h"
#include "runtime/trials/statistics.h"
#include "runtime/trials/worker.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::runtime::trials {
namespace {

using Sizes = std::vector<int64_t>;
using Memory = std::shared_ptr<std::byte>;

Array shaped_like(const Port& port, const Sizes& sizes) {
  return {port.dtype, map_to_vector(port.shape, [&](const Size& size) { return size(sizes); }), nullptr};
}

Memory allocate(Machine& machine, size_t bytes) { return machine.allocate(std::max<size_t>(bytes, 1)); }

/// One kernel's data, and its entries.
class Rig {
 public:
  Rig(std::filesystem::path folder, std::shared_ptr<Machine> machine, ColdWeights& weights, Workload workload)
      : folder_(std::move(folder)),
        workload_(std::move(workload)),
        machine_(std::move(machine)),
        weights_(weights) {}

  /// Tries ever tamer values, until the indices are valid and the results are numbers.
  Reply prepare(const Entry& entry) {
    const int64_t largest = workload_.largest_integer;
    for (const Values& values : {Values{true, largest}, Values{false, std::min<int64_t>(largest, 1)}}) {
      try {
        Reply reply = take_as_right(entry, values);
        if (std::ranges::all_of(cases_.at(0).expected, is_informative)) return reply;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the values are not to blame, it recurs.
      }
    }
    return take_as_right(entry, {false, 0});
  }

  Reply check(const Entry& entry) {
    Reply reply;
    for (size_t number = cases_.size(); number-- > 0;) {
      const std::vector<Array> results = run(entry, cases_[number], reply);
      const auto is_right = [&](const Array& result, const Array& expected) {
        return agrees(result, expected, workload_.tolerance);
      };
      if (!std::ranges::equal(results, cases_[number].expected, is_right))
        return {Outcome::wrong, "its results differ from those of the default"};
    }
    return reply;
  }

  /// Turns are short and their order varies, so that a change in the machine's speed meets all alike.
  Reply time(const Request& request) {
    Reply reply{.seconds = std::vector<std::vector<double>>(request.entries.size())};
    std::vector<size_t> order(request.entries.size());
    std::iota(order.begin(), order.end(), 0);
    const auto take_turns = [&] {
      for (int64_t round = 0; round < request.rounds; ++round) {
        std::ranges::shuffle(order, random_);
        for (const size_t i : order) reply.seconds[i].push_back(take_turn(request.entries[i], request));
      }
    };
    if (machine_->is_host()) {
      // Within one performance, the threads stay awake.
      machine_->perform(load(request.entries.at(0).kernel), 0, take_turns, nullptr);
    } else {
      take_turns();
    }
    return reply;
  }

 private:
  /// The operands for one list of sizes.
  struct Case {
    Sizes sizes;
    std::vector<Memory> inputs;  ///< Constants are as the model has them.
    std::vector<Memory> results;
    std::vector<Array> expected;
    std::map<std::pair<size_t, std::string>, Memory> packed;  ///< By input and packer.
  };

  const Executable& load(const std::string& name) {
    if (!modules_.contains(name)) modules_.try_emplace(name, ModuleFile(folder_ / name));
    return modules_.at(name);
  }

  /// Inputs and results stay where they are, so the caches hold as much of them as they can.
  double take_turn(const Entry& entry, const Request& request) {
    Case& data = cases_.at(0);
    const Executable& kernel = load(entry.kernel);
    std::vector<void*> inputs = inputs_for(entry, data);
    std::vector<size_t> places;
    std::vector<Array> cold;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Array weight = shaped_like(kernel.program().inputs[i], data.sizes);
      if (!workload_.is_constant.at(i) || !ColdWeights::can_stand_in_for(weight.dtype())) continue;
      places.push_back(i);
      cold.push_back(weight);
    }
    weights_.reserve(cold, workload_.cold_bytes);

    const auto times = launch(kernel, data.sizes, data.results, request.warm_ups + request.runs, [&] {
      for (size_t i = 0; i < cold.size(); ++i) inputs[places[i]] = weights_.take(cold[i]);
      return inputs;
    });
    std::vector<double> seconds(request.runs);
    const size_t steps = kernel.program().steps.size();
    for (size_t i = request.warm_ups * steps; i < times.size(); ++i)
      seconds.at(i / steps - request.warm_ups) += times[i].seconds;
    return median(seconds);
  }

  Reply take_as_right(const Entry& entry, const Values& values) {
    const Program& program = load(entry.kernel).program();
    Reply reply;
    cases_ = std::vector<Case>(workload_.sizes.size());
    for (size_t number = cases_.size(); number-- > 0;) {
      Case& data = cases_[number];
      data.sizes = workload_.sizes[number];
      if (data.sizes.size() != program.dims.size()) fail("the sizes do not fit the kernel");
      for (size_t i = 0; i < program.inputs.size(); ++i) {
        const std::string& packer = entry.packers.at(i);
        const Array input =
            shaped_like(packer.empty() ? program.inputs[i] : load(packer).program().inputs.at(0), data.sizes);
        data.inputs.push_back(place(*machine_, sample_array(input.dtype(), input.shape(), values, i + 1)));
      }
      for (const Port& port : program.outputs)
        data.results.push_back(allocate(*machine_, shaped_like(port, data.sizes).bytes()));
      data.expected = run(entry, data, reply);
    }
    return reply;
  }

  std::vector<void*> inputs_for(const Entry& entry, Case& data) {
    std::vector<void*> inputs =
        map_to_vector(data.inputs, [](const Memory& in) -> void* { return in.get(); });
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (entry.packers.at(i).empty()) continue;
      Memory& packed = data.packed[{i, entry.packers[i]}];
      if (packed == nullptr) {
        const Executable& packer = load(entry.packers[i]);
        packed = allocate(*machine_, shaped_like(packer.program().outputs.at(0), {}).bytes());
        launch(packer, {}, {packed}, 1, [&] { return std::vector{inputs[i]}; });
      }
      inputs[i] = packed.get();
    }
    return inputs;
  }

  std::vector<Array> run(const Entry& entry, Case& data, Reply& reply) {
    const Executable& kernel = load(entry.kernel);
    const std::vector<void*> inputs = inputs_for(entry, data);
    std::vector<Array> results;
    for (const Port& port : kernel.program().outputs) {
      const Array& result = results.emplace_back(port.dtype, shaped_like(port, data.sizes).shape());
      std::memset(result.data(), unwritten_byte, result.bytes());
      machine_->upload(data.results.at(results.size() - 1).get(), result.data(), result.bytes());
    }
    reply = {.seconds = {{0}}};
    for (const KernelTime& time :
         launch(kernel, data.sizes, data.results, 1, [&] { return std::vector(inputs); })) {
      reply.seconds[0][0] += time.seconds;
      if (time.counters) reply.counters.push_back(*time.counters);
    }
    for (size_t i = 0; i < results.size(); ++i)
      machine_->download(results[i].data(), data.results[i].get(), results[i].bytes());
    machine_->wait();
    return results;
  }

  /// The runs follow each other as a model's steps do, with the threads awake or the stream full.
  std::vector<KernelTime> launch(const Executable& kernel, const Sizes& sizes,
                                 const std::vector<Memory>& results, int64_t runs,
                                 const std::function<std::vector<void*>()>& next_inputs) {
    const Program& program = kernel.program();
    std::byte* arena = arena_.reserve(*machine_, std::max<int64_t>(program.arena_bytes, 1));
    const auto work = [&] {
      for (int64_t run = 0; run < runs; ++run) {
        const std::vector<void*> inputs = next_inputs();
        const auto address_of = [&](const Location& at) -> void* {
          if (at.space == Space::arena) return arena + at.position;
          return at.space == Space::input ? inputs.at(at.position) : results.at(at.position).get();
        };
        for (size_t step = 0; step < program.steps.size(); ++step) {
          const auto& call = std::get<Launch>(program.steps[step]);
          machine_->launch(step, map_to_vector(call.args, address_of),
                           map_to_vector(call.dims, [&](int64_t dim) { return sizes.at(dim); }),
                           call.blocks(sizes));
        }
      }
    };
    std::vector<KernelTime> times;
    machine_->perform(kernel, 0, work, &times);
    return times;
  }

  std::filesystem::path folder_;
  Workload workload_;
  std::map<std::string, Executable> modules_;  ///< A GPU's machine knows them by address, so they outlive it.
  std::shared_ptr<Machine> machine_;
  ColdWeights& weights_;
  Buffer arena_;
  std::mt19937 random_;
  std::vector<Case> cases_;
};

class Server {
 public:
  explicit Server(std::filesystem::path folder) : folder_(std::move(folder)) {}

  Reply answer(const std::string& line) try {
    Request request;
    decode(line, request);
    if (request.kind == Request::Kind::check) return rig_.value().check(request.entries.at(0));
    if (request.kind == Request::Kind::time) return rig_.value().time(request);
    rig_.reset();
    if (machine_ == nullptr) {
      if (request.device != "cpu") driver_ = open_device(request.device);
      machine_ = driver_ ? new_stream() : make_cpu_machine(request.threads);
      weights_.emplace(*machine_);
    }
    // Code that is loaded on a card goes only with its residence.
    return rig_.emplace(folder_, driver_ ? new_stream() : machine_, *weights_, request.workload)
        .prepare(request.entries.at(0));
  } catch (const std::exception& error) {
    return {Outcome::failed, error.what()};
  }

 private:
  std::shared_ptr<Machine> new_stream() const {
    return gpu::make_machine(std::make_shared<gpu::Residence>(driver_));
  }

  std::filesystem::path folder_;
  std::shared_ptr<gpu::Driver> driver_;
  std::shared_ptr<Machine> machine_;
  std::optional<ColdWeights> weights_;
  std::optional<Rig> rig_;
};

}  // namespace
}  // namespace heddle::runtime::trials

int heddle::serve_trials(const std::filesystem::path& folder) {
  using namespace runtime::trials;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // Or a candidate that hangs would outlive a session that is killed.
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  Server server(folder);
  bool is_heard = send_line(STDIN_FILENO, greeting());
  for (std::string line; is_heard && std::getline(std::cin, line);)
    is_heard = send_line(STDIN_FILENO, encode(server.answer(line)));
  return is_heard ? 0 : 1;
}
