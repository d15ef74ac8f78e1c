/* stack_copy.h: enough of a thread to print its backtrace after its process has gone.
 * Taking one is cheap, and it holds no pointers, so it can be in memory that processes share. */
#pragma once

#include "tracee/task.h"

enum { STACK_COPY_BYTES = 32768, STACK_COPY_MAPPINGS = 2048, STACK_COPY_NAME_BYTES = 128 << 10 };

struct stack_copy {
    struct tracefmt_registers registers;
    tracee_address stack_start;
    uint64_t stack_size;
    uint8_t stack[STACK_COPY_BYTES];
    size_t mapping_count;
    struct stack_copy_mapping {
        uint64_t start, end, offset;
        struct tracefmt_content content;
        size_t name; /* An offset in `names`. */
    } mappings[STACK_COPY_MAPPINGS];
    char names[STACK_COPY_NAME_BYTES];
};

void stack_copy_take(struct stack_copy *copy, struct task *task);

/* `files` is the trace that the task was being recorded into, and `trace` its folder. */
void stack_copy_log_backtrace(const struct stack_copy *copy, struct tracefmt_reader *files,
                              const char *trace);
