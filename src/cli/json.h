/* json.h: JSON output, whatever bytes the program chose. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* A new JSON string. Each byte that is not part of a UTF-8 character becomes the text \xNN. */
json_t *json_from_bytes(const void *bytes, size_t size);
json_t *json_from_text(const char *text);

/* A new array of such strings. */
json_t *json_from_texts(const char *const *texts, size_t count);

/* Sets the object's "exit_status" and "signal" from a wait status. The one that does not apply is
 * null, and so are both for a status of -1. */
void json_set_ending(json_t *object, int64_t status);

/* Print the document, indented or on one line, and release it. The output is ASCII, so it is safe
 * on a terminal. A failed write shows in ferror(out). */
void json_print(FILE *out, json_t *document);
void json_print_line(FILE *out, json_t *document);

/* For values too large to hold. The first prints and releases an object, all but its last brace.
 * The second prints what json_from_bytes makes, without the quotes. */
void json_print_unclosed(FILE *out, json_t *object);
void json_print_unquoted(FILE *out, const void *bytes, size_t size);
