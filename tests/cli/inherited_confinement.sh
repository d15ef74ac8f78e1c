#!/bin/bash
# A filter or no_new_privs that reprise was started under is the program's too.
source "$TESTS/lib.sh"

show=(grep -E '^(Seccomp|NoNewPrivs|TracerPid|Cpus_allowed)' /proc/self/status)
for launcher in env "setpriv --no-new-privs" "$PROGRAMS/forbid perf_event_open"; do
    read -ra words <<<"$launcher"
    "${words[@]}" "${show[@]}" >native
    expect_status 0 "${words[@]}" "$REPRISE" record --counter soft "${show[@]}"
    expect_same native "$STDOUT"
done
