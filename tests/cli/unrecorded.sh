#!/bin/bash
# A process that execs a 32-bit program, or one that cannot be read, runs outside the recording.
# needs: binutils
source "$TESTS/user_lib.sh"

# Reads the clock, and copies a block of its input. Then it execs its arguments, or exits 7.
as --32 -o old.o <<'END'
    .globl _start
_start:
    rdtsc
    mov $3, %eax; xor %ebx, %ebx; mov $block, %ecx; mov $64, %edx; int $0x80
    mov %eax, %edx; mov $4, %eax; inc %ebx; int $0x80
    mov $11, %eax; mov 8(%esp), %ebx; lea 8(%esp), %ecx; xor %edx, %edx; int $0x80
    mov $1, %eax; mov $7, %ebx; int $0x80
    .lcomm block, 64
END
ld -m elf_i386 -o old old.o
status=0
./old </dev/null || status=$?
((status == 7)) || skip 'this kernel does not run 32-bit programs'

cp "$PROGRAMS/relaunch" .
cat >script <<'END'
echo through a pipe | ./old | cat
./old </dev/null; echo "status $?"
./old /bin/sh -c 'kill $$' </dev/null; echo "status $?"
(ulimit -n 50; ulimit -v 900000; ./old /bin/sh -c 'nproc; ulimit -Hn; ulimit -v' </dev/null) | cat
./relaunch spawn ./old </dev/null; echo "status $?"
./relaunch thread ./old </dev/null; echo "status $?"
./old ./relaunch thread /bin/sh -c 'sleep 0.1; exit 5' </dev/null; echo "status $?"
./relaunch thread ./absent; echo "status $?"
exec ./old </dev/null
END
expect_status 7 sh script
cp "$STDOUT" native
for counter in soft none; do
    expect_status 7 "$REPRISE" record --counter $counter -o $counter sh script
    expect_same native "$STDOUT"
    expect_equal 1 "$(grep -c warning "$STDERR")"
    expect_match 'warning: .*/old runs outside the recording, since it is a 32-bit program' "$STDERR"
    expect_replay $counter
    expect_info '.complete and .exit_status == 7' $counter
done
expect_status 0 "$REPRISE" ps soft
expect_match ' SIGTERM .*\(not recorded\) \./old /bin/sh' "$STDOUT"
expect_status 0 "$REPRISE" ps --json soft
expect_json 'map(select(.recorded | not) | .exit_status) == [7, 7, 7, null, 0, 7, 7, 5]' "$STDOUT"
expect_status 0 "$REPRISE" dump soft
expect_match 'now running outside the recording: \./old' "$STDOUT"

expect_status 124 "$REPRISE" record --timeout 0.5 -o slow sh -c './old /bin/sleep 100 </dev/null; :'
expect_match '^reprise: process [0-9]+ .* at event [0-9]+ \(sh\)$' "$STDERR"
expect_no_match 'at event [0-9]+ \(old\)' "$STDERR"
expect_status 0 "$REPRISE" replay slow

# A count must be exact.
expect_error '32-bit' "$REPRISE" stat --counter soft -e ticks sh -c './old </dev/null'

install -m 111 /bin/echo hidden
for counter in soft none; do
    expect_status 0 as_user ./reprise record --counter $counter -o hidden-$counter sh -c './hidden seen | cat'
    expect_equal seen "$(<"$STDOUT")"
    expect_match 'warning: ./hidden runs outside the recording, since it is not readable' "$STDERR"
    expect_replay hidden-$counter
done
