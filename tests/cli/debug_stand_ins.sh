#!/bin/bash
# needs: python3
# What lldb, Delve and a gdb without XML send, from stand-ins that are started as they would be.
source "$TESTS/clients_lib.sh"

record_corruption -no-pie
nm corruption >symbols
export SYMBOLS=$PWD/symbols
mkdir bin
for name in gdb lldb dlv; do
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nexec python3 "$TESTS/clients/stand_in.py" %s "$@"\n' "$name" >"bin/$name"
    chmod +x "bin/$name"
    expect_status 0 "$REPRISE" debug --crash -d "bin/$name"
    expect_match '^walked back$' "$STDOUT"
done

# Those two fetch no files, and must get the recorded one all the same.
echo rebuilt >corruption
for name in lldb dlv; do
    expect_status 0 "$REPRISE" debug --crash -d "bin/$name"
    expect_error "--interpreter is for gdb" "$REPRISE" debug -d "bin/$name" -i dap
done
expect_equal '' "$(ls "$TMPDIR")"

expect_error 'not found' "$REPRISE" debug -d no-such-lldb
expect_match 'install lldb' "$STDERR"
expect_error 'not found' "$REPRISE" debug -d no-such-dlv
expect_match 'install Delve' "$STDERR"

# One that gives up without connecting.
printf '#!/bin/sh\nexit 1\n' | tee bin/dlv >bin/gdb
expect_error 'as a debug adapter; that takes gdb 15' "$REPRISE" debug -d bin/gdb -i dap
if (($(</proc/sys/kernel/perf_event_paranoid) > 1)); then
    expect_error 'Delve opens no recording while kernel.perf_event_paranoid' "$REPRISE" debug -d bin/dlv
else
    expect_status 1 "$REPRISE" debug -d bin/dlv
fi
