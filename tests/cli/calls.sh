#!/bin/bash
# `reprise calls` on C: values, ways out of a call, places and bounds.
source "$TESTS/gdb_lib.sh"

OWN='^(scalars|floats|widen|strings|[a-z]+_struct|nothing|inlined|depth|tail_[a-z_]+|leaps|stays|loops|yields)\('

cat >expected <<'END'
scalars(tiny=-3, small=65535, big=-5000000000, flag=true, colour=BLUE, letter='x', seventh=7, eighth=1099511627776) = 1094511693435
floats(half=0.5, tenth=0.1, wide=2.25) = 2.85
widen(number=1.5) = 1.5
strings(text="a\"b\né", none=0x0, wild=0x12345000, pointer=0x10) = "\"b\né"
small_struct(from={x=4, y=1.5}) = {x=5, y=3}
mixed_struct(from={weight=0.25, name="name"}) = {weight=0.5, name="ame"}
large_struct(from={numbers=[1, 2, 3], tag="tag", low=5, high=-7, at={x=8, y=9}}) = {numbers=[1, 2, 4], tag="tag", low=5, high=-7, at={x=8, y=9}}
nothing()
nothing()
nothing()
inlined(value=0) inlined
inlined(value=1) inlined
inlined(value=2) inlined
depth(n=3) = 4
depth(n=2) = 3
depth(n=1) = 2
depth(n=0) = 1
tail_start(n=4) = 15
tail_end(n=5) = 15
tail_to_library(text="77") = 77
leaps(n=0) = 0
leaps(n=1) did not return
stays(n=2) = -2
leaps(n=3) = 3
loops(left=STACK)
yields(n=7) = 8
depth(n=0) = 1
END

# Usage: place_of REGEX
place_of() {
    grep -E -m1 "  $1" list | cut -d' ' -f1
}

for level in 0 2; do
    gcc -g -O$level -pthread "$TESTS/fixtures/callees.c" -o callees
    expect_status 0 "$REPRISE" record -o "trace$level" ./callees
    expect_status 0 "$REPRISE" calls '[dfilmnstwy]*[aeghlnrstpdy]' "trace$level"
    cp "$STDOUT" list
    cut -d' ' -f3- list | grep -E "$OWN" | sed 's/0x7[0-9a-f]\{11\}/STACK/' >actual
    expect_same expected actual

    # A breakpoint stops at the very same points.
    second=$(grep '  nothing()' list | sed -n 2p | cut -d' ' -f1)
    expect_debug -g "$second" "trace$level" <<END
> when
> run
> break nothing
> continue
> continue
> when
> delete
> run $(place_of 'inlined\(value=2')
> backtrace 1
^#0  inlined \(value=2\)
> run $(place_of 'depth\(n=1')
> backtrace 1
^#0  depth \(n=(n@entry=)?1\)
END
    expect_equal 1 "$(grep '^Place: ' "$STDOUT" | uniq | wc -l)"

    # Both ends count, in any form, though no branch or event lies between the first two calls.
    stepped=$(grep -m1 '^Place: ' "$STDOUT" | cut -d' ' -f2)
    expect_status 0 "$REPRISE" calls --from "$stepped" --to "$stepped" nothing "trace$level"
    expect_equal "$second  nothing()" "$(cat "$STDOUT")"
done

expect_status 0 "$REPRISE" calls --from "$(place_of 'depth\(n=2')" --to "$(place_of 'depth\(n=1')" --json depth trace2
expect_json 'map([.arguments.n, .result, .end]) == [[2, 3, "returned"], [1, 2, "returned"]]' "$STDOUT"
expect_match '2 calls; to stop in the first: reprise debug -g [0-9]+\+' "$STDERR"

expect_status 0 "$REPRISE" calls --json 's[ctm]*s' trace2
expect_json 'any(.arguments == {tiny: -3, small: 65535, big: -5000000000, flag: true, colour: "BLUE",
    letter: 120, seventh: 7, eighth: 1099511627776})' "$STDOUT"
expect_json 'any(.arguments == {text: "a\"b\né", none: null, wild: "0x12345000", pointer: "0x10"})' "$STDOUT"
expect_status 0 "$REPRISE" calls --json large_struct trace2
expect_json '.[0].result == {numbers: [1, 2, 4], tag: "tag", low: 5, high: -7, at: {x: 8, y: 9}}' "$STDOUT"

# A breakpoint stops before these have put their arguments in place.
for flag in -fsanitize=address -fomit-frame-pointer; do
    gcc -g $flag -pthread "$TESTS/fixtures/callees.c" -o unusual
    ASAN_OPTIONS=detect_leaks=0 expect_status 0 "$REPRISE" record ./unusual
    expect_status 0 "$REPRISE" calls '*[led]_struct'
    expect_equal "$(grep _struct expected)" "$(cut -d' ' -f3- "$STDOUT")"
done

# Its first instruction faults.
expect_status 139 "$REPRISE" record -o crash ./callees crash
expect_status 0 "$REPRISE" calls --json crashes crash
expect_json 'map([.arguments.pointer, .result, .end]) == [["0x0", null, "none"]]' "$STDOUT"

expect_status 0 "$REPRISE" calls --json crashes trace2
expect_json '. == []' "$STDOUT"
expect_match 'crashes was never called' "$STDERR"
expect_error "has a function 'scalar'; did you mean 'scalars'" "$REPRISE" calls scalar trace2
expect_error 'FUNCTION is empty' "$REPRISE" calls '' trace2
expect_error 'comes before --from' "$REPRISE" calls --from 9 --to 3 depth trace2
expect_error 'event 99999 is not in the trace' "$REPRISE" calls --to 99999 depth trace2
expect_error 'is not in this trace' "$REPRISE" calls --to "${second/+0x/+0x1}" depth trace2

# A library with no debug information, opened twice, in a trace that has no ticks.
echo 'long triple(long n) { return 3 * n; }' >triple.c
cat >opener.c <<'END'
#include <dlfcn.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    for (long i = 5; i < 7; i++) {
        void *library = dlopen("./triple.so", RTLD_NOW);
        ((long (*)(long))dlsym(library, "triple"))(i);
        dlclose(library);
    }
}
END
gcc -shared -fPIC -O2 -s triple.c -o triple.so
gcc opener.c -o opener
expect_status 0 "$REPRISE" record --counter none -o opened ./opener
rm triple.so
expect_status 0 "$REPRISE" calls --json triple opened
expect_json 'map([.arguments.arg1, .result]) == [[5, 15], [6, 18]]' "$STDOUT"
expect_debug -g "$(jq -r '.[1].place' "$STDOUT")" opened <<'END'
> print $rdi
= 6$
END
