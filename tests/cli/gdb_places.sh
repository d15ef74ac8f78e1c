#!/bin/bash
# needs: gdb
# What `when` prints leads back to the same state in a copy of the trace. So do times and labels.
source "$TESTS/gdb_lib.sh"

# Usage: states FILE
states() {
    grep -E '^(Place: |Current tid|r[a-z0-9]+ +0x|eflags)' "$1"
}

# Usage: check_stops SCENE COMMAND...
# Notes the state after each command, and comes to each again, the last first.
check_stops() {
    local command place look=$'> when\n^Place: [0-9a-z+@]+$\n> when-tid\n> info registers'
    rm -rf trace copy
    expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/debuggee" "$1"
    for command in "${@:2}"; do
        echo "> $command"
        [[ $command =~ ^(break|watch|catch|delete|set) ]] || echo "$look"
    done | expect_debug trace
    states "$STDOUT" >first
    mapfile -t places < <(grep -oP '^Place: \K.*' first)
    cp -r trace copy
    {
        for place in "${places[@]}"; do printf '> run %s\n%s\n' "$place" "$look"; done
    } | expect_debug -g "${places[-1]}" copy
    states "$STDOUT" >second
    expect_same first second
}

check_stops count 'break bump if amount == 9' continue stepi reverse-stepi reverse-stepi delete \
    'watch counter' continue reverse-continue delete 'catch syscall read' continue continue
check_stops threads "break $(line_of 'all waiting')" continue 'thread 2' delete continue
check_stops children 'set follow-fork-mode child' 'break bump' continue
check_stops signals continue stepi reverse-stepi
expect_debug -g "${places[0]}" copy <<END
> print \$_siginfo.si_signo
= 10$
> stepi
handle
> run 1+99999999+0@1
no thread 1 at event 1
> run 1+0+9999@${places[0]#*@}
is not in this trace
> backtrace 1
^#0 +handle
END
expect_error 'is not in this trace: event 2 comes before it' "$REPRISE" debug -g "1+0+9999@${places[0]#*@}" copy
expect_error 'a time needs its unit' "$REPRISE" debug -g 1.5 copy
expect_error '3600s is not in the recording, which lasts [0-9.]+s' "$REPRISE" debug -g 1h copy

# A time leads to the last event by then.
"$REPRISE" dump --json copy | jq -r '.[] | select(.wall_ns > 0) | "\(.event) \(.wall_ns)"' >timed
read -r event ns < <(awk '$2 > ns + 1000 && NR > 9 { print event, ns; exit } { event = $1; ns = $2 }' timed)
read -r _ end < <(tail -n 1 timed)
expect_debug -g "$((ns / 1000))us" copy <<END
> when
^Completed event: $event$
> run 0s
> when
^Completed event: 1$
> run -$((end - ns))ns
> when
^Completed event: $event$
END

# Labels last, and one session keeps those that another has made meanwhile.
# shellcheck disable=SC2016 # It must stay text.
label='a "b" $(c) %s; é'
rm -rf trace
expect_status 0 "$REPRISE" record -o trace "$PROGRAMS/debuggee" count
expect_debug trace <<END
> break bump if amount == 10
> continue
> checkpoint
> checkpoint early
> shell '$REPRISE' debug -e trace -- -nx -batch -ex 'checkpoint from another'
^Checkpoint 1 at from another
> stepi
> checkpoint $label
^Checkpoint 3 at
END
echo '00000000 5+0+0@1 forged' >>trace/checkpoints
expect_debug trace <<END
> checkpoint
^Checkpoint 1 at
> info checkpoints
checkpoints is damaged
^2.[0-9]+.early$
^3.[0-9]+.from another$
^4.[0-9]+.a "b" .\(c\) %s; é$
! forged|bump
> restart $label
> print counter
= 45$
> restart 3
> print counter
= 5050$
> delete checkpoint early
^Deleted checkpoint 2
> restart early
there is no checkpoint 'early'
END
expect_no_match 'early|forged' trace/checkpoints

chmod -R a+rX,a-w trace
cp "$REPRISE" .
((EUID != 0)) || chown -R 65534:65534 "$SCRATCH"
user=()
((EUID != 0)) || user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
expect_gdb "${user[@]}" ./reprise debug trace -- <<'END'
> checkpoint one
last only for this session
> checkpoint two
! warning
> restart from another
> print counter
= 5050$
END
chmod -R u+w trace
expect_status 0 "$REPRISE" verify trace
expect_status 0 "$REPRISE" rm ./trace
[[ ! -e trace ]] || fail "the checkpoints kept the folder"
