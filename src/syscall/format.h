/* format.h: prints the system call of an event, on one line that is safe on a terminal.
 * What a pointer refers to comes from the event's effects. Without them its address is shown. */
#pragma once

#include <stdio.h>
#include <tracefmt.h>

/* openat(AT_FDCWD, "notes", O_RDONLY) */
void syscall_print_call(FILE *out, const struct tracefmt_event *event);

/* 3, 0x7f0000001000 or -ENOENT (No such file or directory) */
void syscall_print_result(FILE *out, const struct tracefmt_event *event);

/* "ENOENT" or "ERESTARTSYS". NULL for a success, or an error that has no name. */
const char *syscall_error_name(int64_t result);
