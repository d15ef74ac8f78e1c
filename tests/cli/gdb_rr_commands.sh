#!/bin/bash
# needs: gdb
# The commands and flags that rr's users type.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" count
expect_status 0 "$REPRISE" replay -M
read -r pid event < <(sed -E 's/\[reprise ([0-9]+) ([0-9]+)\].*/\1 \2/' "$STDOUT")
events=$("$REPRISE" info --json 2>/dev/null | jq .events)

expect_gdb "$REPRISE" replay -g "$event" -- <<END
> when
^Completed event: $event$
> bt
write
> when-tid
^Current tid: $pid$
> elapsed-time
^Elapsed Time \(s\): [0-9]+\.[0-9]*[1-9]
> info checkpoints
^No checkpoints
> run 5
Program stopped
> monitor when
^Completed event: 5$
> break bump if amount == 10
> continue
> checkpoint
^Checkpoint 1 at bump \(.*debuggee.c:$(line_of bump)\)
> python ticks = gdb.execute("when-ticks", to_string=True).split()[-1]
> condition 1 amount == 20
> continue
> checkpoint the twentieth
^Checkpoint 2 at the twentieth
> info checkpoints
^1.[0-9]+.bump
^2.[0-9]+.the twentieth
> restart 1
bump \(amount=10\)
> print counter
= 45$
> python gdb.execute(f"seek-ticks {ticks} + 5")
Program stopped
> python print(int(gdb.execute("when-ticks", to_string=True).split()[-1]) - int(ticks))
^5$
> print counter
= 105$
> delete checkpoint 1
^Deleted checkpoint 1
> restart 1
there is no checkpoint 1
> delete checkpoint one
takes the number
> run $((events + 1))
event $((events + 1)) is not in the trace, which has events 1 to $events
> run over there
'over there' is not a place; give an event
> seek-ticks 999999999
has ticks [0-9]+ to [0-9]+
> print counter
= 105$
> continue
bump \(amount=20\)
> run
Program stopped
> when
^Completed event: 1$
> run $events
> continue
exited with status 0
END

# gdb/MI, with the flag as front ends pass it.
printf '%s\n' '-break-insert bump' '-exec-continue --reverse' '-data-evaluate-expression counter' \
    when -gdb-exit >commands
expect_status 0 timeout 100 "$REPRISE" replay -e --interpreter=mi -- -nx <commands
expect_match '^\*stopped,reason="breakpoint-hit".*value="100"' "$STDOUT"
expect_match '^\^done,value="4950"' "$STDOUT"
expect_match '^~"Completed event: [0-9]+' "$STDOUT"

# With -k, a second gdb finds the replay where the first left it. The first uses the printed
# command, and the second nothing of ours.
start_server -k
eval "connect=($(grep '^  gdb ' server.log))"
# shellcheck disable=SC2154
expect_gdb "${connect[@]}" <<'END'
> break bump if amount == 7
> continue
> when
^Completed event
END
expect_gdb gdb -ex "target remote 127.0.0.1:$port" <<'END'
> bt
bump \(amount=7\)
> reverse-finish
in count
END
expect_match "0100007F:$(printf %04X "$port") 00000000:0000 0A" /proc/net/tcp
expect_error "cannot listen on 127.0.0.1:$port: Address already in use" "$REPRISE" debug -s "$port"
kill "$server"

# Without -k the server ends with its gdb. --gdbinit sets up one that an editor starts.
"$REPRISE" debug --gdbinit >reprise.gdb 2>/dev/null
start_server -e
expect_gdb gdb -x reprise.gdb -ex "target extended-remote 127.0.0.1:$port" <<END
> when
^Completed event: $((events - 1))$
END
wait "$server"
