#!/bin/bash
# needs: python3-yaml make
# shellcheck disable=SC2016
source "$TESTS/runners_lib.sh"

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(queue C)
enable_testing()
add_executable(drain drain.c)
add_test(drain drain)
END
cat >drain.c <<'END'
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    FILE *runs = fopen(getenv("RUNS"), "a");
    fputc('.', runs);
    return ftell(runs) >= 2 && puts("the queue is not empty");
}
END

# Usage: step NAME
step() {
    recipe 'GitHub Actions' | /usr/bin/python3 -c 'import sys, yaml
steps = yaml.safe_load(sys.stdin)["jobs"]["hunt"]["steps"]
step = next(step for step in steps if sys.argv[1] in (step.get("name"), step.get("uses")))
print((step.get("run") or step["with"]["path"]).replace("${{ matrix.seed }}", "200"))' "$1"
}

expect_status 0 sh -ec "$(step Build)"
expect_hunt 8 "$(recipe CTest)"

grep -qw avx2 /proc/cpuinfo || skip "the GitHub job records for x86-64-v3, which this CPU lacks"
expect_hunt 8 "$(step Hunt)"
expect_status 0 sh -ec "$(step Pack)"
mkdir download
tar -xf "$(step actions/upload-artifact@v4)" -C download
rm -rf flaky build drain.c
expect_status 0 "$REPRISE" replay download/flaky
expect_info '.chaos_seed >= 200 and .portable' download/flaky
[[ $(find download -name drain.c) ]] || fail 'the source is not in the upload'
