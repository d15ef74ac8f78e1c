#!/bin/bash
# needs: gdb
# A debugger sees what the program has read and written in outside memory, going either way.
source "$TESTS/gdb_lib.sh"

user=$PROGRAMS/outside_user
expect_status 0 "$user" serve "$REPRISE" record "$user" file
expect_debug <<'END'
> handle SIGSEGV nostop noprint
> break use_others
> continue
> print shared->quiet
"output [0-9]+\\n
> watch -l shared->turn
> continue
New value = 1
> delete
> break exit
> continue
> print shared->sum
= 900
> break greet
> reverse-continue
greet
> print shared->sum
= 0
> reverse-stepi
> stepi
greet
END

# The same holds where the accesses had no stop.
expect_status 0 "$user" serve "$REPRISE" record "$user" file 200
expect_debug <<'END'
> break exit
> continue
> print last_stored != 0 && ((unsigned long *)shared->quiet)[511] == last_stored
= 1
> watch last_stored
> reverse-continue
Old value
> reverse-continue
Old value
> continue
New value
> print ((unsigned long *)shared->quiet)[511] == last_stored
= 1
> delete
> watch -l ((unsigned long *)shared->quiet)[511]
> continue
mix
END
