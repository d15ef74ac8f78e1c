#include "report/calls/pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static const char anonymous[] = "(anonymous namespace)";

static bool is_letter(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* The length of what starts at `at`, and has brackets or blanks that mean nothing. Or 0. */
static size_t measure_oddity(const char *name, const char *at) {
    if (strncmp(at, anonymous, strlen(anonymous)) == 0)
        return strlen(anonymous);
    if (strncmp(at, "->", 2) == 0)
        return 2;
    size_t length = strlen("operator");
    if (strncmp(at, "operator", length) != 0 || is_letter(at[length]) ||
        (at > name && is_letter(at[-1])))
        return 0;
    if (at[length] == ' ')
        return strcspn(at, "(");
    length += strncmp(at + length, "()", 2) == 0 ? 2 : strspn(at + length, "+-*/%^&|~!=<>,[]");
    return length + (at[length] == ' ' && at[length + 1] == '<');
}

struct parts {
    size_t name, parameters; /* Where they start. The second may be the end. */
};

static struct parts find_parts(const char *name) {
    struct parts parts = {0, strlen(name)};
    int depth = 0;
    for (size_t at = 0, oddity; name[at]; at += oddity ?: 1) {
        if ((oddity = measure_oddity(name, name + at)))
            continue;
        if (depth == 0 && name[at] == '(')
            parts.parameters = at;
        else if (depth == 0 && name[at] == ':') /* What a function holds, such as a lambda. */
            parts.parameters = strlen(name);
        else if (depth == 0 && name[at] == ' ' && at < parts.parameters && name[at + 1] != '(')
            parts.name = at + 1;
        depth += !!strchr("<({", name[at]) - !!strchr(">)}", name[at]);
    }
    return parts;
}

char *pattern_bare_name(const char *name) {
    struct parts parts = find_parts(name);
    return alloc_printf("%.*s", (int)(parts.parameters - parts.name), name + parts.name);
}

static void drop_blanks(char *text) {
    char *end = text;
    for (const char *at = text; *at; at++)
        if (*at != ' ')
            *end++ = *at;
    *end = 0;
}

/* Rust's `<Type as Trait>::method` and `<Type>::method` become `Type::method`. */
static void drop_trait(char *name) {
    int depth = 0;
    char *type_end = NULL;
    for (char *at = name; *name == '<' && *at; at++) {
        if (depth == 1 && strncmp(at, " as ", strlen(" as ")) == 0)
            type_end = at;
        depth += (*at == '<') - (*at == '>' && at[-1] != '-');
        if (depth == 0) {
            memmove(type_end ?: at, at + 1, strlen(at + 1) + 1);
            memmove(name, name + 1, strlen(name + 1) + 1);
            return;
        }
    }
}

/* Also a tag such as [abi:cxx11], and the `::` of Rust's `name::<T>`. */
static void drop_template_arguments(char *name) {
    AUTO_FREE char *whole = alloc_printf("%s", name);
    char *end = name;
    int depth = 0;
    for (const char *at = whole; *at;) {
        size_t oddity = measure_oddity(whole, at), length = oddity ?: 1;
        bool is_tag = strncmp(at, "[abi:", strlen("[abi:")) == 0;
        if (is_tag || strncmp(at, "::<", 3) == 0) {
            at += is_tag ? strcspn(at, "]") + !!strchr(at, ']') : 2;
            continue;
        }
        depth += !oddity && *at == '<';
        if (depth == 0)
            end = mempcpy(end, at, length);
        depth -= !oddity && *at == '>' && depth > 0;
        at += length;
    }
    *end = 0;
}

static bool matches_tail(const struct pattern *pattern, const char *name, const char *parameters) {
    AUTO_FREE char *text = alloc_printf("%s%s", name, parameters);
    drop_blanks(text);
    bool is_whole = strncmp(pattern->text, "::", 2) == 0;
    const char *wanted = pattern->text + (is_whole ? 2 : 0);
    int depth = 0;
    for (const char *at = text; *at; at++) {
        bool starts_scope = at == text || (depth == 0 && (at[-1] == ':' || at[-1] == '.'));
        if (starts_scope && (!strcmp(wanted, at) || (pattern->is_wild && !fnmatch(wanted, at, 0))))
            return true;
        if (is_whole)
            break;
        depth += !!strchr("<(", *at) - !!strchr(">)", *at);
    }
    return false;
}

bool pattern_matches(const struct pattern *pattern, const char *name) {
    AUTO_FREE char *bare = pattern_bare_name(name);
    const char *parameters = pattern->has_parameters ? name + find_parts(name).parameters : "";
    const char *end = strrchr(parameters, ')');
    /* `const` may be left out. */
    int length = end && pattern->text[strlen(pattern->text) - 1] == ')' ? end + 1 - parameters : -1;
    AUTO_FREE char *kept = alloc_printf("%.*s", length, parameters);
    if (matches_tail(pattern, bare, kept))
        return true;
    drop_trait(bare);
    if (matches_tail(pattern, bare, kept))
        return true;
    drop_template_arguments(bare);
    return matches_tail(pattern, bare, kept);
}

/* The last in the name. Mangling has short forms for operators, and for some of std. */
static char *find_word(const char *text) {
    AUTO_FREE char *name = pattern_bare_name(text);
    drop_trait(name);
    drop_template_arguments(name);
    char *operator= strstr(name, "operator");
    if (operator)
        *operator= 0;
    size_t end = strcspn(name, "[");
    while (end > 0 && !is_letter(name[end - 1]))
        end--;
    size_t start = end;
    while (start > 0 && is_letter(name[start - 1]))
        start--;
    name[end] = 0;
    bool may_be_short = strstr("std basic_string allocator basic_iostream basic_istream "
                               "basic_ostream closure lambda",
                               name + start);
    return alloc_printf("%s", may_be_short && end - start > 2 ? "" : name + start);
}

void pattern_parse(struct pattern *pattern, const char *text) {
    pattern->has_parameters = text[find_parts(text).parameters];
    pattern->is_wild = !pattern->has_parameters && strpbrk(text, "*?[") &&
                       !strstr(text, "operator*") && !strstr(text, "[]");
    pattern->word = find_word(text);
    pattern->text = alloc_printf("%s", text);
    drop_blanks(pattern->text);
}

void pattern_free(struct pattern *pattern) {
    free(pattern->text);
    free(pattern->word);
}
