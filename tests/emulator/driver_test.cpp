#include "emulator/driver.h"

#include <gmock/gmock.h>

#include <array>

#include "heddle/error.h"

namespace heddle::emulator {
namespace {

using namespace runtime::gpu;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* increment_ptx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry increment(.param .u64 pointer) {
  .reg .b32 %value;
  .reg .b64 %address;
  ld.param.u64 %address, [pointer];
  ld.global.u32 %value, [%address];
  add.s32 %value, %value, 1;
  st.global.u32 [%address], %value;
  ret;
})";

/// A counter that starts at 10, and two streams.
class Device {
 public:
  explicit Device(OtherStreams timing = OtherStreams::late) : driver(open_driver(timing)) {
    const int start = 10;
    driver->copy_to_device(counter, &start, sizeof start, first);
    driver->synchronize(first);
  }

  void increment(Address address, Stream stream) {
    driver->launch(kernel, 1, 1, /*shared_bytes=*/0, std::array{address}, stream);
  }

  int read(Stream stream) {
    int value = 0;
    driver->copy_to_host(&value, counter, sizeof value, stream);
    driver->synchronize(stream);
    return value;
  }

  std::shared_ptr<Driver> driver;
  Address counter = driver->allocate(sizeof(int));
  KernelHandle kernel = driver->find_kernel(driver->load({.portable = increment_ptx}), "increment");
  Stream first = driver->create_stream();
  Stream second = driver->create_stream();
  Event event = driver->create_event();
};

TEST(EmulatedDriver, RunsAStreamInOrderAndCountsEachLaunch) {
  Device device;
  device.increment(device.counter, device.first);
  device.increment(device.counter, device.first);
  EXPECT_EQ(device.read(device.first), 12);
  const std::vector<KernelCounters> counters = device.driver->take_counters(device.first);
  ASSERT_EQ(counters.size(), 2);
  EXPECT_EQ(counters[1].instructions, 5);
  EXPECT_EQ(counters[1].global_bytes_written, 4);
  EXPECT_TRUE(device.driver->take_counters(device.first).empty());
}

TEST(EmulatedDriver, LateTimingShowsAReaderThatDoesNotWait) {
  Device device;
  device.increment(device.counter, device.first);
  EXPECT_EQ(device.read(device.second), 10);
}

TEST(EmulatedDriver, EarlyTimingShowsAWriterThatDoesNotWait) {
  Device device(OtherStreams::early);
  int value = 0;
  device.driver->copy_to_host(&value, device.counter, sizeof value, device.second);
  device.increment(device.counter, device.first);
  device.driver->synchronize(device.second);
  EXPECT_EQ(value, 11);
}

TEST(EmulatedDriver, WaitsForAnEventAsItWasRecordedAtTheTime) {
  Device device;
  device.increment(device.counter, device.first);
  device.driver->record(device.event, device.first);
  device.driver->wait(device.second, device.event);
  device.increment(device.counter, device.first);
  device.driver->record(device.event, device.first);
  EXPECT_EQ(device.read(device.second), 11);
  EXPECT_THROW(device.driver->seconds_between(device.event, device.event), Error);
  EXPECT_EQ(device.read(device.first), 12);
  EXPECT_EQ(device.driver->seconds_between(device.event, device.event), 0);
}

TEST(EmulatedDriver, ThrowsAFindingOnceAndDropsTheWorkAfterIt) {
  Device device;
  device.increment(device.driver->allocate(4), device.first);
  device.increment(device.counter, device.first);
  EXPECT_THAT([&] { device.driver->synchronize(device.first); },
              ThrowsMessage<Error>(HasSubstr("uninitialised")));
  EXPECT_EQ(device.read(device.first), 10);
}

TEST(EmulatedDriver, RefusesReleasedMemoryAndCopiesPastTheEnd) {
  Device device;
  device.driver->fill_with_zeros(device.counter, 5, device.first);
  EXPECT_THAT([&] { device.driver->synchronize(device.first); },
              ThrowsMessage<Error>(HasSubstr("out-of-bounds copy")));
  device.driver->release(device.counter);
  device.increment(device.counter, device.first);
  EXPECT_THAT([&] { device.driver->synchronize(device.first); },
              ThrowsMessage<Error>(HasSubstr("in no allocation")));
}

}  // namespace
}  // namespace heddle::emulator
