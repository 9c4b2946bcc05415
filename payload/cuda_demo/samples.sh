#!/bin/bash
# samples.sh build NAME... | run NAME [OPTION FOR THE EMULATOR...]
# The binaries stay in $PERSIST for later windows.
built=$PERSIST/cuda_samples
if [ "$1" = run ]; then
  [ ! -x "$built/$2" ] && echo "$2 was not built" && exit 1
  # At its own size a sample would keep the emulator busy for minutes.
  if [ "$3" ] && [ -e "$UPMASS_REHEARSAL/meter" ]; then
    python3 -c 'import sys; from upmass_onboard import record
record.emit(emulator_notes=sys.argv[1] + " was made smaller for the emulator: " + " ".join(sys.argv[2:]))' "${@:2}"
    exec "$built/$2" "${@:3}"
  fi
  exec "$built/$2"
fi
shift
cuda=$(dirname "$(dirname "$(command -v nvcc)")")

build() (
  set -e
  [ -x "$built/$1" ] && echo "reusing the binary of an earlier build" && exit
  cd "$cuda/samples"
  folder=$(find -L . -maxdepth 3 -type d -name "$1" | head -1)
  mkdir -p "$built" "$TMPDIR/$1/${folder:?no such sample}"
  # The samples are read-only. Their doc folders are large, and make does not need them.
  ln -s "$PWD"/[cC]ommon "$TMPDIR/$1"
  find -L "$folder" -maxdepth 1 -type f -exec cp -t "$TMPDIR/$1/$folder" {} +
  cd "$TMPDIR/$1/$folder"
  make -B CUDA_PATH="$cuda" SMS=53
  # Sync before the rename, so that a power cut cannot leave half a binary for a later window to reuse.
  cp "$1" "$built/$1.tmp"
  sync "$built/$1.tmp"
  mv "$built/$1.tmp" "$built/$1"
)

# Build in parallel, and log each line at once, so that a build that is cut off shows how far it got.
set -o pipefail
for name; do
  (build "$name" 2>&1 | sed -u "s/^/[$name] /") &
  jobs+=($!)
done
for job in "${jobs[@]}"; do
  wait "$job" || status=1
done
exit ${status:-0}
