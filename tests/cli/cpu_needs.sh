#!/bin/bash
# A trace needs the features that its run used, and no others above x86-64-v3.
source "$TESTS/lib.sh"
ulimit -c 0

for feature in aes pclmulqdq avx2; do
    grep -qw $feature /proc/cpuinfo || skip "this CPU lacks $feature"
done
uses=$PROGRAMS/cpu_uses

# Usage: expect_needs NAMES RECORD-ARG...
expect_needs() {
    local line=${1:+"reprise: replay needs a CPU with $1; '--cpu x86-64-v3' avoids that"}
    rm -rf trace
    "$REPRISE" record -o trace "${@:2}" 2>messages
    expect_equal "$line" "$(<messages)"
    expect_info ".cpu_needs_known and (.cpu_extra_features | join(\", \")) == \"$1\"" trace
}

# Each run finds the translations of the one before.
for counter in soft step; do
    expect_needs '' --counter $counter "$uses" ''
    expect_needs aes --counter $counter "$uses" a
    expect_needs '' --counter $counter "$uses" ''
    expect_info '.cpu_approximations == false' trace
    expect_needs aes --counter $counter "$uses" j
    expect_needs pclmulqdq --counter $counter "$uses" g
    expect_needs '' --counter $counter "$uses" r
    expect_info '.cpu_approximations' trace
done
"$PROGRAMS/alter_trace" trace other-vendor cpu-vendor
expect_status 0 "$REPRISE" replay other-vendor
expect_match 'warning: the program used approximations' "$STDERR"

# A feature that is hidden still runs, and counts.
if grep -qw sse4a /proc/cpuinfo; then
    expect_needs 'aes, sse4a' "$uses" xa
    expect_status 0 "$REPRISE" info trace
    expect_match '^needs +a CPU of level x86-64-v. with aes, sse4a$' "$STDOUT"
fi

# One that the CPU lacks does not.
if ! grep -qw xop /proc/cpuinfo; then
    expect_status 132 "$REPRISE" record -o illegal "$uses" p
    expect_info '.cpu_extra_features == []' illegal
    expect_status 0 "$REPRISE" replay illegal
fi

# A child's use counts.
"$REPRISE" record -o parent sh -c "'$uses' a; true" 2>messages
expect_match '^reprise: replay needs a CPU with .*aes' messages

# A killed recorder leaves no summary, and no event without the features that led to it.
"$REPRISE" record -o cut "$uses" aw >/dev/null &
until [[ $("$REPRISE" dump cut 2>/dev/null) == *write* ]]; do sleep 0.05; done
kill -KILL $!
wait $! || true
expect_info '.complete == false and .cpu_extra_features == ["aes"]' cut

# What was only offered is no obstacle.
for counter in soft none; do
    expect_status 0 "$REPRISE" record --counter $counter -o $counter "$uses" ''
    "$PROGRAMS/alter_trace" $counter $counter-offered cpu-features
    expect_status 0 "$REPRISE" replay $counter-offered
done
expect_info '.cpu_needs_known == false and (.cpu_extra_features | any(. == "xop") and all(. != "amx"))' \
    none-offered

# What was used is refused before anything runs, even if only the last event says so.
expect_status 0 "$REPRISE" record -o late echo early
"$PROGRAMS/alter_trace" late late-needs cpu-needs "$("$REPRISE" info --json late | jq .events)"
"$PROGRAMS/alter_trace" late-needs killed cpu-vendor
rm killed/summary
for trace in late-needs killed; do
    expect_error "this CPU lacks .*(avx512f|xop).*used; .*'--cpu x86-64-v[234]'" "$REPRISE" replay $trace
    expect_same /dev/null "$STDOUT"
done

# A trace that cannot say is tried, up to the instruction. The change makes its q a p.
if ! grep -qw xop /proc/cpuinfo; then
    expect_status 0 "$REPRISE" record --counter none -o unknown "$uses" i. <<<q
    input=$("$REPRISE" dump unknown | awk '/ read\(/ { print $1 }')
    "$PROGRAMS/alter_trace" unknown unknown-use input "$input"
    for counter in none soft; do
        expect_error 'this CPU lacks xop, which the recorded program used for vprotb' \
            "$REPRISE" replay --counter $counter unknown-use
    done
fi
