#include "codegen/llvm/linker.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <future>
#include <mutex>

#include "codegen/scratch_folder.h"
#include "support/containers.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/system_error.h"

LLD_HAS_DRIVER(elf)

namespace heddle::codegen {
namespace {

std::array<Descriptor, 2> open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot link the kernels: {}", last_system_error());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Where LLD writes. Given a regular file, it would replace the application's signal handlers for good, so as
/// to remove that file on a crash.
class Pipe {
 public:
  std::string path() const { return fmt::format("/proc/self/fd/{}", ends_[1].number()); }

  /// It cannot wait for the pipe to close, since a forked child may hold it open.
  std::string read_during(std::future<void> writing) const {
    constexpr int patience_ms = 1;
    std::string bytes;
    std::array<char, 1 << 14> chunk{};
    for (bool is_written = false;;) {
      pollfd waiting{.fd = ends_[0].number(), .events = POLLIN};
      const int ready = poll(&waiting, 1, is_written ? 0 : patience_ms);
      if (ready > 0) {
        bytes.append(chunk.data(), std::max<ssize_t>(read(waiting.fd, chunk.data(), chunk.size()), 0));
      } else if (ready == 0 && is_written) {
        writing.get();
        return bytes;
      } else {
        is_written = writing.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      }
    }
  }

 private:
  std::array<Descriptor, 2> ends_ = open_pipe();
};

void run_lld(const std::vector<std::string>& args) {
  std::string messages;
  llvm::raw_string_ostream log(messages);
  static std::mutex lld_is_not_reentrant;
  const std::scoped_lock lock(lld_is_not_reentrant);
  const auto argv = map_to_vector(args, &std::string::c_str);
  if (lld::lldMain(argv, log, log, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail("cannot link the kernels: {}", messages);
}

}  // namespace

std::string link_shared_object(const std::vector<std::string>& objects) {
  const ScratchFolder folder;
  const Pipe output;
  // LLD's own thread pool would not survive a fork.
  std::vector<std::string> args{"ld.lld", "-shared", "--threads=1", "-z", "now", "-o", output.path()};
  for (const std::string& object : objects)
    args.push_back(folder.write(std::to_string(args.size()) + ".o", object));
  return output.read_during(std::async(std::launch::async, run_lld, args));
}

}  // namespace heddle::codegen
