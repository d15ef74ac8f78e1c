#!/bin/bash
# needs: gdb zstd
# An extract is an ordinary trace, which needs nothing of the original and has nothing of others.
source "$TESTS/extract_lib.sh"

# Every byte of a trace, with the events and the index's outline decompressed as well.
# Usage: unpack TRACE
unpack() {
    find "$1" -type f -exec cat {} +
    zstd -dc <"$1/events"
    tail -c +$((24 + 10 * 8 + 16 * $(od -An -tu8 -j$((24 + 8 * 8)) -N8 "$1/index") + 1)) "$1/index" |
        head -c -8 | zstd -dc
}

# Usage: extract NAME ARG... TRACE
# The original has the secret, and the extract does not.
extract() {
    expect_status 0 "$REPRISE" extract -o "$@"
    unpack "${!#}" >bytes
    expect_match "$SECRET" bytes
    unpack "$1" >bytes
    expect_no_match "$SECRET" bytes
}

# Others have the secret in their arguments, environment, input and mappings: a parent, a sibling
# that runs alongside, and the program that the process ran before.
# shellcheck disable=SC2016 # The recorded shell expands it.
expect_status 0 env TOKEN="$SECRET" "$REPRISE" record -o job sh -c '
    read -r line <secret; "$0" spy; cat secret - <secret >/dev/null &
    env -u TOKEN -u "$1" "$0" threads; wait' "$CLAN" "$SECRET"
pid=$(pid_of -1 job)
middle=$(event_of '"middle"' job) late=$(event_of '"late"' job)
extract whole -p "$pid" job
expect_match '^whole has 1 process, from event [0-9]+ to event [0-9]+ of the recording$' "$STDOUT"
extract ending -p "$pid" --from "$middle" job
extract stretch -p "$pid" --from "$middle" --to "$late" job
fatal=$(event_of 'SIGSEGV.*fatal' job)
extract crash -p "$pid" --from "$fatal" --to "$fatal" job

exec_event=$("$REPRISE" info --json whole | jq .extracted_from.event)
expect_status 0 "$REPRISE" extract -p "$pid" --to $((exec_event - 1)) -o earlier job
expect_processes 'map(.command[0]) == ["env"]' earlier
expect_output earlier

# Without -p, every process that is alive goes on, and so do their children.
expect_status 0 "$REPRISE" record -o script sh -c 'echo one; (test -e middle; /bin/echo two) | cat; echo three; test -e late; echo four'
expect_status 0 "$REPRISE" extract --from "$(event_of '"middle"' script)" --to "$(event_of '"late"' script)" -o families script
expect_status 0 "$REPRISE" extract --from 0s -o everything script

for scene in fork shared vfork file versions; do
    expect_status 0 "$REPRISE" record -o "$scene" "$CLAN" "$scene"
    cp "$STDOUT" "$scene.out"
done
extract child -p "$(pid_of 1 fork)" fork
for scene in shared vfork file; do
    extract "$scene-whole" -p "$(pid_of 0 "$scene")" "$scene"
    extract "$scene-ending" -p "$(pid_of 0 "$scene")" --from "$(event_of '"middle"' "$scene")" "$scene"
done
expect_match 'comes with the others of its family' "$STDERR"
extract unmapped -p clan --from "$(event_of '"late"' file)" file
expect_status 0 "$REPRISE" extract -p "$(pid_of 1 vfork)" -o vfork-child vfork
expect_status 0 "$REPRISE" extract -o patched versions

rm -r job script fork shared vfork file versions secret board "$REPRISE_TRACE_DIR"

expect_output whole 'round '{1..6} 'sleeper got x' 'round 7'
expect_info ".command == [\"$CLAN\", \"threads\"] and .signal == 11 and .extracted_from.event > 1" whole
expect_output ending 'round 6' 'sleeper got x' 'round 7'
expect_output stretch 'round 6' 'sleeper got x'
expect_match 'the program was still running' "$STDERR"
expect_output crash
expect_match 'dies of SIGSEGV' "$STDERR"

expect_output families two three
expect_processes '.[0].parent == null and .[1].parent == .[0].pid and .[0].exit_status == null' families
expect_output everything one two three four

expect_output child 'round 2' "$(tail -n 1 fork.out)"
expect_processes 'map([.exec, .signal]) == [[false, 11]]' child
expect_output shared-whole 'child sees '{1,3,5,7,9} 'parent sees 10'
expect_output shared-ending 'child sees '{5,7,9} 'parent sees 10'
expect_processes 'map([.exec, .exit_status]) == [[true, 0], [false, null]]' shared-ending
expect_output vfork-whole 'round 11' 'round 22'
expect_output vfork-ending 'round 11' 'round 22'
expect_output vfork-child "$SECRET"
expect_processes 'map(.command) == [["cat", "secret"]]' vfork-child
expect_output file-whole a....... abc..... abcd....
expect_output file-ending abc..... abcd....
expect_output unmapped abcd....
expect_output patched {0..19}
expect_equal 19 "$(find patched -name 'patch-*' | wc -l)"

expect_status 0 "$REPRISE" dump ending
expect_match 'goes on from here' "$STDOUT"
expect_match '\.\.\. read\([0-9]+, "x", 1\) = 1' "$STDOUT"
expect_status 0 "$REPRISE" output ending
expect_match '\| sleeper got x' "$STDOUT"
expect_status 0 "$REPRISE" timeline -o timeline.json ending
expect_json '[.traceEvents[] | select(.name == "thread_name") | .args.name] | sort == ["clan", "sleeper"]' timeline.json
expect_status 0 "$REPRISE" profile ending
expect_match ' 2 +clan +play_round' "$STDOUT"
expect_status 0 "$REPRISE" pack ending
REPRISE_SNAPSHOTS=1000:1 expect_status 0 "$PROGRAMS/reprise-failpoints" index ending
expect_info '.snapshots > 0' ending
expect_status 0 "$REPRISE" extract -o copy ending
expect_output copy 'round 6' 'sleeper got x' 'round 7'
expect_status 0 "$REPRISE" extract --from "$(event_of '"late"' ending)" -o again ending
expect_output again 'round 7'

expect_debug --crash ending <<'END'
> backtrace
crash \(\) at .*clan.c
main
> info sharedlibrary
libc.so.6
> break play_round
> reverse-continue
Breakpoint 1, play_round
> print rounds_done
= 6
> delete
> reverse-continue
No more reverse-execution history
> info threads
"clan" .*access
"sleeper" .*read
> reverse-stepi
No more reverse-execution history
> print rounds_done
= 5
END
expect_debug child <<'END'
> backtrace
play_fork
> continue
SIGSEGV
END
expect_debug -e stretch <<'END'
> print rounds_done
= 6
END
