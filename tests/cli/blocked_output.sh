#!/bin/bash
# needs: python3
# A write that sleeps on the recording's output holds up nobody else, and the trace has all output
# in the order in which it came out.
source "$TESTS/lib.sh"

# The reader starts only once another process has got through.
"$REPRISE" record -o one sh -c 'head -c 300000 /dev/urandom & sleep 0.2; : >through; wait' |
    { until [[ -e through ]]; do sleep 0.05; done; cat; } >"$STDOUT"
expect_replay one

# Large and small writers compete for one pipe, as standard output and as standard error.
cat >writers.sh <<'END'
dd if=/dev/urandom bs=200k count=8 status=none &
dd if=/dev/zero bs=150k count=8 status=none >&2 &
for i in $(seq 300); do echo "line $i"; done
wait
END
slowly() { while [[ $(head -c 100000 | tee -a "$1" | wc -c) != 0 ]]; do sleep 0.01; done; }
"$REPRISE" record -o several sh writers.sh 2>&1 | slowly recorded
"$REPRISE" replay several >replayed 2>&1
size=$((8 * 350 * 1024 + $(seq -f 'line %g' 300 | wc -c)))
cmp -n "$size" recorded replayed

# A signal reaches a writer that waits behind another, and a killed writer's bytes are kept.
cat >killed.sh <<'END'
python3 -c 'import os; open("began", "w"); os.write(1, os.urandom(1000000))' &
until [ -e began ]; do sleep 0.05; done
sleep 0.3
timeout 0.2 echo late
kill -9 $!
wait
: >over
END
"$REPRISE" record -o killed sh killed.sh | { until [[ -e over ]]; do sleep 0.05; done; cat; } >"$STDOUT"
[[ -s $STDOUT ]] || fail "nothing came out"
expect_replay killed
