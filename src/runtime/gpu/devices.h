#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/gpu/driver.h"

/// Finds the device that a name and a target call for.
namespace heddle::runtime {

/// "sm_90" or "gfx942": that of the first card for "cuda", "nvptx" or "rocm". With no card, it throws an
/// error that says to name an architecture.
std::string device_architecture(std::string_view backend);

/// What `requested` means for code of that target, in one spelling: "cpu", "emulator", "cuda:0" or "rocm:1".
/// Throws `MissingDeviceError`, and says what to do, unless that device is there and suits the target.
std::string resolve_device(const std::string& requested, const std::string& target, bool is_sharded = false);

/// `device` is a resolved name other than "cpu".
std::shared_ptr<gpu::Driver> open_device(const std::string& device);

}  // namespace heddle::runtime
