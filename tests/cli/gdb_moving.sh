#!/bin/bash
# needs: gdb
# gdb runs and steps a recording both ways, under each engine, with the program gone.
source "$TESTS/gdb_lib.sh"

for counter in soft none; do
    cp "$PROGRAMS/debuggee" .
    expect_status 0 "$REPRISE" record --counter $counter ./debuggee count
    rm debuggee
    expect_debug --counter $counter <<END
> reverse-stepi
No more reverse-execution history
> break bump if amount == 50
> continue
Breakpoint 1, bump \(amount=50\)
> print counter
= 1225$
> finish
Value returned is .* = 1275$
> next
> step
bump \(amount=51\)
> reverse-finish
in count \(\)
> reverse-next
> reverse-next
for \(int i
> reverse-step
bump \(amount=50\)
> print counter
= 1275$
> delete
> break $(line_of total)
> continue
Breakpoint 2, count
> watch -l buffer[0]
Hardware watchpoint
> reverse-continue
Old value = 107 'k'
New value = 0
> x/i \$pc - 2
syscall
> continue
New value = 107 'k'
> delete
> watch counter
> reverse-continue
Old value = 5050
New value = 4950
bump \(amount=100\)
> delete
> break bump if amount == 97
> reverse-continue
bump \(amount=97\)
> delete
> rwatch counter
> continue
Value = 4656
> delete
> continue
^total 5050
this is the end of process [0-9]+, which exited with status 0
No more reverse-execution history
> continue
No more reverse-execution history
> tbreak $(line_of "done")
> reverse-continue
Temporary breakpoint .* main
> reverse-continue
No more reverse-execution history
> stepi
! No more
END
done

# Stepping is too slow for all that.
expect_status 0 "$REPRISE" record "$PROGRAMS/thousand_branches"
expect_debug --counter step -e <<'END'
> when-ticks
^Current tick: 1000$
> seek-ticks 500
> break *$pc
> reverse-continue
Breakpoint 1,
> when-ticks
^Current tick: 499$
> continue
> continue
> when-ticks
^Current tick: 501$
END

# No hit is lost, though threads switch at the very instructions that gdb steps over.
expect_status 0 "$REPRISE" record --chaos "$PROGRAMS/debuggee_static" crowd
expect_debug <<'END'
> break *adds
> break *yields
> ignore 1 1000
> ignore 2 1000
> continue
> info breakpoints
hit 60 times
hit 60 times
> reverse-continue
> info breakpoints
hit 120 times
hit 120 times
END

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" signals
expect_debug <<END
> break $(line_of "quiet signal")
> continue
> next
loud signal
! SIGALRM
> print counter
= 14$
> continue
received signal SIGUSR1
> print \$_siginfo.si_signo
= 10$
> stepi
^handle \(signal=
> break bump
> continue
bump \(amount=10\)
> bt
in handle \(signal=10\)
<signal handler called>
in signals \(\)
> reverse-continue
received signal SIGUSR1
> reverse-continue
bump \(amount=14\)
> delete
> catch syscall tgkill
> continue
call to syscall tgkill
> continue
returned from syscall tgkill
END

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" children
expect_debug <<'END'
> break bump
> catch fork
> catch vfork
> catch exec
> continue
forked process
> continue
vforked process
> continue
bump \(amount=6\)
> continue
exec'd .*debuggee
> continue
bump \(amount=1\)
> delete 2-4
> reverse-continue
began here, with an exec; 'run [0-9]+' goes to just before it
No more reverse-execution history
> run
Program stopped
> set follow-fork-mode child
> continue
bump \(amount=5\)
> continue
exited with status 5
END
