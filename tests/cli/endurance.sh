#!/bin/bash
# needs: python3
# timeout: 600
# Longer runs cost the supervisor no more memory, and no more descriptors.
source "$TESTS/lib.sh"

ulimit -n 200
# The shorter runs can end before their memory is sampled, so the allowance covers all of it.
expect_status 0 "$TESTS/../scripts/endurance" --growth 24 seconds=1 processes=400 megabytes=200
expect_equal 5 "$(wc -l <"$STDOUT")"
