#!/bin/bash
# needs: gdb gcc
# Holds the checks for large watchpoints to the CPU's debug registers, on the random code of
# cli/differential. SEEDS=1-50 tries more.
# timeout: 600
source "$TESTS/gdb_lib.sh"

protections=(read_only once_writable writable)
layouts=(USUAL MOVED)

# Usage: count_hits [COMMAND]
count_hits() {
    expect_debug trace <<END
> awatch *(long (*)[4]) ((char *) &data + $((seed * 24 % 256)))
> ignore 1 1000000
> handle all SIGTRAP nostop noprint
> ${1-echo}
> continue
^No more reverse-execution history
> info watchpoints
END
    grep -a -m1 -o 'already hit [0-9]*' "$STDOUT"
}

seeds=${SEEDS:-1-2}
for ((seed = ${seeds%-*}; seed <= ${seeds#*-}; seed++)); do
    protection=${protections[seed % 3]}
    "$PROGRAMS/random_code" "$seed" "$protection" >body.inc
    gcc -nostdlib -static -I. "-D${layouts[seed % 2]}" "-DCODE_$protection" -DROUNDS=2 -DPASSES=3 \
        -DDELAY_MICROSECONDS=400 -o program "$TESTS/differential/harness.S"
    rm -rf trace
    expect_status 0 "$REPRISE" record -o trace ./program
    by_cpu=$(count_hits)
    echo "seed $seed: $by_cpu"
    expect_equal "$by_cpu" "$(count_hits 'watch *(char (*)[64]) &_start')"
done
