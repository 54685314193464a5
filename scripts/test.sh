#!/usr/bin/env bash
# Builds everything, then runs the C++ tests, the tutorials and the Python tests. Arguments go to pytest, so
# `scripts/test.sh -m "not slow"` skips building the packages and downloading a model.
# HEDDLE_PRESET=asan or tsan runs them under sanitizers.
source "$(dirname "$0")/common.sh"

build all
ctest --test-dir "$build_dir" --output-on-failure --parallel "$(nproc)" --timeout 600 --no-tests=error
# By file, since some files share costly fixtures.
python -m pytest --numprocesses auto --dist loadfile --override-ini "pythonpath=$build_dir/python benchmarks" "$@"
