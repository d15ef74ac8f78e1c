#!/bin/bash
# Threads are attached to and let go wherever they are, and notice nothing. ROUNDS says how often.
# timeout: 600
source "$TESTS/attach_lib.sh"
require_attaching

"$PROGRAMS/restless" >said 2>&1 &
program=$!
trap 'kill -KILL $program 2>/dev/null || true; cat said' EXIT
await_beats beats
before=$(settings_of $program)

for ((round = 1; round <= ${ROUNDS:-2}; round++)); do
    attach $program t$round
    await_beats beats
    let_go $program t$round
    expect_equal "$before" "$(settings_of $program)"
    ((round % 2)) || await_beats beats
    expect_whole t$round
    expect_info '.threads > 14 and .processes > 1' t$round
done

kill -USR2 $program
wait $program
expect_match 'all is well' said
