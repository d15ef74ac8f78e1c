#include "base/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strlen(a) + 1, columns = strlen(b) + 1;
    AUTO_FREE size_t *table = alloc_zeroed(rows * columns * sizeof *table);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            size_t at = i * columns + j;
            if (i == 0 || j == 0) {
                table[at] = i + j;
                continue;
            }
            size_t best = table[at - columns - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = MIN(best, table[at - columns] + 1);
            best = MIN(best, table[at - 1] + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, table[at - 2 * columns - 2] + 1);
            table[at] = best;
        }
    }
    return table[rows * columns - 1];
}

void suggestion_offer(struct suggestion *suggestion, const char *name) {
    size_t length = strlen(suggestion->typed);
    size_t distance = edit_distance(suggestion->typed, name);
    bool is_abbreviation = length >= 3 && strncasecmp(suggestion->typed, name, length) == 0;
    bool is_close = is_abbreviation || distance <= (length + 1) / 3;
    if (is_close && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}
