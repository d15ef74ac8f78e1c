/* log.h: reprise's own messages, on stderr. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Prints each line of the message behind "reprise: ". Control characters and bytes that are not
 * UTF-8 are escaped, so that a name chosen by the program cannot drive the terminal. */
void log_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* While waiting is not allowed, what finds no room is queued for a later flush. That returns
 * whether the queue is now empty. */
void log_allow_waiting(bool is_allowed);
bool log_flush(void);

/* From now on messages go to the terminal, which may be NULL, or failing that to the file. Either
 * is opened only while there is something to write. It takes over the paths. */
void log_divert(char *terminal, char *file);

/* Passes on the whole lines that another of reprise's processes has logged. */
void log_relay(const char *lines, size_t size);
