#!/bin/bash
# needs: gdb
# A called function gets what a logger asks of the system, as of that point in the recording.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/watched" clocks
expect_debug <<'END'
> tbreak done
> continue
> print ms_since_start(0) >= 100 && ms_since_start(0) < 60000
= 1$
> print ms_since_start(1) >= 100 && ms_since_start(1) < 60000
= 1$
> print dates_agree()
= true
> print sleeps_for_a_day()
= true
> print ms_since_start(1) < 60000
= 1$
> print knows_itself()
= true
> print knows_its_cpu_time()
= true
> print draws()
= true
> print masks()
= true
> continue
exited with status 0
END
