#!/bin/bash
# A long replay shows its progress on a terminal, below the program's output.
# needs: tmux
# shellcheck disable=SC2016 # Other shells expand these.
source "$TESTS/terminal_lib.sh"

# Single steps make it last for minutes.
expect_status 0 "$REPRISE" record --counter soft "$PROGRAMS/chatter"
terminal new-session -d -x 100 -y 200 env PS1='> ' HISTFILE=/dev/null bash --norc
trap 'terminal kill-server' EXIT
see '^>'
enter '"$REPRISE" replay --counter step'
see '^reprise: replaying \[[# ]{20}\] [0-9]+%, [0-9]+ s *$'
next=$(awk '/^line/ { seen++ } END { print seen + 1 }' screen)
see "^line $next *$"
expect_no_match 'replaying.*line|line.*replaying' screen
(($(grep -c replaying screen || true) <= 1))
