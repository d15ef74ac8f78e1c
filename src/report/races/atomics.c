/* C++ and Rust have their atomics in library functions, which debug information names. C's, and the
 * compilers' built-in ones, leave no mark there but a line and a column, so the source is read. */
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"
#include "report/races/sites.h"
#include "translate/operands.h"

enum { MOST_INLINED = 64, DEEPEST_MACRO = 4 };

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_in_atomic_library(const struct source_place *place) {
    return place->file && (matches("*/@(portable[-_]atomic*|boost/atomic)/*", place->file) ||
                           (path_is_library(place->file) && strstr(place->file, "atomic")));
}

/* Threads fill libstdc++'s table of narrow characters with no lock, but all with the same values.
 */
static bool is_harmless_cache(const struct source_place *place) {
    return place->file && matches("*/bits/locale_facets.h", place->file) &&
           matches("narrow", place->function ?: "");
}

static bool is_in_name(char character) {
    return isalnum((uint8_t)character) || character == '_';
}

/* Nobody knows what inline assembly is meant to be. A name that is not called may be a variable's,
 * or that of a function which a macro passes on. */
static bool sounds_atomic(const char *name, bool is_called) {
    return matches("@(?(__)asm?(__)|__?(c11_)atomic_*|__sync_*|atomic_@(store|flag_clear)*)",
                   name) ||
           (is_called && matches("*atomic*", name));
}

struct expansion {
    struct sources *sources;
    struct source_text *file;
    unsigned depth;
    bool has_unknown_macro;
};

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST_MACRO bounds it. */
static bool expands_to_atomic(void *context, const char *body) {
    struct expansion *expansion = context;
    for (const char *end; *body; body = end + (end == body)) {
        for (end = body; is_in_name(*end);)
            end++;
        AUTO_FREE char *name = alloc_checked(strndup(body, end - body));
        bool is_called = end[strspn(end, " \t")] == '(';
        if (sounds_atomic(name, is_called))
            return true;
        if (!*name || matches("@([0-9]*|if|for|while|switch|return|*sizeof|*typeof*)", name))
            continue;
        expansion->depth++;
        int found = expansion->depth > DEEPEST_MACRO
                        ? -1
                        : sources_find_macro(expansion->sources, expansion->file, name,
                                             expands_to_atomic, expansion);
        expansion->depth--;
        expansion->has_unknown_macro |= found < 0 && is_called;
        if (found > 0)
            return true;
    }
    return false;
}

/* The text of the brackets that start there, which is empty if none do. */
static char *arguments_at(const char *text) {
    size_t length = 0;
    for (int depth = 0; *text == '(' && text[length] && (depth > 0 || length == 0); length++)
        depth += (text[length] == '(') - (text[length] == ')');
    return alloc_checked(strndup(text, length));
}

/* The name that the column is on, or that comes ahead of the bracket which it is on. */
static char *name_at(const char *line, int column, const char **rest) {
    const char *start = line + column - 1;
    if (*start == '(')
        while (start > line && (*--start == ' ' || *start == '\t'))
            continue;
    const char *end = start;
    while (is_in_name(*start) && start > line && is_in_name(start[-1]))
        start--;
    while (is_in_name(*end))
        end++;
    *rest = end + strspn(end, " \t\r\n");
    return alloc_checked(strndup(start, end - start));
}

/* Whether that is at a name in the list that follows a constructor's colon. */
static bool is_in_initialisers(const char *text, const char *at) {
    int depth = 0;
    while (at-- > text && *at != ';' && (depth > 0 || !strchr("({?=", *at))) {
        depth += (*at == ')' || *at == '}') - (*at == '(' || *at == '{');
        if (depth > 0 || *at != ':' || at == text || at[-1] == ':' || at[1] == ':')
            continue;
        const char *start = at;
        while (start > text && !strchr(";{}", start[-1]))
            start--;
        AUTO_FREE char *head = alloc_checked(strndup(start, at - start));
        return matches("*)*([[:space:]]|noexcept)", head) && !strchr(head, '?');
    }
    return false;
}

/* GCC gives such an access the line of the directive, and clang the next. */
static bool is_openmp_atomic(const char *previous, const char *line) {
    AUTO_FREE char *both = alloc_checked(strndup(previous, strchrnul(line, '\n') - previous));
    return matches("*pragma*omp+([ \t])atomic*", both);
}

/* GCC makes one function a copy of another that is alike, and gives all of it the line of its name.
 */
static bool is_name_of_function(const char *name, const struct source_place *place) {
    AUTO_FREE char *pattern = alloc_printf("@(%s|_Z*%zu%s*)", name, strlen(name), name);
    return place->function && fnmatch(pattern, place->function, FNM_EXTMATCH) == 0;
}

static enum site_verdict doubt(struct site *site, enum site_verdict verdict, char *reason) {
    site->doubt = reason;
    return verdict;
}

