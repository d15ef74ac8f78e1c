#!/bin/bash
# The walk from a crash to its cause in lldb, and its libraries, expressions, execs and our commands.
source "$TESTS/clients_lib.sh"

require_version 21 lldb --version

# Usage: expect_lldb [ARG...] <TRANSCRIPT
# As expect_debug.
expect_lldb() {
    local lines
    mapfile -t lines
    printf '%s\n' "${lines[@]}" | sed -n 's/^> //p' >commands
    expect_status 0 timeout 100 "$REPRISE" debug -d lldb "$@" -- --no-lldbinit --batch \
        -o 'command source -e false -c false commands'
    sed '1,/^Executing commands in/d; s/^(lldb) .*/@@/' "$STDOUT" >output
    check_transcript output "${lines[@]}"
}

record_corruption
rm corruption
expect_lldb --crash <<'END'
> bt
stop reason = signal SIGSEGV
audit.* at corruption.c:25
> image list
libc.so.6
> memory region $sp
rw- \[stack\]
> expression (int)strlen("four")
= 4$
> when
^Place: [0-9]+\+end@
> checkpoint the crash
^Checkpoint 1 at the crash
> watchpoint set expression -- &of->balance
> process continue -R
stop reason = watchpoint 1
set_name.* at corruption.c:16
> frame variable i
= 11$
> writes account.balance
wrote 0x[0-9a-f]*6563616c after event
in set_name
^5 writes
> origin name[i]
^It is a constant in .*corruption, at offset
> origin $rdi
renamer at corruption.c:20
^To go to the last: 'goto [0-9]
> writes -last 1 account.balance
^  place [0-9]+\+
^1 write
> calls set_name
@[0-9]+  set_name\(
> block &account
is in no block
> watchpoint delete 1
> breakpoint set -n audit
> process continue -R
stop reason = breakpoint
> expression audit(of)
= 100$
> restart the crash
at corruption.c:25
> expression of->balance
6563616c$
> breakpoint delete 1
> watchpoint set variable -w read account
> process continue -R
stop reason = watchpoint 2
audit.* at corruption.c:25
END

# One instruction that changes many words of a large watchpoint is one hit.
cat >filler.c <<'END'
long wide[32];
int main(void) {
    long *at = wide, count = 32;
    __asm__ volatile("rep stosq" : "+D"(at), "+c"(count) : "a"(1L) : "memory");
    return 0;
}
END
gcc -g filler.c -o filler
expect_status 0 "$REPRISE" record ./filler
expect_lldb <<'END'
> breakpoint set -n main
> continue
> watchpoint set variable -w write wide
> continue
stop reason = watchpoint 1
> continue
stop reason = history boundary
END

cat >launcher.c <<'END'
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>
__thread int mine = 7;
long spin(long count) {
    for (volatile long i = 0; i < count; i++)
        continue;
    return count;
}
int main(void) {
    spin(0);
    raise(SIGCHLD);
    ((double (*)(double))dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt"))(8);
    execl("./corruption", "corruption", NULL);
}
END
gcc -g launcher.c -o launcher
gcc -g -pthread corruption.c -o corruption
expect_status 139 "$REPRISE" record ./launcher
# lldb interrupts a call that lasts over a quarter of a second, and resumes it.
expect_lldb <<'END'
> breakpoint set -n spin -n cbrt -n audit
> continue
launcher`spin
> expression mine
= 7$
> expression spin(1000000000)
= 1000000000$
> continue
libm.so.6`.*cbrt
> process continue -R
launcher`spin
> process continue -F
libm.so.6`.*cbrt
> continue
> continue
corruption`audit
> goto 5
> continue
launcher`spin
END
