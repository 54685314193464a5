#include "runtime/ranks/mpi.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <mutex>

#include "support/error.h"
#include "support/shared_library.h"

namespace heddle::runtime::mpi {
namespace {

/// The binary interface of Open MPI 3 to 5, where every handle is a pointer.
struct Library {
  using Handle = void*;
  static constexpr int any_source = -1;
  static constexpr int thread_serialized = 2;

  struct Symbol {
    void* address;
    template <class T>
    operator T*() const {
      return reinterpret_cast<T*>(address);
    }
  };

  static SharedLibrary open() {
    SharedLibrary library({"libmpi.so.40"}, SharedLibrary::Symbols::global);  // Its components look for them.
    if (!library.is_open())
      throw MissingDeviceError(fmt::format("a sharded module needs Open MPI: {}", library.problem()));
    return library;
  }

  Symbol find(const char* name) const {
    if (void* address = library.find(name)) return {address};
    fail("libmpi.so.40 has no {}, so it is not Open MPI", name);
  }

  SharedLibrary library = open();
  Handle world = find("ompi_mpi_comm_world");
  Handle byte = find("ompi_mpi_byte");
  int (*initialized)(int*) = find("MPI_Initialized");
  int (*finalized)(int*) = find("MPI_Finalized");
  int (*init_thread)(int*, char***, int, int*) = find("MPI_Init_thread");
  int (*finalize)() = find("MPI_Finalize");
  int (*comm_dup)(Handle, Handle*) = find("MPI_Comm_dup");
  int (*isend)(const void*, int, Handle, int, int, Handle, Handle*) = find("MPI_Isend");
  int (*irecv)(void*, int, Handle, int, int, Handle, Handle*) = find("MPI_Irecv");
  int (*waitany)(int, Handle*, int*, void*) = find("MPI_Waitany");
  int (*cancel)(Handle*) = find("MPI_Cancel");
};

struct Notice {
  size_t call = 0;                    ///< A hash of what a rank is about to run.
  std::array<char, 504> objection{};  ///< Why it cannot go on. It ends at its first null.
};

Notice notice_of(std::string_view objection, std::string_view call = "") {
  Notice notice{std::hash<std::string_view>()(call)};
  objection.copy(notice.objection.data(), notice.objection.size() - 1);
  return notice;
}

/// MPI's own errors end the job with a message, so no call is checked.
class World final : public Transport {
 public:
  /// Never destroyed, since MPI may write to it until the process ends.
  static World& instance() {
    static auto* const world = new World;
    return *world;
  }

  int rank() const override { return launch().rank; }

  void run(const std::function<std::string()>& prepare, const std::function<void(Transport&)>& work) {
    const std::scoped_lock lock(mutex_);
    if (!ending_.empty()) fail("the ranks cannot run again: {}", ending_);
    std::string call;
    try {
      call = prepare();
    } catch (const std::exception& error) {
      agree(error.what());
      throw;
    }
    if (const std::string objection = agree("", call); !objection.empty()) throw Error(objection);
    try {
      work(*this);
      agree("");  // A GPU reports a bad index only now, after the others have used what it made.
    } catch (const std::exception& error) {
      if (ending_.empty()) tell_others(fmt::format("rank {} failed: {}", rank(), error.what()));
      throw;
    }
  }

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override {
    requests_.assign(1, notice_request_);
    for (const Receive& receive : receives) post(mpi_.irecv, receive.bytes, receive.from);
    std::vector<bool> is_receiving(requests_.size(), true);
    for (const Send& send : sends) post(mpi_.isend, send.bytes, send.to);
    is_receiving.resize(requests_.size());
    for (size_t left = requests_.size() - 1; left > 0; --left) {
      int done = 0;
      mpi_.waitany(static_cast<int>(requests_.size()), requests_.data(), &done, nullptr);
      is_receiving[done] = false;
      if (done != 0) continue;
      // The application may go on using MPI, which must not deliver into memory that has been freed.
      for (size_t i = 0; i < requests_.size(); ++i) {
        if (is_receiving[i]) mpi_.cancel(&requests_[i]);
      }
      ending_ = notice_.objection.data();
      is_broken_ = true;
      throw Error(ending_);
    }
  }

 private:
  enum Tag : int { data, notice };
  static constexpr std::string_view leaving = "it has exited";

  World() {
    int is_initialized = 0;
    mpi_.initialized(&is_initialized);
    int provided = 0;
    if (is_initialized == 0) mpi_.init_thread(nullptr, nullptr, Library::thread_serialized, &provided);
    owns_mpi_ = is_initialized == 0;
    mpi_.comm_dup(mpi_.world, &comm_);
    mpi_.irecv(&notice_, sizeof notice_, mpi_.byte, Library::any_source, notice, comm_, &notice_request_);
    on_exit([](int status, void* self) { static_cast<World*>(self)->leave(status); }, this);
  }

