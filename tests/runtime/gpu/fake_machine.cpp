#include "fake_machine.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/kernel_abi.h"

namespace fake {
namespace {

using Args = std::vector<float*>;

struct Kernel {
  std::string_view name;
  size_t parameters;
  void (*run)(const Args&);
};

void add(const Args& args) { std::transform(args[0], args[0] + 4, args[1], args[2], std::plus()); }
void multiply(const Args& args) { std::transform(args[0], args[0] + 4, args[1], args[2], std::multiplies()); }

void check_index(const Args& args) {
  const auto index = static_cast<int64_t>(*args[0]);
  if (index >= 3)
    *reinterpret_cast<heddle::runtime::BadIndex*>(args[1]) = {.is_set = 1, .index = index, .extent = 3};
}

std::array<Kernel, 3> kernels{{{"add", 4, add}, {"multiply", 4, multiply}, {"check_index", 2, check_index}}};

}  // namespace

int& current_card() {
  thread_local int card = -1;
  return card;
}

Machine& machine() {
  static Machine machine;
  return machine;
}

int call(const char* function, const std::function<int(Machine&)>& body) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  ++machine().calls[function];
  const auto failure = machine().failures.find(function);
  return failure != machine().failures.end() ? failure->second : body(machine());
}

int call_on_card(const char* function, const std::function<int(Machine&)>& body) {
  return call(function, [&](Machine& machine) {
    if (current_card() < 0) return no_current_card;
    machine.cards_used.insert(current_card());
    return body(machine);
  });
}

size_t Machine::queued_work() const {
  size_t count = 0;
  for (const auto& [stream, queue] : streams_) count += queue.size();
  return count;
}

bool Machine::holds(const void* address, size_t bytes) const {
  const auto* start = static_cast<const char*>(address);
  auto block = memory_.upper_bound(start);
  if (block == memory_.begin()) return false;
  --block;
  return start + bytes <= block->first + block->second.size();
}

int Machine::enqueue(void* stream, std::function<void()> work) {
  if (!streams_.contains(stream)) return invalid_value;
  (captures_.contains(stream) ? captures_ : streams_)[stream].push_back(std::move(work));
  return 0;
}

int Machine::allocate(void** memory, size_t bytes) {
  if (bytes == 0) return invalid_value;
  std::vector<char> block(bytes, '\x7f');
  *memory = block.data();
  memory_[static_cast<char*>(*memory)] = std::move(block);
  return 0;
}

int Machine::free(void* memory) { return memory_.erase(static_cast<char*>(memory)) == 1 ? 0 : invalid_value; }

int Machine::copy_in(void* to, const void* from, size_t bytes, void* stream) {
  bytes_uploaded += bytes;
  return holds(to, bytes) ? enqueue(stream, [=] { std::memcpy(to, from, bytes); }) : invalid_value;
}

int Machine::copy_out(void* to, const void* from, size_t bytes, void* stream) {
  return holds(from, bytes) ? enqueue(stream, [=] { std::memcpy(to, from, bytes); }) : invalid_value;
}

int Machine::fill(void* to, unsigned char value, size_t bytes, void* stream) {
  return holds(to, bytes) ? enqueue(stream, [=] { std::memset(to, value, bytes); }) : invalid_value;
}

int Machine::load(void** module, const void* image) {
  const std::string text = static_cast<const char*>(image);
  if (failures.contains(text)) return failures[text];
  images_loaded.push_back(text);
  modules_.insert(*module = new_handle());
  return 0;
}

int Machine::find_kernel(void** kernel, void* module, const char* name) {
  auto* found = std::ranges::find(kernels, name, &Kernel::name);
  if (!modules_.contains(module) || found == kernels.end()) return invalid_value;
  *kernel = found;
  return 0;
}

int Machine::launch(void* kernel, unsigned blocks, unsigned threads, unsigned shared, void* stream,
                    const void* args, size_t bytes) {
  const Kernel& chosen = *static_cast<Kernel*>(kernel);
  if (blocks == 0 || threads == 0 || bytes != chosen.parameters * sizeof(float*)) return invalid_value;
  const Args pointers(static_cast<float* const*>(args), static_cast<float* const*>(args) + chosen.parameters);
  for (const float* pointer : pointers) {
    if (!holds(pointer, 16) || reinterpret_cast<uintptr_t>(pointer) % 16 != 0) return invalid_value;
  }
  launches.emplace_back(blocks, threads);
  shared_bytes.push_back(shared);
  return enqueue(stream, [this, &chosen, pointers, blocks] {
    chosen.run(pointers);
    clock_ += static_cast<float>(blocks);
  });
}

int Machine::begin_capture(void* stream) {
  return stream != nullptr && streams_.contains(stream) && captures_.try_emplace(stream).second
             ? 0
             : invalid_value;
}

int Machine::end_capture(void* stream, void** graph) {
  if (!captures_.contains(stream)) return invalid_value;
  graphs_[*graph = new_handle()] = captures_.extract(stream).mapped();
  return 0;
}

int Machine::instantiate(void** executable, void* graph) {
  if (!graphs_.contains(graph)) return invalid_value;
  graphs_[*executable = new_handle()] = graphs_[graph];
  return 0;
}

int Machine::launch_graph(void* executable, void* stream) {
  if (!graphs_.contains(executable)) return invalid_value;
  return enqueue(stream, [launched = graphs_[executable]] {
    for (const auto& work : launched) work();
  });
}

int Machine::create_stream(void** stream) {
  streams_.try_emplace(*stream = new_handle());
  return 0;
}

int Machine::synchronize(void* stream) {
  if (!streams_.contains(stream) || captures_.contains(stream)) return invalid_value;
  for (const auto& work : std::exchange(streams_[stream], {})) work();
  return 0;
}

int Machine::add_callback(void* stream, std::function<void()> callback) {
  if (captures_.contains(stream)) return invalid_value;
  launches_before_callbacks.push_back(launches.size());
  return enqueue(stream, std::move(callback));
}

int Machine::create_event(void** event) {
  events_.try_emplace(*event = new_handle());
  return 0;
}

int Machine::record(void* event, void* stream) {
  if (!events_.contains(event)) return invalid_value;
  events_[event] = {.stream = stream};
  return enqueue(stream, [this, event] { events_[event].time = clock_; });
}

int Machine::wait(void* stream, void* event) {
  if (!events_.contains(event)) return invalid_value;
  return enqueue(stream, [this, other = events_[event].stream] { synchronize(other); });
}

int Machine::elapsed(float* milliseconds, void* from, void* to) {
  for (void* event : {from, to}) {
    if (!events_.contains(event) || events_[event].time < 0) return invalid_value;
  }
  *milliseconds = events_[to].time - events_[from].time;
  return 0;
}

}  // namespace fake
