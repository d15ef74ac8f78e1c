#!/bin/bash
# needs: gdb
# What gdb sees of a replay: registers, threads, libraries and their variables, and called functions.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" registers
{
    cat <<END
> break $(line_of loaded)
> continue
> print \$xmm3.v4_int32
\{1, 2, 3, 4\}
> info float
R7: Zero
=>R6: Valid .* \+1 *$
R5: Empty
> info registers mxcsr eflags
IM DM ZM OM UM PM
\[ .*IF .*\]
> x/i \$pc
<registers\+[0-9]+>:.*fstp
> info auxv
AT_EXECFN .*debuggee"
> info proc mappings
r-xp .*debuggee$
\[stack\]
> x/x 0x79000000
Cannot access memory
END
    ! grep -qw avx /proc/cpuinfo || cat <<'END'
> print $ymm4.v8_int32
\{1, 2, 3, 4, 5, 6, 7, 8\}
END
    ! grep -qw avx512f /proc/cpuinfo || cat <<'END'
> print $zmm5.v16_int32
\{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16\}
> print $zmm21.v16_int32
\{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16\}
> print $k3
= 9$
END
} | expect_debug

for program in debuggee debuggee_static; do
    expect_status 0 "$REPRISE" record "$PROGRAMS/$program" threads
    expect_debug <<END
> break $(line_of "all waiting")
> continue
> info threads
1 +Thread [0-9.]+ "${program:0:15}" +threads
2 +Thread [0-9.]+ "first <&">"
3 +Thread [0-9.]+ "second"
> thread apply all -ascending print own
= 7$
= 1$
= 2$
> thread 2
> print (int) errno
= 101$
> print bump(own)
= 4$
> break bump
> reverse-continue
Thread 3 "${program:0:15}" hit Breakpoint 2, bump \(amount=2\)
> reverse-continue
hit Breakpoint 2, bump \(amount=1\)
> info threads
! 3 +Thread
> writes counter
"first <&">" wrote 1 after event [0-9]+
#0 .* in bump at debuggee.c:$(line_of bump)$
#1 .* in work at
wrote 3 after event
^2 writes to counter
> print counter
= 0$
> continue
hit Breakpoint 2, bump \(amount=2\)
END
done

# The library on disk is another by now.
cp "$PROGRAMS/plugin" libplugin.so
expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" library
cp --remove-destination "$PROGRAMS/debuggee" libplugin.so
expect_debug <<'END'
> set breakpoint pending on
> break plugin_set
> continue
plugin_set \(value=42\) at .*plugin.c
> info sharedlibrary
/libc\.so
Yes +target:.*/libplugin\.so
> print plugin_own
Cannot find thread-local storage
> next
> print plugin_own
= 42$
> continue
No more reverse-execution history
> info sharedlibrary
! libplugin
> reverse-continue
plugin_set \(value=42\)
END

expect_status 0 "$REPRISE" record "$PROGRAMS/debuggee" count
expect_debug <<'END'
> break bump if amount == 3
> continue
> print bump(3) + bump(10)
= 22$
> print counter
= 3$
> set $sum = bump(1)
> print counter
= 3$
> set var $sum = bump($sum)
> print $sum * 10 + counter
= 73$
> print greet("world", 2.5)
"hello world 2.5"
> call (long) write(1, "from the copy\n", 14)
^from the copy
> print crash()
received signal SIGSEGV
> bt
#0 +bump \(amount=3\)
! crash
> set var counter = 9
a recording cannot be changed
> print $_siginfo
> set $rax = 1234
a recording cannot be changed
> jump main
a recording cannot be changed
> print counter
= 3$
> condition 1 greet("", amount)[7] == 48 + 5
> continue
bump \(amount=5\)
> delete
> writes buffer
wrote "kernel
in count at
^1 write to buffer
> writes 1 + 2
is not a place in memory
> writes *(char (*)[100]) buffer
wrote .*kernel
> continue
^total 5050
exited with status 0
! from the copy
END
