#!/bin/bash
# needs: gdb gcc
# A breakpoint can lie on an int3: the program's own, or one that a recorded debugger put there.
source "$TESTS/gdb_lib.sh"

cat >traps.c <<'END'
#include "tracing.h"

void planted(void);
__asm__("planted: mov $1, %eax; after_move: ret");

static void run(void) {
    __asm__("own: int3; after_own: nop");
    planted();
    planted();
    exit(0);
}

int main(void) {
    pid_t child = start_tracee(run, 0);
    long word = ptrace(PTRACE_PEEKTEXT, child, planted, 0);
    REQUEST(PTRACE_POKETEXT, child, planted, (word & ~0xff) | 0xcc);
    GO(PTRACE_CONT, child, 0, SIGTRAP);
    GO(PTRACE_CONT, child, 0, SIGTRAP);
    REQUEST(PTRACE_POKETEXT, child, planted, word);
    SET_REGISTER(child, regs.rip, planted);
    FINISH(child, 0, 0);
    printf("%d\n", child);
}
END
gcc -g -static -D_GNU_SOURCE -I"$TESTS/programs" traps.c -o traps
expect_status 0 "$REPRISE" record ./traps
expect_debug -p "$(<"$STDOUT")" <<'END'
> break *own
> continue
Breakpoint 1,
> set $pc = $pc + 1
cannot be changed
> stepi
> print $pc == &after_own
= 1
> break *planted
> continue
Breakpoint 2,
> continue
Breakpoint 2,
> stepi
> print $pc == &after_move
= 1
> continue
Breakpoint 2,
> delete 2
> reverse-continue
Breakpoint 1,
> reverse-stepi
> print (char *)&own - (char *)$pc < 16
= 1
END
