#pragma once

#include <string_view>

#include "runtime/machine.h"

/// A caller's arrays, which are either on the host or on a machine's device.
namespace heddle::runtime {

/// Throws if the array is anywhere else. The error calls it `role`, and then `name` if there is one.
void require_reachable(const Machine& machine, const Array& array, std::string_view role,
                       std::string_view name = {});
bool any_on_device(const Arrays& arrays);

/// These queue a copy to or from the machine's own memory.
void copy_in(Machine& machine, void* to, const Array& from);
void copy_out(Machine& machine, const Array& to, const void* from);

/// These return a finished copy.
Array to_device(Machine& machine, const Array& array);
Array to_host(Machine& machine, const Array& array);

}  // namespace heddle::runtime
