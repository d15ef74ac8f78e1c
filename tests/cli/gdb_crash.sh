#!/bin/bash
# needs: gdb make python3
# One of four runs of a test crashes under a runner that hides its output.
source "$TESTS/gdb_lib.sh"

cp "$PROGRAMS/fails_third" .
# shellcheck disable=SC2016
echo 'for n in 1 2 3 4; do ./fails_third $n >/dev/null 2>&1; done' >run.sh
printf 'all: 1 2 3 4\n1 2 3 4:\n\t-@./fails_third $@ 2>$@.log\n' >Makefile
cat >run.py <<'END'
import subprocess
for n in "1234":
    subprocess.run(["./fails_third", n], capture_output=True)
END
runners=("sh run.sh" "make -j2" "/usr/bin/python3 -I run.py")
for i in 0 1 2; do
    # shellcheck disable=SC2086
    expect_status 0 "$REPRISE" record -o "trace $i" ${runners[i]}
    expect_match "^reprise: .*reprise debug --crash 'trace $i'$" "$STDERR"
done
rm fails_third

for i in 0 1 2; do
    expect_debug --crash "trace $i" <<'END'
^reprise: process [0-9]+ was killed by SIGSEGV at event [0-9]+
> bt
#0 .*look_up \(table=.*0x2\)
#1 .*main
> print $_siginfo._sifields._sigfault.si_addr
0x2$
> tbreak main
> reverse-continue
> print argv[1]
"3"
> continue
received signal SIGSEGV
> continue
which was killed by SIGSEGV
END
    pid=$(grep -oP -m1 'reprise: process \K[0-9]+' "$STDOUT")
    expect_status 0 "$REPRISE" output -p "$pid" "trace $i"
    expect_match 'the table is missing' "$STDOUT"
done

expect_debug -e -p "$pid" <<'END'
> bt
#0 .*look_up
END
expect_debug -f "$pid" <<'END'
> info inferiors
python3
> set breakpoint pending on
> break main
> continue
is executing new program: target:.*fails_third
> print argv[1]
"3"
END

events=$("$REPRISE" info --json 2>/dev/null | jq .events)
first=$("$REPRISE" ps --json 2>/dev/null | jq '.[0].pid')
expect_error "4 processes are named 'fails_third'" "$REPRISE" debug -p fails_third
expect_error "no process '99999999'" "$REPRISE" debug -p 99999999
expect_error "event 0 is not in the trace, which has events 1 to $events" "$REPRISE" debug -g 0
expect_error "has events 1 to $events" "$REPRISE" replay -g $((events + 1))
expect_error "process $pid does not exist at event 1; it has events [0-9]+ to [0-9]+" \
    "$REPRISE" debug -p "$pid" -g 1
expect_error "process $first did not die of a signal" "$REPRISE" debug --crash -p "$first"
expect_status 0 "$REPRISE" record true
expect_no_match 'debug --crash' "$STDERR"
expect_error 'no process of the trace died of a signal' "$REPRISE" debug --crash
