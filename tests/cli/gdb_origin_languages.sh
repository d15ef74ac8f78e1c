#!/bin/bash
# `origin` shows the user's own lines in C++ and Rust, and none of the standard library's.
# needs: g++
# slow: yes
source "$TESTS/gdb_lib.sh"

echo 'The quick brown fox' >input

# Usage: record_program TRACE
record_program() {
    "$REPRISE" record -o "$1" ./program <input >/dev/null 2>&1
}

for level in 0 2; do
    g++ -g "-O$level" -pthread "$TESTS/fixtures/origins.cc" -o program
    record_program "cc$level"
    expect_debug "cc$level" <<'END'
> break look
> continue
> origin order.price
^order.price = 127$
main at origins.cc:[0-9]+:.*// look$
// map$
in reverse:.*// reverse$
take at origins.cc:[0-9]+, in push_back, thread [0-9]+:.*// grow$
// push$
// price$
^It was computed by
! \.h:|\.tcc:
> origin shop::letter
// append$
// read$
^It was read from descriptor 0 \(the recording's stdin\), as byte 5 of
> catch syscall write
> continue
> origin ((char *) $rsi)[2]
main at origins.cc:.*// print$
END
done

command -v rustc >/dev/null || skip "there is no rustc"
rustc -g "$TESTS/fixtures/origins.rs" -o program
record_program rust
expect_debug rust <<'END'
> break origins::look
> continue
> origin order.price
^order.price = 42$
main at origins.rs:.*// receive$
in send, thread [0-9]+:.*// send$
// price$
^It was computed by 'i?mul .* = [67] and .* = [67]\.$
! mod\.rs|origins\.rs:0
> origin order.letter
// send$
// own$
// read$
^It was read from descriptor 0 .*, as byte 5 of
> catch syscall write
> continue
> origin *(($rsi + 3) as *mut u8)
main at origins.rs:.*// print$
END
