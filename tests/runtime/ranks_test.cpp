#include "runtime/exchanges.h"
#include "support/error.h"
#include "support/testing.h"

namespace heddle::runtime {
namespace {

TEST(Ranks, ExchangeOnTheHost) {
  expect_every_collective_to_work([] { return make_cpu_machine(1); });
}

TEST(Ranks, DoNotWaitForOneThatHasFailed) {
  const auto work = [](Transport& transport) {
    if (transport.rank() == 2) fail("rank 2 is out of luck");
    std::byte byte{};
    transport.exchange({}, std::array{Transport::Receive{2, {&byte, 1}}});
  };
  EXPECT_THAT([&] { run_ranks_as_threads(3, work); }, FailsWith("rank 2 is out of luck"));
}

}  // namespace
}  // namespace heddle::runtime
