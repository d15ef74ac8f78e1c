#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "report/calls/pattern.h"

static const struct {
    const char *pattern, *name;
    bool matches;
} cases[] = {
    {"parse", "parse", true},
    {"parse", "reparse", false},
    {"parse", "json::parse(char const*)", true},
    {"::parse", "json::parse(char const*)", false},
    {"son::parse", "json::parse(char const*)", false},
    {"parse(char const *)", "json::parse(char const*) const", true},
    {"parse(int)", "json::parse(char const*)", false},
    {"json_*", "json_free", true},
    {"json::*", "app::json::Value::size() const", true},
    {"name", "app::name[abi:cxx11]()", true},
    {"twice", "int twice<int>(int)", true},
    {"twice<long>", "int twice<int>(int)", false},
    {"vector::push_back", "std::vector<int, std::allocator<int> >::push_back(int&&)", true},
    {"Key", "find<app::Key>(app::Key)", false},
    {"hidden", "(anonymous namespace)::hidden(int)", true},
    {"main", "main()::{lambda(int)#1}::operator()(int) const", false},
    {"operator()", "main::{lambda(int)#1}::operator()(int) const", true},
    {"operator<", "bool app::operator< <int>(int, int)", true},
    {"operator*", "Vector::operator*=(int)", false},
    {"operator[]", "Vector::operator[](int)", true},
    {"operator new", "operator new(unsigned long)", true},
    {"Cart::price", "<shop::Cart as shop::Priced>::price", true},
    {"Cart::new", "<shop::Cart<T>>::new", true},
    {"deep", "main.deep", true},
    {"label", "shop::label::<u8>", true},
};

static void patterns_match_as_users_expect(void **state) {
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct pattern pattern;
        pattern_parse(&pattern, cases[i].pattern);
        if (pattern_matches(&pattern, cases[i].name) != cases[i].matches ||
            (cases[i].matches && !strstr(cases[i].name, pattern.word)))
            fail_msg("%s against %s", cases[i].pattern, cases[i].name);
        pattern_free(&pattern);
    }
}

static void unbalanced_brackets_do_no_harm(void **state) {
    static const char *const oddities[] = {
        "<",     ">",   "(",   ")",   "[abi:", "::", "operator", "operator ",
        "<a as", "a b", "f( ", ") (", "::<",   "<>", " x "};
    for (size_t i = 0; i < ARRAY_LENGTH(oddities); i++) {
        struct pattern pattern;
        pattern_parse(&pattern, oddities[i]);
        assert_false(pattern_matches(&pattern, "plain"));
        for (size_t j = 0; j < ARRAY_LENGTH(oddities); j++)
            pattern_matches(&pattern, oddities[j]);
        pattern_free(&pattern);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_users_expect),
        cmocka_unit_test(unbalanced_brackets_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
