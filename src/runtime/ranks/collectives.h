#pragma once

#include "runtime/program.h"
#include "runtime/ranks/transport.h"

namespace heddle::runtime {

/// The elements in the result, for `count` in the operand.
int64_t result_count(const Collective& collective, int64_t count);

/// The group that holds the rank. Not for a permute.
const std::vector<int32_t>& group_of(const Collective& collective, int rank);

/// Takes this rank's part in an exchange. Operands are merged in the order of the group, so every rank and
/// every run gets the same bits. `received` is room to work in.
void exchange_on_host(Transport& transport, const Exchange& step, const void* from, void* to, int64_t count,
                      std::vector<std::byte>& received);

}  // namespace heddle::runtime
