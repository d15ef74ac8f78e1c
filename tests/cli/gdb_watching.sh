#!/bin/bash
# needs: gdb
# Watchpoints that are too large or too many for the debug registers.
source "$TESTS/gdb_lib.sh"

# The neighbours get two million writes, so a stop for each would take a minute.
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" ways
expect_debug <<'END'
> tbreak write_in_all_ways
> continue
> writes all.record
wrote \{1, 0
bytes 0 to 0$
bytes 319 to 319$
bytes 0 to 0$
bytes 319 to 319$
bytes 8 to 8$
bytes 312 to 319$
wrote \{6, 5, 0
bytes 0 to 7$
bytes 312 to 319$
#0 .*getrandom
^9 writes
> watch all.record
Hardware watchpoint
> continue
New value = \{1, 0
> delete
> watch own
> continue
New value = \{0 <repeats 39 times>, 8\}
> delete
> rwatch all.record
> continue
Value = \{7, 5,
sum = all.record\[20\]
> delete
> watch all.record
> reverse-continue
getrandom
> reverse-continue
New value = \{6, 5,
> x/i $pc
push +\$0x7
> continue
New value = \{7, 5,
END

# One instruction changes several of many, and nothing of the first.
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" fill
{
    printf '> %s\n' 'tbreak fill_at_once' continue 'watch all.record['{0,1,5}']' 'watch all.above['{0..7}']'
    cat <<'END'
> continue
watchpoint 3: all.record\[1\]
New value = 9
> continue
watchpoint 3: all.record\[1\]
New value = 0
> continue
watchpoint 2: all.record\[0\]
> continue
watchpoint 3: all.record\[1\]
> continue
watchpoint 4: all.record\[5\]
repeat_bytes .*value=1
> continue
No more reverse-execution history
END
} | expect_debug

# Each of many is found among busy neighbours, in whatever order they were set.
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" between
{
    printf '> %s\n' 'tbreak write_between' continue 'watch pairs['{99..0}'].quiet'
    printf '> continue\nwatchpoint [0-9]+: pairs\\[%d\\]\n' 0 33 66 99
    printf '> continue\nNo more reverse-execution history\n'
} | expect_debug

expect_status 0 "$REPRISE" record "$PROGRAMS/watched" share
expect_debug <<'END'
> tbreak share
> continue
> watch *shared@40
> continue
New value = \{0 <repeats 39 times>, 10\}
> reverse-continue
New value = \{0 <repeats 40 times>\}
END

# The engines that translate nothing go by steps.
for counter in none step; do
    expect_status 0 "$REPRISE" record --counter none "$PROGRAMS/debuggee_static" count
    expect_debug --counter "$counter" <<'END'
> tbreak bump
> continue
> watch *(char (*)[64]) ((char *) &counter - 60)
> continue
New value
> print counter
= 1$
END
done

if grep -qw avx2 /proc/cpuinfo; then
    expect_status 0 "$REPRISE" record "$PROGRAMS/watched" gather
    expect_debug <<'END'
> tbreak gather
> continue
> awatch all.record
> continue
Value =
> print last
= 40$
END
fi

# A breakpoint just after such an instruction is hit once.
cat >pair.c <<'END'
struct { long a, b; } pair;
long source[2] = {5, 6};
int main(void) {
    __asm__ volatile("movups source(%rip), %xmm0\n movups %xmm0, pair(%rip)");
    return pair.a == pair.b;
}
END
cc -g pair.c -o pair
expect_status 0 "$REPRISE" record ./pair
expect_debug <<'END'
> tbreak main
> continue
> watch pair.a
> watch pair.b
> break 5
> continue
New value = 5
> continue
New value = 6
> info breakpoints 4
already hit 1 time
END