  /// MPI counts bytes in an int.
  template <class Start, class Span>
  void post(Start start, Span bytes, int peer) {
    constexpr size_t most_bytes = size_t{1} << 30;
    for (size_t at = 0; at < bytes.size(); at += most_bytes) {
      const auto count = static_cast<int>(std::min(most_bytes, bytes.size() - at));
      start(&bytes[at], count, mpi_.byte, peer, data, comm_, &requests_.emplace_back());
    }
  }

  /// Every rank says whether it can run. Gives the first reason why one cannot.
  std::string agree(std::string_view objection, std::string_view call = "") {
    std::vector<Notice> notices(launch().ranks);
    notices[rank()] = notice_of(objection, call);
    std::vector<Send> sends;
    std::vector<Receive> receives;
    for (int other = 0; other < launch().ranks; ++other) {
      if (other == rank()) continue;
      sends.push_back({other, as_bytes(std::span(&notices[rank()], 1))});
      receives.push_back({other, as_writable_bytes(std::span(&notices[other], 1))});
    }
    exchange(sends, receives);
    std::string first;
    for (int other = 0; other < launch().ranks; ++other) {
      const std::string_view text = notices[other].objection.data();
      if (!text.empty() && first.empty()) first = fmt::format("rank {} cannot run: {}", other, text);
      if (text == leaving) ending_ = fmt::format("rank {} has exited", other);
    }
    for (int other = 0; other < launch().ranks && first.empty(); ++other) {
      if (notices[other].call != notices[rank()].call) {
        first = fmt::format(
            "every rank must run one module on the same whole inputs, but rank {} differs from "
            "rank {}, which has {}",
            other, rank(), call);
      }
    }
    return first;
  }

  void tell_others(std::string reason) {
    ending_ = std::move(reason);
    is_broken_ = true;
    sent_notice_ = notice_of(ending_);
    for (int other = 0; other < launch().ranks; ++other) {
      if (other != rank())
        mpi_.isend(&sent_notice_, sizeof sent_notice_, mpi_.byte, other, notice, comm_,
                   &requests_.emplace_back());
    }
  }

  /// Finalizing waits for every rank. After a failure, leaving without it is what makes `mpirun` end the job.
  void leave(int status) {
    int is_finalized = 0;
    mpi_.finalized(&is_finalized);
    if (is_finalized != 0 || status != 0 || is_broken_ || getpid() != process_) return;
    try {
      if (ending_.empty()) agree(leaving);
    } catch (const Error&) {
      return;
    }
    mpi_.cancel(&notice_request_);
    if (owns_mpi_) mpi_.finalize();
  }

  Library mpi_;
  bool owns_mpi_ = false;
  pid_t process_ = getpid();
  Library::Handle comm_ = nullptr;
  std::mutex mutex_;
  std::vector<Library::Handle> requests_;

  Notice notice_;
  Notice sent_notice_;
  Library::Handle notice_request_ = nullptr;
  std::string ending_;      ///< Why there can be no more runs.
  bool is_broken_ = false;  ///< Whether messages were left under way.
};

int from_environment(const char* name, int absent) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : absent;
}

}  // namespace

const Launch& launch() {
  static const Launch launched{.rank = from_environment("OMPI_COMM_WORLD_RANK", 0),
                               .ranks = from_environment("OMPI_COMM_WORLD_SIZE", 1),
                               .local_rank = from_environment("OMPI_COMM_WORLD_LOCAL_RANK", 0),
                               .local_ranks = from_environment("OMPI_COMM_WORLD_LOCAL_SIZE", 1),
                               .is_bound = from_environment("OMPI_MCA_orte_bound_at_launch", 0) != 0};
  return launched;
}

void require_ranks(int64_t ranks, const std::string& mesh) {
  if (launch().ranks == ranks) return;
  fail(
      "the module is sharded for {0} {3} (mesh {1}), but there {2}; start it with `mpirun -np {0}`, or "
      "use the device \"emulator\" of `heddle` or the Python package to run every rank in one process",
      ranks, mesh, launch().ranks == 1 ? "is 1" : fmt::format("are {}", launch().ranks),
      ranks == 1 ? "process" : "processes");
}

void run(const std::function<std::string()>& prepare, const std::function<void(Transport&)>& work) {
  World::instance().run(prepare, work);
}

}  // namespace heddle::runtime::mpi
