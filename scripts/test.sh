#!/usr/bin/env bash
# Builds everything, then runs the C++ tests, the tutorials and the Python tests. Arguments go to pytest, so
# `scripts/test.sh -m "not slow"` skips building the wheel and downloading a model.
source "$(dirname "$0")/common.sh"

build all
ctest --preset dev --parallel "$(nproc)" --timeout 600 --no-tests=error
# By file, since some files share costly fixtures.
python -m pytest --numprocesses auto --dist loadfile "$@"
