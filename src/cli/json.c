#include "cli/json.h"

#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/text.h"

json_t *json_from_bytes(const void *bytes, size_t size) {
    const uint8_t *byte = bytes;
    AUTO_FREE char *text = alloc_zeroed(size * strlen("\\xNN") + 1);
    char *end = text;
    for (size_t i = 0; i < size;) {
        uint32_t character;
        size_t length = text_decode(byte + i, size - i, &character);
        if (length)
            end = mempcpy(end, byte + i, length);
        else
            end += sprintf(end, "\\x%02x", byte[i]);
        i += length ? length : 1;
    }
    return alloc_checked(json_stringn(text, end - text));
}

json_t *json_from_text(const char *text) {
    return json_from_bytes(text, strlen(text));
}

json_t *json_from_texts(const char *const *texts, size_t count) {
    json_t *array = alloc_checked(json_array());
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_from_text(texts[i]));
    return array;
}

static void print(FILE *out, json_t *document, size_t layout) {
    json_dumpf(alloc_checked(document), out, layout | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    fputc('\n', out);
    json_decref(document);
}

void json_print(FILE *out, json_t *document) {
    print(out, document, JSON_INDENT(2));
}

void json_print_line(FILE *out, json_t *document) {
    print(out, document, JSON_COMPACT);
}

static void print_part(FILE *out, json_t *value, size_t skipped) {
    AUTO_FREE char *text = alloc_checked(
        json_dumps(alloc_checked(value), JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY));
    fwrite(text + skipped, 1, strlen(text) - skipped - 1, out);
    json_decref(value);
}

void json_print_unclosed(FILE *out, json_t *object) {
    print_part(out, object, 0);
}

void json_print_unquoted(FILE *out, const void *bytes, size_t size) {
    print_part(out, json_from_bytes(bytes, size), 1);
}

void json_set_ending(json_t *object, int64_t status) {
    bool exited = status >= 0 && WIFEXITED(status), killed = status >= 0 && WIFSIGNALED(status);
    json_object_set_new(object, "exit_status",
                        exited ? json_integer(WEXITSTATUS(status)) : json_null());
    json_object_set_new(object, "signal", killed ? json_integer(WTERMSIG(status)) : json_null());
}
