/* pattern.h: what FUNCTION means.
 * It names a function with as many of its scopes as the user likes, with or without the arguments
 * of templates. With parameters it means one overload, and * ? [ are as in the shell. */
#pragma once

#include <stdbool.h>

struct pattern {
    char *text;
    char *word; /* Every match has this, mangled or not. It may be empty. */
    bool has_parameters, is_wild;
};

void pattern_parse(struct pattern *pattern, const char *text);
void pattern_free(struct pattern *pattern);

/* `name` is a symbol, a demangled one, or a name with its scopes. */
bool pattern_matches(const struct pattern *pattern, const char *name);

/* A demangled name without its result and parameters. The caller frees it. */
char *pattern_bare_name(const char *name);
