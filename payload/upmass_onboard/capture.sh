#!/bin/bash
# The capture window's command, on the sensor's payload: capture.sh RUN_ID SECONDS COMMAND [ARGUMENT...]
root=${0%/persist/*} run=$1 limit=$2
shift 2
export PATH=$root/persist/bin:$root/usr/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin
folder=${0%/*}/captures
export OUTPUT=$folder/$run.bin
mkdir -p "$folder"
cd "$folder" || exit
# The ground fills in the job's key. As the log's first line, it marks the capture on both payloads.
mark="job JOB_KEY"
# The job's last three captures stay, in case their GPU windows are still to come.
for log in $(ls -t | grep log$ | xargs -r grep -lx "$mark" | tail -n +4); do rm -f "$log" "${log%log}bin"; done
echo "$mark" >"$run.log"
{
  # Status 125 tells the ground that this script does not have the hash in its name.
  if [[ $0 = *-$(sha256sum <"$0" | cut -c-20)-* ]]; then
    timeout -k 2 "$limit" "${@//'{output}'/$OUTPUT}"
  else
    (exit 125)
  fi
  printf '\nexit status %d\n' $?
} 2>&1 | tail -c 20000 >>"$run.log"
# The copy to the GPU's payload needs both files to exist.
touch "$OUTPUT"
cp "$run.log" "$root/outbox/$run.capture.log"
