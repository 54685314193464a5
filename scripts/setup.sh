#!/usr/bin/env bash
# Installs what building, testing and linting need on Debian 12. Safe and quick to repeat.
source "$(dirname "$0")/common.sh"

packages=(
  build-essential ca-certificates ccache cmake git ninja-build python3-dev python3-venv shellcheck
  clang-22 clang-format-22 clang-tidy-22 libclang-rt-22-dev liblld-22-dev lld-22 llvm-22-dev libzstd-dev zlib1g-dev
  libonnx-dev libprotobuf-dev protobuf-compiler
  flatbuffers-compiler libflatbuffers-dev libcli11-dev libfmt-dev libpthreadpool-dev libxxhash-dev
  libsqlite3-dev libxgboost0 libminizip-dev nlohmann-json3-dev libgmock-dev libgtest-dev librapidcheck-dev
  libdlpack-dev libamdhip64-dev rocm-device-libs openmpi-bin time libhalide14-0-dev chromium qemu-user libc6-arm64-cross
)

if ! command -v dpkg-query >/dev/null; then
  echo "error: this script is for Debian. Elsewhere, install the equivalents of: ${packages[*]}" >&2
  exit 1
fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing+=("$package")
done

if [ "${#missing[@]}" -gt 0 ]; then
  echo "Installing ${missing[*]}" >&2
  apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2
fi

ensure_venv "$venv" scripts/requirements.txt

# Without a CUDA Toolkit, NVIDIA's Python packages supply NVRTC, nvcc, ptxas, libdevice and the headers.
cuda_requirements=scripts/requirements-cuda.txt
if [ ! -x "${CUDA_HOME:-${CUDA_PATH:-/usr/local/cuda}}/bin/nvcc" ] &&
  ! cmp -s "$cuda_requirements" "$venv/requirements-cuda.txt"; then
  echo "Installing $cuda_requirements into $venv" >&2
  "$venv/bin/pip" install --quiet --requirement "$cuda_requirements" >&2
  cp "$cuda_requirements" "$venv/requirements-cuda.txt"
fi
