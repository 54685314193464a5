#!/usr/bin/env bash
# Builds Heddle, exports any model that is not cached, and prints one table.
#
#   benchmarks/run.sh [latency]      speed against ONNX Runtime and the machine's peak
#   benchmarks/run.sh peers          speed against ONNX Runtime, OpenVINO, PyTorch and TVM, at batch 1 and 8
#   benchmarks/run.sh peer_kernels   matmul, convolution, softmax and layer norm against oneDNN and Halide
#   benchmarks/run.sh compile_cost   time and peak memory to compile
#   benchmarks/run.sh scale          the same, for graphs of 2,000 and 20,000 nodes
#   benchmarks/run.sh accuracy       error against ONNX Runtime, for every exporter, opset and mask
#   benchmarks/run.sh gpu            compile time for GPU targets, and error in the emulator
#   benchmarks/run.sh card DIR       modules for card_runner.py, which times them beside PyTorch on a card
#   benchmarks/run.sh triton_check   Triton's matmul and attention in the emulator, against float64
#   benchmarks/run.sh triton_table   counters of the default matmul and attention kernels, beside Triton's
#   benchmarks/run.sh architectures  error and speed against ONNX Runtime on twelve more architectures
#   benchmarks/run.sh operators      speed of the operators that sort, scan or scatter
#   benchmarks/run.sh memory         arenas against their lower bounds; with --limit, what a limit costs
#   benchmarks/run.sh offsets DIR    plan_memory on the problems of google/minimalloc, and on generated ones
#   benchmarks/run.sh dynamic        the cost of ranges, and generation with a key-value cache
#   benchmarks/run.sh training       gradients and the time of forward plus backward, against PyTorch
#   benchmarks/run.sh training_steps the arena and time of whole steps, with and without recomputation
#   benchmarks/run.sh sharding       tensor-parallel BERT, data-parallel ResNet-50, and a mesh of 512 devices
#
# Each takes --help, and --models to run only some.
source "$(dirname "$0")/../scripts/common.sh"

table=latency
case "${1:-}" in
  -* | "") ;;
  *) table=$1 && shift ;;
esac

build heddle heddle-run heddle_python multiply-add-peak
[[ $table != card ]] || build heddle_c
if [[ $table == training* ]]; then
  ensure_venv "$cache/export-venv" benchmarks/requirements.txt
  PATH="$cache/export-venv/bin:$PATH"
fi
# A peer that will not install is reported in its table.
if [[ $table == peers ]]; then
  ensure_venv "$cache/export-venv" benchmarks/requirements.txt || true
  ensure_venv "$cache/peers-venv" benchmarks/requirements-peers.txt || true
elif [[ $table == peer_kernels ]]; then
  ninja -C build heddle-halide >&2 || true
  [ -d "$cache/onednn/lib" ] ||
    micromamba create --quiet --yes --prefix "$cache/onednn" --channel conda-forge 'onednn=3.13.4=omp*' >&2 || true
fi
exec python "benchmarks/$table.py" "$@"
