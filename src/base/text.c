#include "base/text.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"

size_t text_decode(const void *bytes, size_t size, uint32_t *character) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *byte = bytes;
    if (size == 0)
        return 0;
    if (byte[0] < 0x80) {
        *character = byte[0];
        return 1;
    }
    size_t length = __builtin_clz(~((uint32_t)byte[0] << 24)); /* Its leading ones. */
    if (length < 2 || length > 4 || length > size)
        return 0;
    uint32_t value = byte[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((byte[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (byte[i] & 0x3f);
    }
    bool surrogate = value >= 0xd800 && value <= 0xdfff;
    if (value < smallest[length] || value > 0x10ffff || surrogate)
        return 0;
    *character = value;
    return length;
}

static bool is_printable(uint32_t character) {
    static const struct {
        uint32_t first, last;
    } controls[] = {
        {0x00, 0x1f},     /* C0 */
        {0x7f, 0x9f},     /* DEL and C1 */
        {0x061c, 0x061c}, /* Arabic letter mark */
        {0x200e, 0x200f}, /* Direction marks */
        {0x2028, 0x202e}, /* Line and paragraph separators, embeddings and overrides */
        {0x2066, 0x2069}, /* Isolates */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(controls); i++)
        if (character >= controls[i].first && character <= controls[i].last)
            return false;
    return true;
}

/* Returns 0 where the first byte needs an escape. */
static size_t printable_length(const char *bytes, size_t size) {
    uint32_t character;
    size_t length = text_decode(bytes, size, &character);
    return length && is_printable(character) ? length : 0;
}

/* The characters of `special` get a backslash. */
static void put_escaped(FILE *out, const char *bytes, size_t size, const char *special) {
    static const char letters[256] = {['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    for (size_t i = 0; i < size;) {
        uint8_t byte = bytes[i];
        size_t length = printable_length(bytes + i, size - i);
        if (length && !strchr(special, byte))
            fwrite(bytes + i, 1, length, out);
        else if (length)
            fprintf(out, "\\%c", byte);
        else if (letters[byte])
            fprintf(out, "\\%c", letters[byte]);
        else
            fprintf(out, "\\x%02x", byte);
        i += length ? length : 1;
    }
}

char *text_escape_bytes(const void *bytes, size_t size) {
    char *text;
    size_t length;
    FILE *out = alloc_checked(open_memstream(&text, &length));
    put_escaped(out, bytes, size, "");
    return alloc_checked(fclose(out) == 0 ? text : NULL);
}

char *text_escape(const char *text) {
    return text_escape_bytes(text, strlen(text));
}

static void put_word(FILE *out, const char *word, bool is_first) {
    size_t size = strlen(word);
    AUTO_FREE char *escaped = text_escape(word);
    bool is_assignment = is_first && strchr(word, '=');
    if (strcmp(escaped, word) != 0) {
        fputs("$'", out);
        put_escaped(out, word, size, "\\'");
        fputc('\'', out);
    } else if (size && !is_assignment && !strpbrk(word, " !\"#$&'()*;<>?[\\]^`{|}~")) {
        fputs(word, out);
    } else {
        fputc('\'', out);
        for (size_t i = 0; i < size; i++)
            if (word[i] == '\'')
                fputs("'\\''", out);
            else
                fputc(word[i], out);
        fputc('\'', out);
    }
}

char *text_quote_command(const char *const *words, size_t count) {
    char *text;
    size_t length;
    FILE *out = alloc_checked(open_memstream(&text, &length));
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            fputc(' ', out);
        put_word(out, words[i], i == 0);
    }
    return alloc_checked(fclose(out) == 0 ? text : NULL);
}

char *text_path_operand(const char *path) {
    return alloc_printf("%s%s", *path == '-' ? "./" : "", path);
}

size_t text_order_mark_bytes(const char *text) {
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

char *text_signal_name(int signal) {
    const char *name = sigabbrev_np(signal);
    if (name)
        return alloc_printf("SIG%s", name);
    if (signal == SIGRTMIN)
        return alloc_printf("SIGRTMIN");
    if (signal > SIGRTMIN && signal <= SIGRTMAX)
        return alloc_printf("SIGRTMIN+%d", signal - SIGRTMIN);
    return alloc_printf("signal %d", signal);
}

char *text_wait_status(int status) {
    if (WIFEXITED(status))
        return alloc_printf("exited with status %d", WEXITSTATUS(status));
    AUTO_FREE char *name = text_signal_name(WTERMSIG(status));
    return alloc_printf("was killed by %s", name);
}
