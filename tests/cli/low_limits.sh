#!/bin/bash
# needs: gdb
# Low limits are the program's. reprise works under them, or names the one to raise.
source "$TESTS/gdb_lib.sh"

cat >hungry.c <<'END'
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

int main(int argc, char **argv) {
    size_t size = (size_t)atoi(argv[2]) << 20;
    if (strcmp(argv[1], "heap") == 0)
        return mmap(0, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    if (strcmp(argv[1], "raise") == 0)
        setrlimit(RLIMIT_STACK, &(struct rlimit){2 * size, 2 * size});
    return puts(memset(alloca(size), 0, size)) < 0;
}
END
cc -w hungry.c -o hungry

# Usage: under LIMIT ARG...
under() {
    prlimit "--$1" "$REPRISE" "${@:2}"
}

# A small stack, as the hard limit too.
small=stack=65536
expect_status 139 under $small record -o crashed "$PROGRAMS/crasher" overflow
expect_match 'in die_of_overflow' "$STDERR"
expect_info '.complete and .signal == 11' crashed
for command in verify replay profile pack output dump ps; do
    expect_status 0 under $small $command crashed
done
expect_status 0 under $small record sh -c 'ulimit -s'
expect_equal 64 "$(<"$STDOUT")"

expect_status 0 under stack=8388608: record -o deep ./hungry stack 4
expect_status 0 under $small replay deep
expect_gdb prlimit --stack=1048576 "$REPRISE" debug -e deep -- <<<$'> bt\nexit'
if [[ $(ulimit -H -s) == unlimited ]]; then
    expect_status 0 under stack=8388608: record -o deeper ./hungry raise 12
    expect_error "stack cannot grow.*ulimit -s" under $small replay deeper
fi

expect_status 0 "$REPRISE" record -o wide ./hungry heap 2000
expect_error "ulimit -f" under fsize=100000 replay wide
expect_status 0 under fsize=100000: replay wide
expect_status 0 under fsize=102400: record bash -c 'ulimit -f'
expect_equal 100 "$(<"$STDOUT")"

! grep -q __asan_init "$REPRISE" || exit 0 # Its shadow memory fits under no limit.
for limit in as:v data:d; do
    low=${limit%:*}=60000000
    expect_status 0 under "$low:" record sh -c "./hungry heap 10 && ! ./hungry heap 100 && ulimit -${limit#*:}"
    expect_equal 58593 "$(<"$STDOUT")"
    expect_status 0 under "$low:" replay wide
    expect_status 0 under "$low:" profile wide
    for command in replay 'replay -n' profile 'debug -e --gdbinit'; do
        # shellcheck disable=SC2086
        expect_error "ulimit -${limit#*:}" under "${limit%:*}=1000000000" $command wide
    done
done
expect_error 'ulimit -v' under as=60000000 record true
