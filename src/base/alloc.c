#include "base/alloc.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

void *alloc_checked(void *pointer) {
    if (!pointer) {
        error_set(ENOMEM, "out of memory");
        fprintf(stderr, "reprise: %s\n", error_message());
        _exit(EXIT_REPRISE_FAILED);
    }
    return pointer;
}

void *alloc_zeroed(size_t size) {
    return alloc_checked(calloc(1, size ? size : 1));
}

void *alloc_copy(const void *bytes, size_t size) {
    void *copy = alloc_checked(malloc(size ? size : 1));
    return size ? memcpy(copy, bytes, size) : copy;
}

char *alloc_vprintf(const char *format, va_list arguments) {
    char *text;
    return alloc_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *alloc_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    return text;
}

void release_memory(void *variable) {
    free(*(void **)variable);
}

void release_descriptor(const int *variable) {
    if (*variable >= 0)
        close(*variable);
}
