#!/bin/bash
# gdb goes both ways across the call that takes reprise's addresses, and sees only the program there.
# needs: gdb
source "$TESTS/gdb_lib.sh"

for counter in soft none; do
    expect_status 0 "$REPRISE" record --counter $counter "$PROGRAMS/mover"
    expect_debug <<'END'
> break reach
> continue
reach \(next=1\)
> x/g 0x7d010000
Cannot access memory
> continue
reach \(next=2\)
> continue
reach \(next=3\)
> print *(long *)0x7d010000
= 6$
> watch *(long *)0x7d010000
> reverse-continue
Old value = 6
New value = 3
> reverse-continue
New value = 1
> reverse-continue
New value = 0
> reverse-continue
reach \(next=2\)
> reverse-continue
New value = <unreadable>
> reverse-continue
reach \(next=1\)
> x/g 0x7d010000
Cannot access memory
> delete
> tbreak reach if next == 3
> continue
reach \(next=3\)
> print *(long *)0x7d010000
= 6$
> print (int)getpid() > 0
= 1$
END
done
