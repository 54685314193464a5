#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

/// The cards behind the stand-ins for libcuda and libamdhip64. Work waits until its stream is synchronized,
/// and anything that a real driver would refuse is refused.
namespace fake {

inline constexpr int invalid_value = 1;
inline constexpr int no_device = 100;
inline constexpr int no_current_card = 201;

/// The calling thread's current card. Nothing is current at first.
int& current_card();

struct Machine {
  // Set by a test.
  std::vector<std::string> cards;       ///< Their architectures.
  std::map<std::string, int> failures;  ///< By function, or by image to load: the status to return.

  // Read by a test.
  std::map<std::string, int> calls;
  std::set<int> cards_used;
  std::vector<std::string> images_loaded;
  std::vector<std::pair<unsigned, unsigned>> launches;  ///< Blocks and threads.
  std::map<void*, unsigned> shared_bytes_allowed;       ///< By kernel.
  std::vector<size_t> launches_before_callbacks;  ///< How many had been made as each callback was added.
  size_t bytes_uploaded = 0;
  int context_references = 0;
  std::vector<unsigned> shared_bytes;  ///< Of each launch.
  size_t open_handles() const {
    return memory_.size() + streams_.size() - 1 + events_.size() + modules_.size() + graphs_.size();
  }
  size_t queued_work() const;

  int allocate(void** memory, size_t bytes);
  int free(void* memory);
  int copy_in(void* to, const void* from, size_t bytes, void* stream);
  int copy_out(void* to, const void* from, size_t bytes, void* stream);
  int fill(void* to, unsigned char value, size_t bytes, void* stream);
  int load(void** module, const void* image);
  int unload(void* module) { return modules_.erase(module) == 1 ? 0 : invalid_value; }
  int find_kernel(void** kernel, void* module, const char* name);
  int launch(void* kernel, unsigned blocks, unsigned threads, unsigned shared, void* stream, const void* args,
             size_t bytes);
  int begin_capture(void* stream);
  int end_capture(void* stream, void** graph);
  int instantiate(void** executable, void* graph);
  int launch_graph(void* executable, void* stream);
  int destroy_graph(void* graph) { return graphs_.erase(graph) == 1 ? 0 : invalid_value; }
  int create_stream(void** stream);
  int destroy_stream(void* stream) { return streams_.erase(stream) == 1 ? 0 : invalid_value; }
  int synchronize(void* stream);
  int add_callback(void* stream, std::function<void()> callback);
  int create_event(void** event);
  int destroy_event(void* event) { return events_.erase(event) == 1 ? 0 : invalid_value; }
  int record(void* event, void* stream);
  int wait(void* stream, void* event);
  /// Each launch takes a millisecond for each of its blocks.
  int elapsed(float* milliseconds, void* from, void* to);

 private:
  using Work = std::vector<std::function<void()>>;
  struct Event {
    void* stream = nullptr;
    float time = -1;
  };

  void* new_handle() { return &handles_.at(handles_used_++); }
  bool holds(const void* address, size_t bytes) const;
  int enqueue(void* stream, std::function<void()> work);

  std::vector<char> handles_ = std::vector<char>(1000);
  size_t handles_used_ = 0;
  std::map<const char*, std::vector<char>> memory_;
  std::map<void*, Work> streams_{{nullptr, {}}};  ///< Null is the default stream.
  std::map<void*, Work> captures_;                ///< By stream.
  std::map<void*, Work> graphs_;
  std::map<void*, Event> events_;
  std::set<void*> modules_;
  float clock_ = 0;
};

Machine& machine();

/// Counts a call and runs its body, unless the test has made it fail.
int call(const char* function, const std::function<int(Machine&)>& body);
/// The same, for one that needs a current card.
int call_on_card(const char* function, const std::function<int(Machine&)>& body);

/// A vendor's handles point to types of their own.
template <class Handle>
void** untyped(Handle* handle) {
  return reinterpret_cast<void**>(handle);
}

}  // namespace fake