static enum site_verdict judge_line(struct sources *sources, struct site *site,
                                    const struct source_place *place, bool stores) {
    struct source_text *file = sources_open(sources, place);
    if (!file->text || sources_has_changed(sources, file, site->file->binary->path))
        return doubt(site, SITE_UNCLEAR,
                     alloc_printf("%s, which %s", file->path,
                                  file->text ? "is newer than the program" : "cannot be read"));
    const char *line = place->line > 0 ? file->text : NULL, *previous = line;
    for (int i = 1; line && i < place->line; i++)
        if ((line = strchr(previous = line, '\n')))
            line++;
    size_t length = line ? strcspn(line, "\n") : 0;
    bool has_line = length > 0 && (size_t)place->column <= length;
    const char *rest = "";
    AUTO_FREE char *name =
        has_line && place->column > 0 ? name_at(line, place->column, &rest) : NULL;
    bool is_called = *rest == '(';
    if (!has_line || (is_called && is_name_of_function(name, place)))
        return doubt(site, SITE_UNCLEAR,
                     alloc_printf("%s, whose debug information has no line for them", file->path));
    if (is_openmp_atomic(previous, line))
        return SITE_ATOMIC;
    struct expansion expansion = {sources, .file = file};
    if (!name) {
        AUTO_FREE char *whole = alloc_checked(strndup(line, length));
        return expands_to_atomic(&expansion, whole) ? SITE_ATOMIC : SITE_PLAIN;
    }
    /* The load of an argument has the column of its call. */
    if (!stores)
        return sounds_atomic(name, is_called) && matches("*load*", name) ? SITE_ATOMIC : SITE_PLAIN;
    if (sounds_atomic(name, is_called))
        return SITE_ATOMIC;
    if (!*name || matches("@(if|for|while|switch|return|?(__builtin_)@(mem|st[rp])+([a-z]))", name))
        return SITE_PLAIN;
    int found = sources_find_macro(sources, file, name, expands_to_atomic, &expansion);
    AUTO_FREE char *arguments = arguments_at(rest); /* Their code has the macro's column. */
    if (found > 0 || (found == 0 && expands_to_atomic(&expansion, arguments)))
        return SITE_ATOMIC;
    bool may_be_macro = isupper((uint8_t)*name) ||
                        (is_called && !is_in_initialisers(file->text, line + place->column - 1));
    if (found < 0 ? may_be_macro : expansion.has_unknown_macro)
        return doubt(site, SITE_UNCLEAR,
                     alloc_printf("%s, where not all of the macro %s was found", file->path, name));
    return SITE_PLAIN;
}

/* Returns whether the instruction could be an atomic load or store. */
static bool has_atomic_form(const struct site *site, bool *stores) {
    struct instruction instruction;
    struct memory_accesses accesses = {0};
    code_file_decode(site->file, site->address, &instruction);
    if (instruction.length > 0)
        operands_find_accesses(&instruction, &accesses);
    *stores = accesses.count > 0 && accesses.items[0].writes;
    return !site->callee && !instruction.repeats && accesses.items[0].size <= 2 * sizeof(uint64_t);
}

static enum site_verdict judge(struct race_sites *sites, struct site *site) {
    if (site->kind == CODE_RUNTIME) /* Only its calls of memcpy and the like come here. */
        return SITE_PLAIN;
    struct source_place places[MOST_INLINED];
    struct module module = {.symbols = site->file->binary->symbols};
    size_t count = symbols_locate(&module, site->address, places, MOST_INLINED);
    if (!places->file)
        return doubt(
            site, SITE_UNKNOWN,
            alloc_printf("code of %s that has no debug information", site->file->binary->path));
    site->is_in_library = places[count - 1].file && path_is_library(places[count - 1].file);
    for (size_t i = 0; i < count; i++)
        if (is_in_atomic_library(&places[i]) || is_harmless_cache(&places[i]))
            return SITE_ATOMIC;
    if (matches("*.@(s|asm)", places->file))
        return doubt(site, SITE_UNKNOWN, alloc_printf("%s, which is assembly", places->file));
    bool stores;
    if (!has_atomic_form(site, &stores) || (matches("*.rs", places->file) && places->line > 0))
        return SITE_PLAIN;
    /* A generator's #line names its input, where the columns mean nothing. */
    if (!matches("*.@([chi]?([chi]|pp|xx|++|ppm|uh|u)|in[cl]|tcc|[it]pp|txx|def|rs)",
                 places->file) &&
        !path_is_library(places->file))
        return doubt(site, SITE_UNCLEAR,
                     alloc_printf("%s, which is not C, C++ or Rust", places->file));
    return judge_line(&sites->sources, site, places, stores);
}

enum site_verdict site_judge(struct race_sites *sites, struct site *site) {
    if (site->verdict == SITE_UNJUDGED)
        site->verdict = judge(sites, site);
    return site->verdict;
}
