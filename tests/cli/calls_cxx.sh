#!/bin/bash
# needs: g++
# `reprise calls` and `--block` on C++.
source "$TESTS/lib.sh"

# Usage: expect_calls FUNCTION <LINES
expect_calls() {
    cat >expected
    expect_status 0 "$REPRISE" calls "$1"
    cut -d' ' -f3- "$STDOUT" | sed 's/0x7[0-9a-f]\{11\}/STACK/' >actual
    expect_same expected actual
}

cat >shapes.cc <<'END'
#include <stdexcept>
#include <string>
#include <cstdio>
#define APART __attribute__((noipa))
volatile int sink;
namespace geo {
struct Point { int x, y; };
struct Owner { int id; ~Owner() { sink = 0; } };
class Shape {
public:
    int sides = 4;
    APART int scale(int by) const { return sides * by; }
    APART double scale(double by) const { return sides * by; }
    APART bool operator<(const Shape &other) const { return sides < other.sides; }
};
template <typename T> APART T twice(T value) { sink = 0; return value + value; }
APART int &pick(const Point &point, int &other) { sink = point.x; return other; }
APART Owner own(int id) { return Owner{id}; }
APART std::string greet(const std::string &name) { return "hello " + name; }
APART int risky(int n) { if (n == 1) throw std::runtime_error("one"); return n; }
}
struct Left { virtual ~Left() {} };
struct Right { virtual ~Right() {} virtual int turn(int) = 0; };
struct Both : Left, Right {
    APART ~Both() { sink = 0; }
    APART int turn(int by) { return sink = by; }
};
namespace { APART int hidden(int n) { return sink = n + 1; } }
int main(int argc, char **) {
    geo::Shape shape;
    int other = 9;
    sink = shape.scale(argc + 1); sink = shape.scale(argc + 0.5); sink = shape < shape;
    sink = geo::twice(argc); sink = geo::twice(argc * 1.5);
    sink = geo::pick({1, 2}, other);
    sink = geo::own(argc).id;
    sink = geo::greet("you").size();
    for (int i = 0; i < 3; i++) try { sink = geo::risky(i); } catch (const std::exception &) {}
    Right *volatile right = new Both;
    right->turn(4);
    delete right;
    int *numbers = new int[10];
    printf("%p\n", numbers + 2);
    delete[] numbers;
    return hidden(argc) != 2;
}
END
g++ -g -O2 shapes.cc -o shapes
expect_status 0 "$REPRISE" record ./shapes
address=$(cat "$STDOUT")
expect_calls 'geo::*' <<'END'
geo::Shape::scale(this=STACK, by=2) = 8
geo::Shape::scale(this=STACK, by=1.5) = 6
geo::Shape::operator<(this=STACK, other={sides=4}) = false
geo::twice<int>(value=1) = 2
geo::twice<double>(value=1.5) = 3
geo::pick(point={x=1, y=2}, other=9) = 9
geo::own(id=1) = {id=1}
geo::Owner::~Owner(this=STACK) inlined
geo::greet(name="you") = "hello you"
geo::risky(n=0) = 0
geo::risky(n=1) did not return
geo::risky(n=2) = 2
END
expect_calls 'scale(double)' <<<'geo::Shape::scale(this=STACK, by=1.5) = 6'
expect_status 0 "$REPRISE" calls --json 'Both::[t~]*' # Through thunks.
expect_json 'map([.function, .arguments.by]) == [["Both::turn", 4], ["Both::~Both", null]]' "$STDOUT"
expect_calls hidden <<<'(anonymous namespace)::hidden(n=1) = 2'
expect_status 0 "$REPRISE" calls --block --json "$address"
expect_json '.[-2:] | map([.function, .kind, .size]) ==
    [["operator new[]", "allocated", 40], ["operator delete[]", "freed", 40]]' "$STDOUT"
