#!/bin/bash
# needs: python3
# A reader sees the end of the program's output when the program closes it.
source "$TESTS/lib.sh"

await='until [ -e seen ]; do sleep 0.05; done; rm seen'
crash='sh -c "kill -SEGV \$\$"; exit 0'
ulimit -c 0
"$REPRISE" record -o output sh -c "echo hello; exec >&-; $await; $crash" 2>"$STDERR" |
    { cat; : >seen; } >"$STDOUT"
expect_match '^reprise: .*SIGSEGV' "$STDERR"
expect_replay output

# Our messages then need another place.
"$REPRISE" record -o both sh -c "exec >&- 2>&-; $await; $crash" 2>&1 | { cat; : >seen; } >"$STDERR"
expect_same /dev/null "$STDERR"
expect_match '^reprise: .*SIGSEGV' both/messages
expect_status 0 "$REPRISE" verify both
expect_info '.messages == "both/messages"' both
expect_status 0 "$REPRISE" info both
expect_match '^messages +both/messages$' "$STDOUT"
expect_status 0 "$REPRISE" pack both
expect_status 0 "$REPRISE" rm both
[[ ! -e both ]] || fail 'the trace is still there'

# Without a level, the C library may use AVX-512, which gets a message.
"$REPRISE" record --cpu x86-64-v2 -o quiet sh -c "exec >&- 2>&-; $await" 2>&1 | { cat; : >seen; }
expect_info '.messages == null' quiet

# While a child has it open, they do not.
"$REPRISE" record -o child sh -c "sleep 0.8 & exec 2>&-; wait; $crash" 2>&1 >/dev/null | cat >"$STDERR"
expect_match '^reprise: .*SIGSEGV' "$STDERR"

# A terminal hangs up, and still gets them.
cat >terminal.py <<'END'
import os, subprocess, sys
def read_all():
    try:
        while True: os.write(1, os.read(master, 4096))
    except OSError: pass
master, slave = os.openpty()
recorder = subprocess.Popen(sys.argv[1:], stdin=slave, stdout=slave, stderr=slave)
os.close(slave)
read_all()
open("seen", "w").close()
assert recorder.wait() == 0
read_all()
END
expect_status 0 python3 terminal.py "$REPRISE" record -o terminal sh -c "exec <&- >&- 2>&-; $await; $crash"
expect_match '^reprise: .*SIGSEGV' "$STDOUT"

# A file that is made after the output has been deleted could get its inode.
# shellcheck disable=SC2016,SC2094
"$REPRISE" record -o reused sh -c "exec >&-; $await; rm out"'; for i in $(seq 50); do echo secret >$i; done' >out &
until [[ -e out && $(readlink /proc/$!/fd/1) == /dev/null ]]; do sleep 0.05; done
: >seen
wait $!
expect_status 0 "$REPRISE" replay reused
expect_same /dev/null "$STDOUT"
