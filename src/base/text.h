/* text.h: turns bytes that a program chose, and numbers that the kernel chose, into text to show.
 * Every function that returns a string returns a new one, for the caller to free. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the length of the UTF-8 character that starts the `size` bytes, or 0 if none does. */
size_t text_decode(const void *bytes, size_t size, uint32_t *character);

/* Printable UTF-8 stays, backslashes too. Controls, bidirectional overrides and bytes that are not
 * UTF-8 become \n, \t, \r or \xNN, so the result is one line that cannot drive a terminal. */
char *text_escape(const char *text);
char *text_escape_bytes(const void *bytes, size_t size);

/* One line, as safe as text_escape's, from which bash reads the same words back. */
char *text_quote_command(const char *const *words, size_t count);

/* The path, in a form that no command takes for an option. */
char *text_path_operand(const char *path);

/* The length of the byte order mark that the text starts with, or 0. */
size_t text_order_mark_bytes(const char *text);

/* "SIGSEGV", "SIGRTMIN+2" or "signal 99". */
char *text_signal_name(int signal);

/* "exited with status 3" or "was killed by SIGSEGV". */
char *text_wait_status(int status);
