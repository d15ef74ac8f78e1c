/* Finds the comments of a snippet, in every form that LLVM's assembler takes. */
#include "measure/snippet/source.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "measure/snippet/annotations.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Ends every line, the last one too, with one newline. */
static char *copy_lines(const char *text, size_t size) {
    char *copy = alloc_zeroed(size + 2), *out = copy;
    size_t mark = strlen(BYTE_ORDER_MARK);
    for (size_t i = size >= mark && !memcmp(text, BYTE_ORDER_MARK, mark) ? mark : 0; i < size; i++)
        if (text[i] != '\r')
            *out++ = text[i];
        else if (i + 1 == size || text[i + 1] != '\n')
            *out++ = '\n';
    if (out == copy || out[-1] != '\n')
        *out = '\n';
    return copy;
}

static size_t character_length(const char *text) {
    return text[0] == '\\' && text[1] != '\n' ? 2 : 1;
}

/* Returns the length of the string, the character constant or else the one byte at `text`. */
static size_t token_length(const char *text) {
    size_t length = 1;
    if (*text == '\'' && text[length] != '\n')
        length += character_length(text + length);
    while (*text == '"' && text[length] != '"' && text[length] != '\n')
        length += character_length(text + length);
    return length + ((*text == '"' || *text == '\'') && text[length] == *text);
}

static int take_comment(struct snippet_source *source, unsigned line, char *text, size_t length) {
    AUTO_FREE char *comment = alloc_checked(strndup(text, length));
    memset(text, ' ', length);
    return snippet_annotation_parse(source, line, comment);
}

int snippet_source_parse(struct snippet_source *source, const char *name, const char *text,
                         size_t size) {
    *source = (struct snippet_source){.name = name};
    if (memchr(text, '\0', size))
        return error_hint(error_set(EINVAL, "%s holds zero bytes", name),
                          "give assembly source, in ASCII or UTF-8");
    source->assembly = copy_lines(text, size);
    unsigned line = 1, open_comment_line = 0;
    for (char *at = source->assembly; *at;) {
        if (*at == '\n') {
            line++;
            at++;
        } else if (open_comment_line) {
            size_t rest = strcspn(at, "\n");
            char *end = memmem(at, rest, "*/", 2);
            TRY(take_comment(source, line, at, end ? (size_t)(end - at) : rest));
            at = end ? memset(end, ' ', 2) : at + rest;
            open_comment_line = end ? 0 : open_comment_line;
        } else if (strncmp(at, "/*", 2) == 0) {
            memset(at, ' ', 2);
            open_comment_line = line;
        } else if (*at == '#' || strncmp(at, "//", 2) == 0) {
            memset(at, ' ', *at == '#' ? 1 : 2);
            TRY(take_comment(source, line, at, strcspn(at, "\n")));
        } else {
            at += token_length(at);
        }
    }
    if (open_comment_line)
        return SNIPPET_REJECT(source, open_comment_line, "this comment has no '*/'");
    return 0;
}

void snippet_source_free(struct snippet_source *source) {
    vec_each (definition, &source->definitions) {
        free(definition->name);
        free(definition->pattern);
    }
    vec_free(&source->definitions);
    vec_free(&source->registers);
    vec_free(&source->maps);
    free(source->assembly);
}

char *snippet_source_line(const struct snippet_source *source, unsigned line) {
    const char *start = source->assembly;
    while (line-- > 1 && *start)
        start = strchr(start, '\n') + 1;
    start += strspn(start, " \t");
    size_t length = strcspn(start, "\n");
    while (length > 0 && isspace((unsigned char)start[length - 1]))
        length--;
    char *copy = alloc_checked(strndup(start, length));
    for (char *tab = copy; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return copy;
}
