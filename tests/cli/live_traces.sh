#!/bin/bash
# needs: gdb jq
# timeout: 600
# A trace can be read while it is being recorded, and a ring is sound at any moment.
source "$TESTS/ring_lib.sh"

# Usage: part_has_output TRACE
part_has_output() {
    rm -rf part
    expect_status 0 "$REPRISE" extract --from -200ms -o part "$1"
    expect_status 0 "$REPRISE" replay part
    [[ -s $STDOUT ]]
}

# Usage: look_at TRACE
look_at() {
    expect_info '.recording and (.complete | not)' "$1"
    expect_status 0 "$REPRISE" info "$1"
    expect_match '^complete +no, it is still being recorded' "$STDOUT"
    expect_status 3 "$REPRISE" verify "$1"
    await part_has_output "$1"
    expect_stretch "$1.output" "$STDOUT"
}

start_crowd "$REPRISE" plain
await info_says '.wall_ns > 5e8' plain
look_at plain
expect_debug -e plain <<'END'
> break goes_on
> reverse-continue
Breakpoint 1.* goes_on
END
touch ended
wait "$recorder"
expect_info '.complete and (.recording | not)' plain

start_crowd "$REPRISE" ring --keep-last 1s
await info_says '.extracted_from.event > 0' ring
look_at ring

# A debugger keeps what it has opened while the ring moves on, and that goes once it has left.
cat >outlast <<'END'
#!/bin/bash
until (($("$REPRISE" info --json ring | jq .extracted_from.event) > $1)); do sleep 0.05; done
END
cat >look <<'END'
#!/bin/bash
ls ring/ring/events-* >held
bash outlast "$("$REPRISE" info --json ring | jq '.extracted_from.event + .events')"
END
expect_debug ring <<'END'
> shell bash look
> break goes_on
> continue
Breakpoint 1.* goes_on
> delete
> continue
> break goes_on
> reverse-continue
Breakpoint 2.* goes_on
END
expect_no_match 'damaged|removed' "$STDOUT"
while read -r file; do
    await test ! -e "$file"
done <held

kill -KILL "$recorder"
expect_status 137 wait "$recorder"
expect_info '(.recording or .complete | not) and .extracted_from.event > 0' ring
expect_status 3 "$REPRISE" verify ring
expect_status 3 "$REPRISE" replay ring
expect_stretch ring.output "$STDOUT"
expect_status 0 "$REPRISE" rm ring
