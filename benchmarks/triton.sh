#!/usr/bin/env bash
# Runs triton_kernels.py in the environment that has PyTorch, and with it Triton.
source "$(dirname "$0")/../scripts/common.sh"

ensure_venv "$cache/export-venv" benchmarks/requirements.txt >&2
export TRITON_DISABLE_LINE_INFO=1 TRITON_DEFAULT_FP_FUSION=1 TRITON_CACHE_DIR="$cache/triton"
exec "$cache/export-venv/bin/python" benchmarks/triton_kernels.py
