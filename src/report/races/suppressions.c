#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "report/races/races.h"

static const char blanks[] = " \t\r";

static int add_rule(struct suppressions *suppressions, char *line) {
    static const char *const other_kinds[] = {"thread", "mutex", "signal", "deadlock"};
    char *pattern = strchr(line, ':');
    if (!pattern)
        return error_set(EINVAL, "'%s' is no rule", line);
    *pattern++ = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(other_kinds); i++)
        if (strcmp(line, other_kinds[i]) == 0)
            return 0;
    bool is_for_top = strcmp(line, "race_top") == 0;
    if (!is_for_top && strcmp(line, "race") != 0 && strcmp(line, "called_from_lib") != 0)
        return error_set(EINVAL, "'%s' is no kind of rule", line);
    vec_push(&suppressions->rules, {alloc_printf("%s", pattern), is_for_top});
    return 0;
}

int suppressions_read(struct suppressions *suppressions, const char *path) {
    AUTO_FREE char *text = NULL;
    TRY(file_read_all(path, &text, NULL));
    char *rest = text + text_order_mark_bytes(text);
    for (unsigned number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        line += strspn(line, blanks);
        for (char *end = strchr(line, '\0'); end > line && strchr(blanks, end[-1]);)
            *--end = '\0';
        int status = *line && *line != '#' ? add_rule(suppressions, line) : 0;
        if (status < 0)
            return error_hint(error_prepend(status, "%s:%u", path, number),
                              "write race:PATTERN, as for ThreadSanitizer");
    }
    return 0;
}

int suppressions_read_default(struct suppressions *suppressions) {
    static const char key[] = "suppressions=", separators[] = " ,:\n\t\r";
    const char *options = getenv("TSAN_OPTIONS"), *value = NULL;
    for (const char *at = options; at && (at = strstr(at, key)); at++)
        if (at == options || strchr(separators, at[-1]))
            value = at + strlen(key);
    if (!value)
        return 0;
    bool is_quoted = *value == '"' || *value == '\'';
    size_t length =
        is_quoted ? (size_t)(strchrnul(value + 1, *value) - value - 1) : strcspn(value, separators);
    AUTO_FREE char *path = alloc_checked(strndup(value + is_quoted, length));
    return length ? error_prepend(suppressions_read(suppressions, path), "TSAN_OPTIONS") : 0;
}

/* A pattern may match any part of the text, unless ^ or $ ties it to an end. * is any run. */
static bool matches(const char *pattern, const char *text) {
    if (!text || !*text)
        return false;
    bool is_tied = *pattern == '^';
    for (pattern += is_tied; *pattern; is_tied = false) {
        size_t length = strcspn(pattern, "*$"), left = strlen(text);
        if (pattern[length] == '$')
            return (is_tied ? left == length : left >= length) &&
                   memcmp(text + left - length, pattern, length) == 0;
        const char *found = memmem(text, left, pattern, length);
        if (!found || (is_tied && found != text))
            return false;
        text = found + length;
        pattern += length + (pattern[length] == '*');
    }
    return true;
}

static bool matches_access(const struct suppression *rule, const struct race_access *access) {
    for (size_t i = 0; i < access->frames.count && (!rule->is_for_top || i == 0); i++) {
        const struct race_frame *frame = &access->frames.items[i];
        if (matches(rule->pattern, frame->function) || matches(rule->pattern, frame->file) ||
            matches(rule->pattern, frame->module))
            return true;
    }
    return false;
}

bool suppressions_match(const struct suppressions *suppressions, const struct race *race) {
    vec_each (rule, &suppressions->rules)
        if (matches_access(rule, &race->accesses[0]) || matches_access(rule, &race->accesses[1]) ||
            (!rule->is_for_top &&
             (matches(rule->pattern, race->variable) || matches_access(rule, &race->allocation))))
            return true;
    return false;
}

void suppressions_free(struct suppressions *suppressions) {
    vec_each (rule, &suppressions->rules)
        free(rule->pattern);
    vec_free(&suppressions->rules);
}
