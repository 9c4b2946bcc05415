#!/bin/sh
# Takes the place of each command that the board has and this machine lacks, and records the call.
name=${0##*/}
echo "$name: the board has this command, and this rehearsal lacks it" >&2
echo "{\"lacking\": \"$name\"}" >>"${UPMASS_RECORDS:-/dev/null}"
exit 127
