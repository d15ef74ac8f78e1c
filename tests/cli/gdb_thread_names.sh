#!/bin/bash
# needs: gdb
# A thread has the name that it had at that moment, however often it was renamed afterwards.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record "$PROGRAMS/renamer"
expect_gdb "$REPRISE" debug -- <<'END'
> info threads
"renamer"
> break work if job == 3 || job == 200 || job == 299
> continue
> continue
> info threads
"job-200"
> continue
> info threads
"job-299"
> reverse-continue
> reverse-continue
> info threads
"job-3"
END
