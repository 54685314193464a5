#pragma once

#include "emulator/builder.h"

namespace heddle::emulator::amdgpu {

/// One element of a call to an intrinsic that does not touch memory.
struct IntrinsicCall {
  std::string_view name;  ///< Without "llvm." or the suffixes that name types.
  Builder::Operands arguments;
  Type type;  ///< Of the first argument.
  Type result_type;
};

/// The call's results: none, one, or the members of a pair.
Builder::Operands decode_intrinsic(const IntrinsicCall& call, Builder& builder);

/// `llvm.amdgcn.mfma.*`, given the scalars of its three matrices. A lane's share of each factor has
/// `operand_bits` in all.
Builder::Operands decode_mfma(std::string_view name, const std::array<Builder::Operands, 3>& matrices,
                              int operand_bits, Builder& builder);

/// Applies an operation of the tables to integers of any width up to 64.
Register compute_integer(Builder& builder, std::string_view name, Type type, Builder::Operands operands);

}  // namespace heddle::emulator::amdgpu
