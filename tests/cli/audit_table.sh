#!/bin/bash
# timeout: 400
# slow: yes
# No row of the table writes to memory that the trace misses, whatever is wrong with its buffers.
source "$TESTS/lib.sh"

# Usage: drive private|shared [OPTION...]
drive() {
    local status=0
    REPRISE_AUDIT=marked "$PROGRAMS/reprise-failpoints" record --counter soft -o "$1.trace" "${@:2}" \
        "$PROGRAMS/drive_table" "$1" >rows 2>errors || status=$?
    ((status != 77)) || skip "$(sed -n 's/^skipped: //p' errors)"
    expect_equal 0 "$status"
    expect_no_match '^audit:' errors
    expect_status 0 "$REPRISE" replay "$1.trace"
    expect_same rows "$STDOUT"
}

chmod a+x "$SCRATCH" .
drive private
for row in read recvmmsg getsockname getdents64 wait4 'ioctl TCGETS' 'semctl GETALL'; do
    expect_match "^driven: $row\$" rows
done
echo "These rows were not driven in full:"
grep -v '^driven:' rows | sort
drive shared --no-syscall-buffer
