#!/bin/bash
# gdb's `block` and `calls`, and the places and limits of `writes`.
source "$TESTS/gdb_lib.sh"

gcc -g "$TESTS/fixtures/heap_history.c" -o history
expect_status 0 "$REPRISE" record ./history

expect_debug -p history <<'END'
> break pause_here
> continue
> block stale + 5
is 5 bytes into a block of 100 bytes at 0x[0-9a-f]+, which has been freed
allocated it with malloc
^  place [0-9]+\+
in main at
freed it with free
in release at
^To go to the free: 'run [0-9]+\+.*reprise debug -g
> continue
> block stale
block of 97 bytes .*, which is in use
never freed
^It has been in 1 earlier block. The last had 100 bytes
in release at
> block grown + 4999
is 4999 bytes into a block of 5000 bytes
allocated it with realloc
> block aligned
block of 1000 bytes
with posix_memalign
> block &counter
is in no block
> calls -from here set
set\(place=0x[0-9a-f]+, value=0\)$
value=3\)$
^reprise: 9 calls
> calls missing
has a function 'missing'; try a pattern such as '\*missing\*'
> calls -form 5 set
usage: calls
> writes -from here -last 20 -frames 1 counter
wrote 3 after
! #1
^7 writes
> writes -last 2 counter
wrote 8 after
wrote 9 after
! __libc_start
^2 writes
> writes huge
wrote \[20000\] = 7 after
> writes -last 0 counter
^Usage: writes
> writes -from 99999 counter
event 99999 is not in the trace
> writes -to here counter
^3 writes
> writes -last 1 -to here counter
^1 write
> print counter
= 2$
END

# The same instruction made these with no branch between, and the last two with the same registers.
mapfile -t places < <(grep '^  place ' "$STDOUT" | tail -4 | cut -d' ' -f4)
expect_equal "${places[2]}" "${places[3]}"
first=$(grep -n 'set(&counter, 1)' "$TESTS/fixtures/heap_history.c" | cut -d: -f1)
expect_debug -g "${places[0]}" <<END
> backtrace
in main .*:$first$
> run ${places[1]}
> backtrace
in main .*:$((first + 2))$
> run ${places[2]}
> backtrace
in main .*:$((first + 3))$
> writes -from ${places[0]} -to ${places[1]} counter
wrote 2 after
^1 write
END

# A fork frees its parent's block twice.
expect_debug --crash <<'END'
> block fresh
block of 97 bytes .*, which has been freed
allocated it with malloc
freed it with free
freed it again with free
END
address=$(grep -oP -m1 '^0x[0-9a-f]*(?= is )' "$STDOUT")
late=$(grep '^  place ' "$STDOUT" | sed -n 2p | cut -d' ' -f4)
expect_status 0 "$REPRISE" calls --block --json -p "${late#*@}" --from "$late" "$address"
expect_json 'map([.kind, .size]) == [["freed", null], ["freed", null]]' "$STDOUT"
expect_error 'the trace has 2 processes' "$REPRISE" calls --block 0x1000
expect_error "takes an address such as" "$REPRISE" calls --block fresh

cat >edges.c <<'END'
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
sigjmp_buf back;
int jumps, ends[2], *shared;
char *early, text[16];
volatile int sink;
static inline __attribute__((always_inline)) void inlined(int i) { sink = i; }
void handler(int signal) { if (jumps++ < 2) siglongjmp(back, 1); }
int main(int argc, char **argv) {
    early = malloc(333);
    for (int i = 0; i < 4; i++) inlined(i);
    signal(SIGUSR1, handler);
    sigsetjmp(back, 1);
    raise(SIGUSR1);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    write(ends[0], "hello world", 11);
    recvmsg(ends[1], &(struct msghdr){.msg_iov = &(struct iovec){text, 16}, .msg_iovlen = 1}, 0);
    shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (fork() == 0) {
        *shared = 77;
        abort();
    }
    wait(0);
}
END
gcc -g -w edges.c -o edges
REPRISE_SNAPSHOTS=100:1 expect_status 0 "$PROGRAMS/reprise-failpoints" record ./edges
child=$("$REPRISE" ps --json | jq '.[1].pid')
expect_status 0 "$REPRISE" calls --json --from -1h handler
expect_json 'map(.end) == ["none", "none", "returned"]' "$STDOUT"
expect_no_match SIGABRT "$STDERR"
expect_debug <<END
> break inlined
> continue
> continue
> calls -to here inlined
2 calls
> delete
> handle SIGUSR1 nostop
> break wait
> continue
> origin text[6]
read from descriptor [0-9]+.*, as byte 6 of
> writes *shared
Thread $child .* wrote 77
in another process
END
expect_debug --crash <<'END'
> block early
block of 333 bytes
END
