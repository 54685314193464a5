#include "fake_machine.h"
#include "runtime/exchanges.h"
#include "runtime/gpu/devices.h"
#include "runtime/gpu/machine.h"

namespace heddle::runtime {
namespace {

std::unique_ptr<Machine> make_card_machine() {
  return gpu::make_machine(std::make_shared<gpu::Residence>(open_device("cuda:0")));
}

TEST(Nccl, MakesEveryExchange) {
  fake::machine().cards = {"sm_90"};
  expect_every_collective_to_work(make_card_machine);
  EXPECT_EQ(fake::machine().open_handles(), 0);
}

TEST(Nccl, KeepsASumOffTheHost) {
  fake::machine() = {};
  fake::machine().cards = {"sm_90"};
  exchange_rows({CollectiveKind::all_reduce, Reduction::sum, {{0, 1, 2, 3}}}, DType::f32, Rows(4, {1}),
                make_card_machine);
  EXPECT_EQ(fake::machine().bytes_uploaded, 4 * sizeof(float)) << "only the inputs";
}

}  // namespace
}  // namespace heddle::runtime
