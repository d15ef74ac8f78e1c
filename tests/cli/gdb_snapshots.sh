#!/bin/bash
# needs: gdb
# timeout: 300
# A session starts from the nearest snapshot, and goes back by earlier ones. Whether they are there,
# missing or damaged changes no answer.
# slow: yes
source "$TESTS/gdb_lib.sh"

# Usage: record_with_snapshots DENSITY STATUS PROGRAM ARG...
record_with_snapshots() {
    rm -rf trace
    REPRISE_SNAPSHOTS=$1:1 expect_status "$2" "$PROGRAMS/reprise-failpoints" record -o trace \
        "$PROGRAMS/$3" "${@:4}"
    mapfile -t snapshots < <(find trace/snapshots -name 'at-*' -printf '%f\n' | cut -d- -f2 | sort -n)
    ((${#snapshots[@]} > 4)) || fail "only ${#snapshots[@]} snapshots"
}

loaded() {
    grep -oP 'loading the snapshot at event \K[0-9]+' "$STDOUT" | xargs
}

# Usage: spoil FILE...
spoil() {
    local file
    for file; do
        printf spoilt | dd of="$file" bs=1 seek=$(($(stat -c %s "$file") / 2)) conv=notrunc status=none
    done
}

# Usage: expect_same_answers ARG... <TRANSCRIPT
# Leaves the answers in the file `expected`.
expect_same_answers() {
    local transcript copy
    transcript=$(cat)
    for copy in bare some chunks labels; do
        rm -rf "$copy"
        cp -r trace "$copy"
    done
    rm -r bare/snapshots
    find some/snapshots -name 'at-*[0369]-*' -delete
    spoil chunks/snapshots/pages-[0-3]* labels/snapshots/at-*[02468]-*
    for copy in bare trace some chunks labels; do
        expect_debug "$@" "$copy" <<<"$transcript"
        grep -v '^reprise: warning: .*snapshot' "$STDOUT" >answers
        (($(grep -c 'warning: .*snapshot' "$STDOUT" || true) <= 1)) || fail "several warnings for $copy"
        [[ $copy != trace ]] || expect_no_match snapshot "$STDOUT"
        [[ $copy != bare ]] || cp answers expected
        expect_same expected answers
    done
}

look=$'> when\n> when-ticks\n> when-tid\n> info registers\n> backtrace'

record_with_snapshots 40 0 debuggee crowd
last=${snapshots[-1]} middle=${snapshots[${#snapshots[@]} / 2]}

REPRISE_LOG=starts expect_debug -g "$middle" trace <<<'> when'
expect_equal "$middle" "$(loaded)"
expect_no_match 'starting at event' "$STDOUT"

# One that cannot be used gives way to the one before.
cp -r trace spoilt
truncate -s -1 spoilt/snapshots/at-"$middle"-*
REPRISE_LOG=starts expect_debug -g "$middle" spoilt <<<$'> when\n'"^Completed event: $middle$"
expect_equal "${snapshots[${#snapshots[@]} / 2 - 1]}" "$(loaded | awk '{ print $NF }')"
rm spoilt/snapshots/pages-*
expect_debug -g "$middle" spoilt <<<$'> when\n'"^Completed event: $middle$"
expect_equal 1 "$(grep -c "warning: replaying from further back.*'reprise index'" "$STDOUT")"

# The last hit is in the last few events, so the search leaves the first half alone.
REPRISE_LOG=starts expect_debug -e trace <<'END'
> watch counter
> reverse-continue
Old value = 60
END
expect_no_match 'starting at event' "$STDOUT"
for event in $(loaded); do
    ((event > middle && event <= last)) || fail "the search went back to event $event"
done

REPRISE_LOG=starts expect_debug -e trace <<'END'
> break crash
> reverse-continue
No more reverse-execution history
> when
^Place: 1\+0\+0@
END
(($(loaded | wc -w) > 4)) || fail "it came back by way of only: $(loaded)"

expect_same_answers -e <<END
$look
> watch counter
> reverse-continue
Old value = 60
$look
> reverse-continue
> reverse-continue
$look
> delete
> break *yields
> reverse-continue
> reverse-stepi
$look
> delete
> break crowd
> reverse-continue
crowd \(\)
$look
> delete
> run $middle
$look
> reverse-stepi
> reverse-stepi
$look
> stepi 3
$look
> seek-ticks 5
$look
> reverse-continue
No more reverse-execution history
$look
END

# A place from a trace with no snapshots is the same point in one that has them.
state() {
    grep -E '^(Place: |Current ti|r[a-z0-9]+ +0x|eflags|#[0-9])' "$1"
}
grep -oP '^Place: \K.*' expected | while read -r place; do
    printf '> run %s\n%s\n' "$place" "$look"
done | expect_debug -e trace
expect_same <(state expected) <(state "$STDOUT")

# At a crash nothing need run. The way back from there is in the snapshot's past.
record_with_snapshots 1000 139 crasher null
fatal=$("$REPRISE" dump trace | awk '/SIGSEGV/ { print $1; exit }')
REPRISE_LOG=starts expect_debug --crash trace <<<'> when'
expect_equal "$fatal" "$(loaded)"
expect_same_answers --crash <<END
$look
> print \$_siginfo._sifields._sigfault.si_addr
> reverse-stepi
$look
> reverse-finish
$look
> continue
SIGSEGV
$look
END
place=$(grep -oP '^Place: \K.*' expected | sed -n 3p)
expect_debug --crash trace <<END
> run $place
> when
^Place: ${place//+/\\+}$
END

# A fork starts from its parent's snapshot, and output from the last before the first write.
record_with_snapshots 1000 0 debuggee children
read -r _ child spawned < <("$REPRISE" ps --json trace | jq -r 'map(.pid) | join(" ")')
REPRISE_LOG=starts expect_debug -f "$child" trace <<<'> when'
expect_no_match 'starting at event' "$STDOUT"
REPRISE_LOG=starts expect_status 0 "$REPRISE" output -p "$spawned" trace
expect_match 'loading the snapshot' "$STDERR"
cp "$STDOUT" output

expect_same_answers -f "$child" <<END
> break bump
> continue
bump \(amount=5\)
$look
> reverse-continue
$look
END
expect_same_answers -e <<END
> break count
> reverse-continue
$look
> reverse-continue
this program began here, with an exec
$look
END
for copy in bare some chunks labels; do
    expect_status 0 "$REPRISE" output -p "$spawned" "$copy"
    expect_same output "$STDOUT"
done

# `index` gives snapshots to a trace that has none.
REPRISE_SNAPSHOTS=40:1 expect_status 0 "$PROGRAMS/reprise-failpoints" index bare
REPRISE_LOG=starts expect_debug -e bare <<<$'> print counter\n= 5050$'
expect_no_match 'starting at event' "$STDOUT"
