#!/bin/sh
# Put random numbers through awk, sed, grep, diff and find.
# needs: gawk
set -e
export LC_ALL=C
gawk 'BEGIN { srand(PROCINFO["pid"]); for (i = 0; i < 2000; i++) print int(rand() * 1e6) }' >numbers
sed -E '0~500s/^(.)(.*)/\2-\1/' numbers >changed
[ "$(grep -c -- - changed)" -eq 4 ]
diff numbers changed | grep -P '^[<>] \d*'
find . -name 'numb*' -printf '%p %i %s %T@\n'
