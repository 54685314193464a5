#!/usr/bin/env bash
# scripts/fuzz.sh [SECONDS [READER...]] fuzzes each reader for that long, and stops at the first finding.
export HEDDLE_PRESET=fuzz
source "$(dirname "$0")/common.sh"

seconds=${1:-600}
readers=("${@:2}")
[ "${#readers[@]}" -gt 0 ] || readers=(onnx module npy ir sharding ptx)

build heddle_python sanitized_python "${readers[@]/#/fuzz-}"
python tests/fuzz/seeds.py "$cache/fuzz" "${readers[@]}"
for reader in "${readers[@]}"; do
  "fuzz-$reader" "$cache/fuzz/$reader" -max_total_time="$seconds" -max_len=16000 -timeout=60 \
    -artifact_prefix="$build_dir/$reader-"
done
