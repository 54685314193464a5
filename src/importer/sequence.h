#pragma once

#include <span>

#include "importer/call.h"

/// What operators do with sequences. Positions count from 0, may be symbolic, and are known to be in range.
namespace heddle::importer {

/// The elements of `x` at one index of an axis, which they lose.
Tensor slice_at(const Tensor& x, int axis, const Expr& index);
/// The slices of `items` along its first axis.
Run run_of(const Tensor& items);
/// The axes along which items may differ in size.
Ints ragged_axes(const Run& run);
/// All the items in one run. There must be a part, to tell their type.
Run packed(Call& call, const Sequence& sequence);

/// A run as tensors, which can enter or leave a region: its items, and their extents along each of `ragged`.
Tensors to_tensors(const Run& run, const Ints& ragged);
Run from_tensors(std::span<const Tensor> tensors, const Ints& ragged);

Expr length_of(const Sequence& sequence);
/// The items, if each is a part of its own.
std::optional<Tensors> separate_items(const Sequence& sequence);
Sequence sequence_of(const Tensors& items);

Tensor item_at(Call& call, const Sequence& sequence, const Expr& position);
Sequence with_item(Call& call, const Sequence& sequence, const Expr& position, const Tensor& item);
Sequence without_item(Call& call, const Sequence& sequence, const Expr& position);

/// The items side by side along a new axis, or along one that they have.
Tensor stacked(Call& call, const Sequence& sequence, int64_t axis);
Tensor concatenated(Call& call, const Sequence& sequence, int64_t axis);

}  // namespace heddle::importer
