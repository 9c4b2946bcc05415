#!/bin/bash
# cudnn.sh build NAME | run NAME [ARGUMENT...]
set -euo pipefail
action=$1 name=$2
shift 2
sample=${CUDNN_SAMPLES:-/usr/src/cudnn_samples_v7}/$name
binary=$PERSIST/cudnn_samples/$name
work=$(mktemp -d)

fail() {
  echo "$name $*" >&2
  exit 1
}

build() {
  if [ -x "$binary" ]; then
    echo "$name: reusing $binary"
    return
  fi
  # By default the Makefile compiles for ten architectures.
  sm=$(python3 -c 'from upmass_onboard import gpu; print(gpu.device()["compute_capability"])')
  cp -RL "$sample/." "$work"
  chmod -R u+w "$work"
  rm -f "$work/$name"
  # The Makefile assumes /usr/local/cuda, and the board may have only /usr/local/cuda-10.0.
  nvcc=$(command -v nvcc) || nvcc=/usr/local/cuda/bin/nvcc
  make -B -j2 -C "$work" SMS="${sm/./}" CUDA_PATH="${nvcc%/bin/nvcc}"
  # Without FreeImage, make only prints its commands, and still succeeds.
  [ -x "$work/$name" ] || fail "was waived by its Makefile: see the warning above."
  # The rename comes last, so that a binary under its own name is always whole.
  install -D "$work/$name" "$binary.part"
  sync "$binary.part"
  mv "$binary.part" "$binary"
}

run() {
  [ -x "$binary" ] || fail "was not built."
  # mnistCUDNN reads data/ from its working folder, and RNN writes result.txt there.
  cd "$work"
  [ ! -d "$sample/data" ] || ln -s "$sample/data" data
  "$binary" "$@" 2>&1 | tee printed
  # RNN prints each error, carries on, and exits 0.
  if grep -Eq '^(CUDA|cuDNN) Error|checksum -?(NAN|INF)|Test failed' printed; then
    fail "reported an error."
  fi
  grep -Eq 'Test passed|dw checksum' printed || fail "ended without its result."
}

case $action in
  build) build ;;
  run) run "$@" ;;
  *) fail "cannot $action: say build or run." ;;
esac
