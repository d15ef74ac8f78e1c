/* log.h: reprise's own messages, on stderr. */
#pragma once

/* Prints each line of the message behind "reprise: ". Control characters and bytes that are not
 * UTF-8 are escaped, so that a name chosen by the program cannot drive the terminal. */
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2)));
