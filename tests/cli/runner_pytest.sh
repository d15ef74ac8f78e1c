#!/bin/bash
# needs: python3-pytest
source "$TESTS/runners_lib.sh"

cat >test_queue.py <<'END'
import os

def test_drain():
    with open(os.environ["RUNS"], "a") as runs:
        runs.write(".")
        assert runs.tell() < 2, "the queue is not empty"
END
PATH=${REPRISE%/*}:/usr/bin:$PATH expect_hunt 1 "$(recipe pytest)"
