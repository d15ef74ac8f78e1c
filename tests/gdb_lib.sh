# shellcheck shell=bash
# What the tests with real gdb share.
source "$TESTS/lib.sh"
ulimit -c 0
export DEBUGINFOD_URLS='' LC_ALL=C.UTF-8

# Reading libc's separate debug information, where it is installed, would take most of the time.
GDB_BATCH=(-nx -batch -iex 'set debug-file-directory /nonexistent')

HOW_FAR='(running|searching|searching backwards|replaying): at event [0-9]+ of [0-9]+(; Ctrl-C stops)?'

# Usage: line_of COMMENT
line_of() {
    grep -n "// $1$" "$TESTS/fixtures/debuggee.c" | cut -d: -f1
}

# Usage: check_transcript FILE LINE...
# The file has "@@" before each command's output.
check_transcript() {
    local file=$1 line next=0 first=0 i output
    mapfile -t output <"$file"
    for line in "${@:2}"; do
        if [[ $line == '> '* ]]; then
            while ((next < ${#output[@]})) && [[ ${output[next]} != *@@ ]]; do next=$((next + 1)); done
            next=$((next + 1)) first=$next
        elif [[ $line == '! '* ]]; then
            for ((i = first; i < ${#output[@]}; i++)); do
                [[ ${output[i]} != *@@ ]] || break
                [[ ! ${output[i]} =~ ${line:2} ]] || fail "'${line:2}' matches line $((i + 1)) of:"$'\n'"$(cat -n "$file")"
            done
        else
            until [[ ${output[next]-@@} =~ $line ]]; do
                [[ ${output[next]-@@} != *@@ ]] ||
                    fail "no '$line' before line $((next + 1)) of:"$'\n'"$(cat -n "$file")"
                next=$((next + 1))
            done
            next=$((next + 1))
        fi
    done
}

# Usage: expect_gdb COMMAND... <TRANSCRIPT
# Runs a command that starts gdb, with gdb's arguments added. In the transcript, "> " starts a gdb
# command. The lines after it are regular expressions that its output must match in that order, or
# with "! " must not match at all. The output is kept in $STDOUT, without the lines of progress that
# a busy machine adds.
expect_gdb() {
    local lines line commands=()
    mapfile -t lines
    for line in "${lines[@]}"; do
        [[ $line != '> '* ]] || commands+=(-ex 'echo @@\n' -ex "${line:2}")
    done
    timeout 100 "$@" "${GDB_BATCH[@]}" "${commands[@]}" -ex 'echo @@\n' >"$STDOUT" 2>&1 </dev/null ||
        fail "status $? from: $*"$'\n'"$(cat "$STDOUT")"
    sed -Ezi "s/reprise: $HOW_FAR\n//g" "$STDOUT"
    expect_no_match 'Python Exception' "$STDOUT"
    check_transcript "$STDOUT" "${lines[@]}"
}

# Usage: expect_debug [ARG...] <TRANSCRIPT
expect_debug() {
    expect_gdb "$REPRISE" debug "$@" --
}

# Usage: await COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || fail "still not true: $*"
        sleep 0.02
    done
}

# Usage: start_server [ARG...]
# Sets $server to its process id, and $port. Its messages go to the file server.log.
start_server() {
    : >server.log
    timeout 100 "$REPRISE" debug -s 0 "$@" >server.log 2>&1 &
    # shellcheck disable=SC2034
    server=$!
    await grep -q '^  gdb ' server.log
    # shellcheck disable=SC2034
    port=$(grep -oP -m1 'extended-remote 127\.0\.0\.1:\K[0-9]+' server.log)
}
