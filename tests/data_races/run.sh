#!/bin/bash
# Usage: run.sh [--reference] COMPILER:LEVEL[:CASE,...]|real...
# Builds the cases in the compiler's language, and runs $REPRISE races on each and on its twin, in
# the current folder. It fails if a race is missed, if one is reported on a line that does not say
# RACE, or if a twin has a report or is not wholly judged.
# `real` stands for some threaded programs of the system, in which nothing may be reported.
# With --reference, ThreadSanitizer must agree on the C and C++ cases where it can give a verdict.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
reference=
[[ $1 != --reference ]] || reference=$1
# It does not see other processes, fences, or what signals order, and reports a hoisted load.
# To it, a new reference acquires. Whether it sees the ring's race depends on the schedule.
beyond_reference=' processes printing_children fences through_signal hoisted_load late_reference ring '
failures=0

complain() {
    echo "$build: $name: $1"
    ((++failures))
}

# Usage: build_cases COMPILER LEVEL OUTPUT [FLAG...]
build_cases() {
    case $1 in
    rustc) rustc --edition 2021 -g -C "opt-level=$2" -o "$3" "$source" ;;
    *++) "$1" -std=c++17 -g "-O$2" -pthread -o "$3" "$source" "${@:4}" ;;
    *) "$1" -g "-O$2" -pthread -o "$3" "$source" "${@:4}" ;;
    esac
}

# Usage: judge racy|twin STATUS
judge() {
    local status=0 line
    rm -rf trace
    "$REPRISE" record -o trace "./$build" "$name" "$1" >/dev/null
    "$REPRISE" races --json trace >report.json 2>report.err || status=$?
    ((status == $2)) || complain "races exits $status for the $1 one: $(cat report.err)"
    ((status <= 1)) || return 0
    [[ $1 == racy || $name == hoisted_load ]] || ! grep -q 'left out' report.err ||
        complain "$(cat report.err)"
    # clang gives a load that it has moved no line.
    for line in $(jq '[.races[].accesses[].frames[0].line // empty] | unique[]' report.json); do
        [[ $1 == racy && $(sed -n "${line}p" "$source") == *RACE* ]] ||
            complain "the $1 one has a report on line $line"
    done
    [[ $1 == twin ]] || ((found += status, 1))
}

# Usage: ask_reference racy|twin STATUS
ask_reference() {
    local status=0
    TSAN_OPTIONS=exitcode=1:report_thread_leaks=0:atexit_sleep_ms=0 \
        setarch -R "./$build-tsan" "$name" "$1" &>reference.log || status=$?
    ((status == $2)) || complain "ThreadSanitizer exits $status for the $1 one"
}

judge_real_programs() {
    local build=real name
    seq 200000 | shuf >lines
    cat >threads.py <<'SCRIPT'
import concurrent.futures, threading, zlib
lock, sizes = threading.Lock(), []
def work(count):
    for _ in range(count):
        with lock:
            sizes.append(len(zlib.compress(bytes(count * 100))))
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(work, range(40)))
SCRIPT
    for name in 'xz -T4 -1 --block-size=200K -c lines' 'zstd -T4 -B512K -c lines' \
        'sort --parallel=4 -S 100M lines' '/usr/bin/python3 threads.py'; do
        rm -rf trace
        # shellcheck disable=SC2086 # Several words.
        "$REPRISE" record -o trace $name >/dev/null 2>&1
        "$REPRISE" races trace >report.err 2>&1 || complain "$(cat report.err)"
    done
    echo "real: done"
}

for choice in "${@:${reference:+1}+1}"; do
    if [[ $choice == real ]]; then
        judge_real_programs
        continue
    fi
    IFS=: read -r compiler level names <<<"$choice"
    case $compiler in
    rustc) source=$here/cases.rs ;;
    *++) source=$here/cases.cc ;;
    *) source=$here/cases.c ;;
    esac
    build=$compiler-O$level found=0 total=0
    build_cases "$compiler" "$level" "$build"
    has_reference=$reference
    [[ $compiler != rustc ]] || has_reference=
    [[ ! $has_reference ]] || build_cases "$compiler" "$level" "$build-tsan" -fsanitize=thread -w
    [[ $names ]] || names=$("./$build")
    for name in ${names//,/ }; do
        # This build keeps the count's old value, so there the new reference does order the threads.
        [[ $build:$name != clang++-O0:late_reference ]] || continue
        ((++total))
        judge racy 1
        judge twin 0
        if [[ $has_reference && $beyond_reference != *" $name "* ]]; then
            ask_reference racy 1
            ask_reference twin 0
        fi
    done
    echo "$build: $found of $total races found"
done
((failures == 0))
