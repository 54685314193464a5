#include "runtime/gpu/devices.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <optional>

#include "heddle/runtime.h"
#include "runtime/gpu/vendor.h"
#include "runtime/ranks/mpi.h"
#include "support/cpu_count.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

using gpu::Card;

std::atomic<std::shared_ptr<gpu::Driver> (*)()> open_emulator = nullptr;

constexpr std::string_view no_emulator =
    "the emulator comes with the compiler, and this program holds only the runtime; use `heddle` or the "
    "Python package";

/// The cards of one vendor.
struct Family {
  std::string_view name;  ///< As it starts the name of a device.
  std::string_view example_architecture;
  std::shared_ptr<const gpu::Vendor> (*open)();
};

constexpr std::array<Family, 2> families{
    {{"cuda", "sm_90", gpu::open_cuda}, {"rocm", "gfx942", gpu::open_hip}}};

/// The parts of a target or a device before and after its colon.
std::string_view kind_of(std::string_view name) { return name.substr(0, name.find(':')); }
std::string_view detail_of(std::string_view name) {
  return name.substr(std::min(kind_of(name).size() + 1, name.size()));
}

/// Null for the CPU.
const Family* family_of_target(std::string_view target) {
  const std::string_view backend = kind_of(target) == "nvptx" ? "cuda" : kind_of(target);
  const auto* family = std::ranges::find(families, backend, &Family::name);
  return family == families.end() ? nullptr : family;
}

std::optional<size_t> ordinal_of(std::string_view device) {
  const std::string_view digits = detail_of(device);
  size_t ordinal = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), ordinal);
  if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) return std::nullopt;
  return ordinal;
}

template <class... Args>
[[noreturn]] void fail_missing(fmt::format_string<Args...> format, Args&&... args) {
  throw MissingDeviceError(fmt::format(format, std::forward<Args>(args)...));
}

std::vector<Card> require_cards(const gpu::Vendor& vendor) {
  std::vector<Card> cards = vendor.cards();
  if (cards.empty()) fail_missing("the driver finds no card");
  return cards;
}

/// The card at `wanted`, or else the first that suits the target.
size_t choose_card(const Family& family, std::optional<size_t> wanted, std::string_view target) {
  const auto vendor = family.open();
  const std::vector<Card> cards = require_cards(*vendor);
  const auto suits = [&](const Card& card) {
    return detail_of(target).empty() || vendor->can_run(card, detail_of(target));
  };
  if (wanted >= cards.size()) fail_missing("the last card is \"{}:{}\"", family.name, cards.size() - 1);
  const auto found = std::ranges::find_if(cards, suits);
  const size_t ordinal = wanted.value_or(found == cards.end() ? 0 : found - cards.begin());
  const Card& card = cards[ordinal];
  if (!suits(card)) {
    fail_missing("\"{}:{}\" ({}) is {}; compile the model for {}:{}", family.name, ordinal, card.name,
                 card.architecture, kind_of(target), card.architecture);
  }
  return ordinal;
}

void list_cards(const Family& family, std::vector<DeviceInfo>& found) {
  try {
    int ordinal = 0;
    for (const Card& card : require_cards(*family.open())) {
      found.push_back({fmt::format("{}:{}", family.name, ordinal++), true,
                       fmt::format("{}:{}", family.name, card.architecture),
                       fmt::format("{}, {} MiB", card.name, card.memory_bytes >> 20)});
    }
  } catch (const Error& error) {
    found.push_back({.name = std::string(family.name), .description = error.what()});
  }
}

}  // namespace

void gpu::register_emulator(std::shared_ptr<Driver> (*open)()) { open_emulator = open; }

std::string device_architecture(std::string_view backend) {
  const Family* family = family_of_target(backend);
  if (family == nullptr) fail("\"{}\" is not a kind of GPU", backend);
  try {
    return require_cards(*family->open()).front().architecture;
  } catch (const MissingDeviceError& error) {
    fail_missing(
        "the target \"{0}\" asks the card for its architecture, but {1}. To compile without a card, "
        "name an architecture, as in \"{0}:{2}\"",
        backend, error.what(), family->example_architecture);
  }
}

std::string resolve_device(const std::string& requested, const std::string& target, bool is_sharded) {
  const Family* family = family_of_target(target);
  if (family == nullptr) {
    if (is_sharded && requested == "emulator") return requested;
    if (requested == "auto" || requested == "cpu") return "cpu";
    fail_missing(R"(there is no device "{}" for this module, which was compiled for {} and runs on "cpu")",
                 requested, target);
  }
  if (requested == "emulator") {
    if (open_emulator == nullptr) fail_missing("{}", no_emulator);
    return requested;
  }
  std::optional<size_t> wanted = ordinal_of(requested);
  if (requested != "auto" && requested != family->name && !(wanted && kind_of(requested) == family->name)) {
    fail_missing(R"(there is no device "{0}" for this module, which was compiled for {1} and runs on "{2}", )"
                 R"("{2}:<number>" or "emulator")",
                 requested, target, family->name);
  }
  try {
    // Ranks on one machine take a card each, unless the launcher has shown each only its own.
    if (is_sharded && !wanted && require_cards(*family->open()).size() > 1) wanted = mpi::launch().local_rank;
    return fmt::format("{}:{}", family->name, choose_card(*family, wanted, target));
  } catch (const MissingDeviceError& error) {
    fail_missing(R"(there is no device{} for {}: {}. To run without a card, use the device "emulator"{})",
                 wanted ? fmt::format(" \"{}\"", requested) : "", target, error.what(),
                 open_emulator == nullptr ? " of `heddle` or the Python package" : "");
  }
}

std::shared_ptr<gpu::Driver> open_device(const std::string& device) {
  if (device == "emulator") return open_emulator.load()();
  return gpu::open_card(family_of_target(device)->open(), static_cast<int>(ordinal_of(device).value()));
}

}  // namespace heddle::runtime

std::vector<heddle::DeviceInfo> heddle::devices() {
  std::vector<DeviceInfo> found{{"cpu", true, "cpu", fmt::format("CPUs available: {}", available_cpus())}};
  for (const runtime::Family& family : runtime::families) runtime::list_cards(family, found);
  const bool has_emulator = runtime::open_emulator != nullptr;
  found.push_back({.name = "emulator",
                   .is_available = has_emulator,
                   .description = std::string(has_emulator ? "runs any GPU target on the CPU, and checks it"
                                                           : runtime::no_emulator)});
  return found;
}
