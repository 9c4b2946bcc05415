#!/bin/sh
# The board's gcc or g++ in a rehearsal. The twin puts the values of $compiler and $linking on the next line.

# Options that choose an Arm processor are right on board, and mean nothing here.
for word; do
  shift
  case $word in
    -march=armv8* | -mcpu=* | -mtune=cortex*) ;;
    *) set -- "$@" "$word" ;;
  esac
done
[ "$*" = -v ] && exec "$compiler" -v
# Plain char is unsigned on Arm. This machine's headers and libraries come last, for those such as zlib.
exec "$compiler" -funsigned-char "$@" -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu "$linking"
