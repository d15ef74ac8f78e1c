#!/bin/bash
# needs: gdb python3
# `extract` with traces that are old, cut off, large or packed, and when it cannot do its work.
# slow: yes
source "$TESTS/extract_lib.sh"

expect_status 0 "$REPRISE" record -o trace sh -c 'test -e middle; /bin/echo one; echo two'
echo_pid=$(pid_of 1 trace)

# Usage: expect_refusal REGEX ARG...
expect_refusal() {
    expect_error "$1" "$REPRISE" extract -o refused "${@:2}" trace
    [[ ! -e refused ]] || fail "a folder is left after: ${*:2}"
}
expect_error 'with -o DIR' "$REPRISE" extract trace
expect_refusal 'is not a place' --from soon
expect_refusal 'event 0 is not in the trace' --from 0
expect_refusal 'event 99999 is not in the trace' --to 99999
expect_refusal '3600s is not in the recording' --from 1h
expect_status 0 "$REPRISE" extract --from -1h -o all
expect_match 'from event 1 to' "$STDOUT"
expect_refusal 'comes after --to' --from 9 --to 8
expect_refusal "no process 'nobody'" -p nobody
expect_refusal 'give a later --to' -p "$echo_pid" --to 2
expect_refusal 'give an earlier --from' -p "$echo_pid" --from -0s
expect_refusal 'every process has ended' --from -0s

mkdir taken empty
touch taken/mine
expect_error 'already holds files' "$REPRISE" extract -o taken trace
expect_equal mine "$(ls taken)"
expect_error 'is a file' "$REPRISE" extract -o secret trace
expect_error 'already holds files' "$REPRISE" extract -o trace trace
expect_output trace one two
expect_status 0 "$REPRISE" extract -p echo -o empty trace
expect_output empty one

# An exact place is inside the extract, at either end.
middle=$(event_of '"middle"' trace)
place=$middle+0+1@$(pid_of 0 trace)
expect_status 0 "$REPRISE" extract --from "$place" --to "$place" -o exact trace
expect_match "from event $middle to event $((middle + 1)) " "$STDOUT"
expect_output exact

# Only the packed files that the process needs go with it, and they come from the trace.
for name in first second; do
    echo "int ${name}_marker; int main(void) { return 0; } /* $name's source */" >$name.c
    gcc -g $name.c -o $name
    objcopy --only-keep-debug $name $name.debug
    objcopy --strip-all --add-gnu-debuglink=$name.debug $name
done
expect_status 0 "$REPRISE" record -o packed sh -c './first; ./second; true'
expect_status 0 "$REPRISE" extract -p second -o bare packed
[[ ! -e bare/packed ]] || fail "an extract is packed, and its original is not"
expect_status 0 "$REPRISE" pack packed
rm first first.* second second.*
expect_status 0 "$REPRISE" extract -p second -o part packed
rm -r packed
expect_status 1 grep -rw "first's source\|first_marker" part
expect_output part
expect_debug part <<'END'
> break main
> continue
second's source
END

# Each write fails in turn. That leaves nothing, unless it only costs the index.
extract_failing_at() {
    local status=0 folder=$REPRISE_TRACE_DIR/full
    rm -rf "$folder"
    REPRISE_FAILPOINT="trace_write:$1:fail" "$PROGRAMS/reprise-failpoints" extract \
        --to 2 --from 2 -o "$folder" small >"$STDOUT" 2>"$STDERR" || status=$?
    grep -q '^failing a write' "$STDERR" || return
    if ((status == 0)); then
        expect_output "$folder"
    else
        expect_equal 125 $status
        expect_match 'No space left' "$STDERR"
        [[ ! -e $folder ]] || fail "write $1 leaves: $(ls "$folder")"
    fi
}
echo 'void _start(void) { __asm__("syscall" : : "a"(60), "D"(0)); }' >tiny.c
gcc -g -nostdlib -static tiny.c -o tiny
expect_status 0 "$REPRISE" record -o small ./tiny
expect_status 0 "$REPRISE" pack small
nth=1
while extract_failing_at $nth; do
    nth=$((nth + 1))
done
((nth > 12)) || fail "only $nth writes"

REPRISE_FAILPOINT=trace_write:3:pause "$PROGRAMS/reprise-failpoints" extract -o "$REPRISE_TRACE_DIR/cut" small &
extractor=$!
await grep -q '^State:.T' /proc/$extractor/status
kill -TERM $extractor
kill -CONT $extractor
expect_status 143 wait $extractor
[[ ! -e $REPRISE_TRACE_DIR/cut ]] || fail "a signal leaves a folder"

# An extract is incomplete only if it reaches the end of a trace that is.
mkfifo gate
"$REPRISE" record -o killed sh -c '/bin/echo one; test -e late; echo two; read -r _ <gate' >/dev/null &
recorder=$!
is_at_gate() { [[ $(event_of '"gate"' killed 2>/dev/null) ]]; }
await is_at_gate
kill -KILL $recorder
expect_status 137 wait $recorder
expect_status 0 "$REPRISE" extract -p echo -o finished killed
expect_output finished one
expect_status 0 "$REPRISE" extract --from "$(event_of '"late"' killed)" -o unfinished killed
expect_status 3 "$REPRISE" replay unfinished
expect_equal two "$(cat "$STDOUT")"

# Traces of the first release have no index.
for name in threads signals processes; do
    sample=$TESTS/samples/v2-$name
    events=$("$REPRISE" info --json "$sample" | jq .events)
    expect_status 0 "$REPRISE" extract --to $((events / 2)) -o $name-before "$sample"
    expect_status 0 "$REPRISE" extract --from $((events / 2)) -o $name-after "$sample"
    for half in before after; do "$REPRISE" replay $name-$half 2>/dev/null; done >halves
    expect_same "$sample.out" halves
done

# The events of other processes are not read, and a large heap is never held.
# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 0 "$REPRISE" record -o large sh -c 'dd if=/dev/urandom of=/dev/null bs=64k count=96; "$0" heap; true' "$CLAN"
sum=$(cat "$STDOUT") middle=$(event_of '"middle"' large)
printf spoilt | dd of=large/events bs=1 seek=3000000 conv=notrunc status=none
expect_small "$REPRISE" extract -p clan --from "$middle" -o heap large
expect_output heap "$sum"
expect_error 'events is damaged' "$REPRISE" extract -p dd -o refused large
[[ ! -e refused ]] || fail "a folder is left"

# Programs that map a file only after its writer has let go are no family.
cat >rewrite.py <<'END'
import mmap
with open("tool", "r+b") as file:
    mmap.mmap(file.fileno(), 0).close()
END
cp /bin/echo tool
expect_status 0 "$REPRISE" record -o built sh -c '/usr/bin/python3 rewrite.py; ./tool one; ./tool two; :'
expect_status 0 "$REPRISE" extract -p "$(pid_of -1 built)" -o second built
expect_processes 'length == 1' second
expect_output second two
