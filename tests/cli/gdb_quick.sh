#!/bin/bash
# needs: gdb
# Ordinary commands that would take hours by single steps, or a search for each hit.
source "$TESTS/gdb_lib.sh"

loop=$(grep -n '// the loop$' "$TESTS/fixtures/watched.c" | cut -d: -f1)

# The other thread runs the same lines meanwhile.
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" spin
expect_debug <<END
> tbreak $loop if (long) passes == 4000000
> continue
> next
// the watched loop
> next
// the calling loop
> step
^done
> finish
> next
// after the loops
> print (long) passes
= 4000000$
> run
> tbreak $((loop + 1))
> continue
> watch level
> next
New value = 1
END

# A stop inside one of the calls, for a signal or a condition that is false, does not end `next`.
loop=$(grep -n '// the loop of calls$' "$TESTS/fixtures/watched.c" | cut -d: -f1)
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" calls
expect_debug <<END
> tbreak $loop
> continue
> break done if \$_thread == 5
> next
// after the calls
> print total
= 2000000$
> run
> tbreak $loop
> continue
> step
^visit \(i=0, depth=0\)
> run
> tbreak $loop
> continue
> tbreak done
> next
breakpoint .*done
> backtrace
visit \(i=3000, depth=0\)
END
expect_equal 2 "$(grep -c '^far in$' "$STDOUT")"

# Only gdb can test these conditions. The gaps between the hits vary.
expect_status 0 "$REPRISE" record "$PROGRAMS/watched" count
REPRISE_LOG=checkpoint expect_debug <<'END'
> tbreak done
> continue
> set $hits = 0
> watch sum if ++$hits && sum == 50
> reverse-continue
Old value = 51
New value = 50
> print $hits
= 49$
> delete
> break pass if ++$hits && level == 25.0
> reverse-continue
pass \(i=25\)
> print $hits
= 76$
END
returns=$(grep -c 'goes back to' "$STDOUT")
((returns < 5 * 76)) || fail "76 hits took $returns returns to a checkpoint"
