#!/bin/bash
# Chaos finds every bug of the benchmark, and each failing trace replays. A sample of the full run.
# needs: python3
# timeout: 600
# slow: yes
source "$TESTS/lib.sh"

"$TESTS/../scripts/bench-races" --build "${REPRISE%/*}" --native 0 --plain 0 --hunts 1 --runs 1000 \
    --twin 3
