/* memory.h: reads and writes a task's memory, whatever its protection. */
#pragma once

#include "tracee/task.h"

/* Returns how many leading bytes could be read. */
size_t memory_read(struct task *task, tracee_address address, void *bytes, size_t size);
int memory_read_all(struct task *task, tracee_address address, void *bytes, size_t size);
int memory_write(struct task *task, tracee_address address, const void *bytes, size_t size);

/* Gives the XXH3-64 of the leading bytes that can be read, and returns their number. */
uint64_t memory_hash(struct task *task, tracee_address address, uint64_t size, uint64_t *hash);

/* memory_read, for callbacks whose context is the task. */
size_t memory_read_callback(void *task, tracee_address address, void *bytes, size_t size);
