#pragma once

#include <variant>

#include "tir/expr.h"

namespace heddle::tir {

struct Stmt;
/// Statements that run in order. They are plain values, so a copy is independent; expressions are shared.
using Body = std::vector<Stmt>;

/// A variable that runs from 0 up to its extent.
struct Axis {
  Var var;
  Expr extent;
};

enum class LoopKind : uint8_t {
  serial,
  parallel,
  vectorized,
  unrolled,
  blocks,    ///< Each iteration is a GPU block. Directly nested ones form one grid.
  thread_y,  ///< Each iteration is a group of threads, which has temporaries of its own.
  thread_x,  ///< Each iteration is a thread of the group. All have finished before what follows reads their
             ///< results.
  /// Iteration `i` is run by every thread with `thread // digit_stride % extent == i`. These loops may nest.
  thread_digit,
};

struct For {
  Var var;
  Expr extent;
  LoopKind kind = LoopKind::serial;
  bool partitioned = false;  ///< Iterations that no boundary condition touches get their own, simpler body.
  Body body;
  /// With more than one, the windows of shared memory that an iteration fills from the inputs are filled
  /// `stages - 1` iterations ahead. The meaning is the same.
  int stages = 1;
  int64_t digit_stride = 0;  ///< Of a `thread_digit` loop.
  /// If set, the matrix instruction that runs this loop and those inside it. The meaning is the same.
  std::string instruction;
};

/// `target` is written like a load.
struct Assignment {
  Expr target;
  Expr value;
};

/// Evaluates every value, then writes every target.
struct Store {
  std::vector<Assignment> assignments;
  /// A copy into shared memory that runs in the background. Its target is not to be touched until it has been
  /// committed and awaited.
  bool is_async = false;
};

/// How a reduction merges two tuples. It must be associative and commutative, since schedules reorder it.
struct Combiner {
  std::vector<Var> left;
  std::vector<Var> right;
  std::vector<Expr> merged;
  std::vector<Expr> identity;

  std::vector<Expr> operator()(const std::vector<Expr>& a, const std::vector<Expr>& b) const;
};

enum class IterKind : uint8_t {
  spatial,    ///< Each value writes other elements.
  reduction,  ///< Each value contributes to the same elements.
  opaque,     ///< Values depend on each other in some other way, and keep their order.
};

struct Iter {
  Var var;
  Expr extent;
  IterKind kind = IterKind::spatial;
  Expr binding;  ///< Its value in terms of the loops around the block.
};

/// One stage of a computation. The assignments speak only of the iterators, so a schedule can change the
/// loops by changing the bindings and the predicate alone.
struct Block {
  std::string name;
  std::vector<Iter> iters;
  Expr predicate = boolean(true);  ///< In terms of the loops. The block runs only where it holds.
  std::vector<Assignment> assignments;
  /// If set, values are merged into the targets.
  std::optional<Combiner> combiner;
  /// Whether the targets are set to the combiner's identity just before the outermost reduction loop.
  bool initializes = false;
};

/// With a vector condition, `then_body` runs on the lanes where it holds, and there is no `else_body`.
struct If {
  Expr condition;
  Body then_body;
  Body else_body;
};

/// The buffer lives while `body` runs, and starts out unset.
struct Allocate {
  Buffer buffer;
  Body body;
  /// If set, all the threads of a GPU block share the buffer, at this byte of their shared memory.
  std::optional<int64_t> shared_offset;
};

/// Waits for every thread of the GPU block, and makes what they wrote visible.
struct Barrier {};

/// Makes one group of the asynchronous copies that the thread has begun since the last group. It may be
/// empty.
struct Commit {};

/// Waits until only the thread's latest `in_flight` groups of copies may be unfinished.
struct Await {
  int in_flight = 0;
};

enum class AtomicOp : uint8_t { add, min, max, bit_and, bit_or, bit_xor, exchange };

/// What else an atomic operation orders, as in C++.
enum class MemoryOrder : uint8_t { relaxed, acquire, release, acquire_release, sequential };

/// Combines `value` into an i32, i64, f32 or f64 element that other threads may update meanwhile.
struct Atomic {
  Expr target;
  Expr value;
  AtomicOp op = AtomicOp::add;
  std::optional<Expr> result;  ///< An element, written like a load, that receives what `target` held before.
  MemoryOrder order = MemoryOrder::relaxed;
  int64_t alignment = 0;  ///< Of the target's address, in bytes. 0 stands for the size of its type.
};

/// A hint that an element, written like a load, will be read soon. It may lie outside its buffer.
struct Prefetch {
  Expr element;
};

/// An instruction that all the lanes of a warp run together, on registers that only lowering can lay out.
struct WarpCall {
  std::string instruction;    ///< From tir/matrix_instructions.h.
  std::vector<Expr> results;  ///< Written like loads.
  std::vector<Expr> operands;
};

struct Stmt
    : std::variant<For, Block, Store, If, Allocate, Prefetch, Barrier, Commit, Await, Atomic, WarpCall> {
  using variant::variant;

  template <class T>
  T* as() {
    return std::get_if<T>(this);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
};

/// A kernel.
struct Func {
  std::string name;
  std::vector<Var> dims;  ///< Symbolic extents, given when it is called.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<Buffer> temporaries;  ///< Lowering shrinks each and turns it into an Allocate.
  Body body;
};

/// `body` inside serial loops over `axes`, outermost first.
Body nest_in_loops(std::span<const Axis> axes, Body body);

std::vector<Var> vars_of(std::span<const Axis> axes);
Shape extents_of(std::span<const Axis> axes);
std::vector<Axis> axes_of(const Block& block);
std::vector<Axis> axes_of(const Block& block, IterKind kind);

/// The block's buffers and loads, each once, in order of first use.
std::vector<Buffer> written_buffers(const Block& block);
std::vector<Buffer> read_buffers(const Block& block);
std::vector<Expr> loads_in(const Block& block);

/// Whether `loop_var` feeds an iterator of that kind.
bool feeds(const Var& loop_var, const Block& block, IterKind kind);

}  // namespace heddle::tir
