#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

void log_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("reprise: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}
