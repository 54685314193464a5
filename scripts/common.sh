# shellcheck shell=bash
# Sourced by the other scripts, which then run from the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that every clone shares it. CMakePresets.json names the same environment.
cache="$HOME/.cache/heddle"
venv="$cache/venv"
preset=${HEDDLE_PRESET:-dev}
build_dir="$PWD/build"
if [ "$preset" != dev ]; then
  build_dir+="/$preset"
  # LLVM's inline allocators poison memory that its library, which is not instrumented, never clears.
  export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1
  export UBSAN_OPTIONS=print_stacktrace=1
  # The sanitizer cannot see how such a library, ONNX Runtime for one, orders its own threads.
  export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0:allocator_may_return_null=1
fi
export PATH="$build_dir/bin:$venv/bin:$PATH"
export PYTHONPATH="$build_dir/python"
# Tests and benchmarks always compile, and leave the user's compile cache alone.
export HEDDLE_CACHE_SIZE=0

# ensure_venv FOLDER REQUIREMENTS: makes a Python environment, unless it already has those requirements.
ensure_venv() {
  cmp -s "$2" "$1/requirements.txt" && return
  echo "Installing $2 into $1" >&2
  [ -x "$1/bin/pip" ] || /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2" >&2 || return
  cp "$2" "$1/requirements.txt"
}

# build [TARGET...]: installs what is missing, then builds the targets, or everything.
build() {
  scripts/setup.sh
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  ninja -C "$build_dir" "$@" >&2
}
