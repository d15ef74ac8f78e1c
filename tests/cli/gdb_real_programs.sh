#!/bin/bash
# needs: gdb python3 redis-server
# In real programs: break, go back to the previous hit, and print a backtrace.
source "$TESTS/gdb_lib.sh"

expect_status 0 "$REPRISE" record /usr/bin/python3 -I -c 'for n in (11, 22, 33): print(hex(n))'
expect_debug <<'END'
> break PyNumber_ToBase
> continue
> continue
> print (long) PyLong_AsLong($rdi)
= 22$
> reverse-continue
Breakpoint 1, .* PyNumber_ToBase
> print (long) PyLong_AsLong($rdi)
= 11$
> bt
PyEval_EvalCode
Py_BytesMain
END

timeout 100 "$REPRISE" record redis-server --port 0 --unixsocket socket --save '' >redis.log 2>&1 &
recorder=$!
await test -S socket
for _ in 1 2 3; do
    redis-cli -s socket incr visits >/dev/null
done
redis-cli -s socket shutdown nosave
wait $recorder
expect_debug -q <<'END'
> break incrCommand
> continue
> when
> continue
> when
> reverse-continue
Breakpoint 1, .* incrCommand
> when
> bt
processCommand
aeMain
main
> info threads
"bio_close_file"
END
mapfile -t events < <(grep -oP 'Completed event: \K[0-9]+' "$STDOUT")
((events[0] < events[1]))
expect_equal "${events[0]}" "${events[2]}"
