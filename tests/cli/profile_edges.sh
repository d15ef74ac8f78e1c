#!/bin/bash
# The counts of an assembly program whose every edge is known.
source "$TESTS/lib.sh"

program=$PROGRAMS/known_edges
while read -r address _ name; do
    printf 's/\\b%x\\b/%s/g\n' "0x$address" "$name"
done < <(nm "$program") >labels.sed

cat >edges <<'END'
B calls_either even 500 0
B calls_either odd 500 0
B calls_leaf leaf 250 0
B jumps_either early 100 0
B jumps_either late 900 0
B leaves_early counted 100 0
B loops again 999 0
B skips_three chosen 750 0
B skips_trap asks_cpu 1 0
B spins spins 6 0
B tail_calls leaf 500 0
F _start jumps_either 1
F again jumps_either 249
F again skips_three 750
F asks_cpu exits 1
F chosen jumps_either 750
F counted loops 100
F early leaves_early 100
F even tail_calls 500
F late loops 899
F late skips_trap 1
F leaf leaf_returns 1250
F odd odd 500
F spins spins 6
END

# _start: 1, 2 + 7 + 3 in each pass, 250 calls, 2 * 100 + 900, and 1 + 7 + 1 + 5 at the end.
cat >functions <<'END'
17365 instructions, of which 2008 conditional branches
13365 76.97% 17365 100.00% 1 known_edges _start
2500 14.40% 2500 14.40% 1250 known_edges leaf
1000 5.76% 1000 5.76% 500 known_edges even
500 2.88% 500 2.88% 500 known_edges odd
750 75.00% 250 known_edges 0xskips_three in _start at known_edges.S:17
END

cat >stacks <<'END'
known_edges;_start 13365
known_edges;_start;even 1000
known_edges;_start;leaf 2500
known_edges;_start;odd 500
END

check_profile() {
    expect_status 0 "$REPRISE" profile --format bolt "$@"
    sed -f labels.sed "$STDOUT" | LC_ALL=C sort >actual
    expect_same edges actual
    expect_status 0 "$REPRISE" profile "$@"
    sed -E 's/ +/ /g; s/^ //; s/0x/0x /' "$STDOUT" | sed -f labels.sed | sed 's/0x /0x/' |
        grep '^[0-9]' | sed -n 1,6p >actual
    expect_same functions actual
    expect_status 0 "$REPRISE" profile --format folded "$@"
    LC_ALL=C sort "$STDOUT" >actual
    expect_same stacks actual
}

for counter in none soft; do
    expect_status 0 "$REPRISE" record --counter $counter "$program"
    check_profile
done
expect_info '.ticks == 2008'
check_profile --counter step

# A plain replay does not take the profile's translations from the cache, or leave it its own.
expect_status 0 "$REPRISE" replay
check_profile
