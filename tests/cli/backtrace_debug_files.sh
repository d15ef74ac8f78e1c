#!/bin/bash
# needs: dwz
# Backtraces find separate debug files where gdb does, and take only those that match.
source "$TESTS/lib.sh"
ulimit -c 0

cat >program.c <<'END'
#include <unistd.h>
struct shared_type { long first_member, second_member, third_member; } shared_value;
static inline __attribute__((always_inline)) void inlined_step(int count) {
    if (count > 1)
        pause();
    *(volatile int *)0 = 1;
}
int main(int count, char **words) {
    inlined_step(count);
}
END
frame='#[0-9] 0x[0-9a-f]+ in inlined_step at program.c:[56] \(inlined\)$'

# Usage: build NAME GCC-ARG...
build() {
    gcc -g -O1 -w program.c -o "$1" "${@:2}"
}

split_off() {
    objcopy --only-keep-debug "$1" "$1.debug"
    objcopy --strip-all --add-gnu-debuglink="$1.debug" "$1"
}

for id in sha1 none; do
    build $id -Wl,--build-id=$id && split_off $id
    expect_status 139 "$REPRISE" record -o $id-trace ./$id
    expect_match "$frame" "$STDERR"

    mkdir -p .debug && mv $id.debug .debug
    expect_status 0 "$REPRISE" replay $id-trace
    expect_match "$frame" "$STDERR"
    cp -r $id-trace $id-packed
    expect_status 0 "$REPRISE" pack $id-packed

    build other -Wl,--build-id=$id -O2
    objcopy --only-keep-debug other .debug/$id.debug
    expect_status 0 "$REPRISE" replay $id-trace
    expect_match "#0 0x[0-9a-f]+ in $id\+0x" "$STDERR"
    expect_status 0 "$REPRISE" replay $id-packed
    expect_match "$frame" "$STDERR"
done

# dwz moves the names to a file of their own.
build shrunk && cp shrunk twin && dwz -m common.debug shrunk twin && split_off shrunk
expect_status 139 "$REPRISE" record -o shrunk-trace ./shrunk
expect_status 0 "$REPRISE" pack shrunk-trace
expect_status 124 "$REPRISE" record --timeout 1 ./shrunk wait
expect_match "$frame" "$STDERR"
rm shrunk.debug common.debug
expect_status 0 "$REPRISE" replay shrunk-trace
expect_match "$frame" "$STDERR"
