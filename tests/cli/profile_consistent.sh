#!/bin/bash
# Coverage has none of the seeming contradictions that genhtml 2.2 and later refuse.
# needs: g++ lcov python3
source "$TESTS/lib.sh"

cat >p.cc <<'END'
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>
static int square(int x) { return x * x; }
static int unused(int x) {
    return x > 3 ? puts("never") : 2;
}
int spare(int x) {
    return x + 1;
}
int seed = rand();
static int sum(int n) {
    int total = 0;
    for (int i = 0; i < n; i++)
        if (i % 3)
            total += square(i);
    return total;
}
int main(int argc, char **argv) {
    auto never = [&] {
        return unused(argc);
    };
    auto twice = [](int n) { return 2 * n; };
    std::vector<std::string> words = {argv[0], "two"};
    if (argc > 5)
        return never();
    printf("%d %zu\n", twice(sum(argc * 10)), words.size());
}
END
for level in 2 0; do
    g++ -g -O$level p.cc -o p
    expect_status 0 "$REPRISE" record ./p
    expect_status 0 "$REPRISE" profile --format lcov -o run.info
    expect_status 0 python3 "$TESTS/clients/lcov_rules.py" run.info
    sed -n '/^SF:.*p\.cc$/,/^end_of_record/p' run.info >own
    expect_match '^FNDA:1,.*sum' own
    expect_match '^FNDA:0,.*unused' own
    expect_match '^FNDA:0,.*spare' own
    expect_match '^BRDA:16,0,0,[1-9]' own
done
expect_match '^DA:22,0$' own
expect_match '^BRDA:7,0,0,-$' own
expect_status 0 genhtml --branch-coverage -o html run.info
