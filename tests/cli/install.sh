#!/bin/bash
# What cmake --install and the .deb hold works by itself, wherever it is put.
# needs: pkgconf man-db dpkg-dev file gdb
source "$TESTS/gdb_lib.sh"

build=$(dirname "$REPRISE")
# A sanitizer's runtime would have to be linked into the example too.
! grep -q 'CMAKE_C_FLAGS:.*-fsanitize' "$build/CMakeCache.txt" || skip 'this is a sanitizer build'

# Usage: try_installation PREFIX
try_installation() {
    local reprise=$1/bin/reprise examples=$1/share/doc/reprise/examples flags events
    rm -rf trace
    expect_status 0 "$reprise" record -o trace date +%N
    REPRISE=$reprise expect_replay trace
    expect_status 139 "$reprise" record "$PROGRAMS/corruption"
    REPRISE=$reprise expect_debug --crash <<'END'
> watch -l of->balance
> reverse-continue
set_name
> when
event: [0-9]+
END

    flags=$(PKG_CONFIG_PATH=$(dirname "$(find "$1" -name tracefmt.pc)") \
        pkg-config --cflags --libs tracefmt)
    # shellcheck disable=SC2086 # They are words.
    cc -std=c11 -Wall -Werror "$examples/list_events.c" $flags -o list_events
    expect_status 0 ./list_events trace
    events=$("$reprise" info --json trace | jq .events)
    expect_equal "$events" "$(wc -l <"$STDOUT")"
    expect_match '^1 start ' "$STDOUT"
    expect_match "^$events exit .* result=0$" "$STDOUT"
    expect_status 1 ./list_events absent
    expect_match 'absent' "$STDERR"

    [[ -s $1/share/man/man1/reprise.1 && -s $1/share/bash-completion/completions/reprise ]]
    readelf -d "$reprise" | expect_no_match 'RPATH|RUNPATH' -
}

expect_status 0 cmake --install "$build" --prefix "$PWD/first"
mv first moved
try_installation "$PWD/moved"
[[ -s moved/share/zsh/site-functions/_reprise ]]

export PKG_CONFIG_PATH
PKG_CONFIG_PATH=$(dirname "$(find "$PWD/moved" -name tracefmt.pc)")
# shellcheck disable=SC2046 # They are words.
cc -static moved/share/doc/reprise/examples/list_events.c \
    $(pkg-config --static --cflags --libs tracefmt) -o list_static
expect_same <(./list_events trace) <(./list_static trace)

# The library exports what its header declares, and nothing else.
nm -D --defined-only "$PKG_CONFIG_PATH/../libtracefmt.so" | grep -oP ' T \K\w+' | sort >exported
grep -Ev '^(typedef|static inline| )' moved/include/tracefmt.h | grep -oP '\btracefmt_\w+(?=\()' | sort -u >declared
expect_same declared exported

# Programs built for libtracefmt.so.1 expect a smaller struct tracefmt_effect.
expect_status 0 readelf -dV "$PKG_CONFIG_PATH/../libtracefmt.so"
expect_match 'soname: \[libtracefmt\.so\.2\]' "$STDOUT"
expect_match 'Name: TRACEFMT_2$' "$STDOUT"

# The manual has every command and option that the help has.
expect_status 0 env MANWIDTH=200 LC_ALL=C man --warnings=all -l moved/share/man/man1/reprise.1
expect_same /dev/null "$STDERR"
for command in $(command_names); do
    sed -n "/^   $command\$/,/^ \{0,3\}[a-zA-Z]/p" "$STDOUT" >section
    expect_match "reprise $command" section
    for option in $(option_names "$command"); do
        [[ $option == --help ]] || expect_match " $option\\b" section
    done
done

cpack --config "$build/CPackConfig.cmake" -B "$PWD/packages" >cpack.log || fail "$(cat cpack.log)"
dpkg-deb --field packages/reprise_*_amd64.deb >control
dpkg-deb --extract packages/reprise_*_amd64.deb root
try_installation "$PWD/root/usr"
[[ -s root/usr/share/zsh/vendor-completions/_reprise ]]
expect_match '^Recommends: .*gdb' control
for library in $(readelf -d root/usr/bin/reprise root/usr/lib/libtracefmt.so |
    grep -oP 'NEEDED.*\[\K[^]]+'); do
    package=$(dpkg-query --search "*/x86_64-linux-gnu/$library" | cut -d: -f1)
    expect_match "^Depends:.* $package\\b" control
done
