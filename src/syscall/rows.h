/* rows.h: the notation that rows_*.c are written in. Arguments are counted from 0.
 * A row is a name, the kinds of its arguments in braces, then any other members of syscall_row. */
#pragma once

#include <errno.h>

#include "base/alloc.h"
#include "syscall/kinds.h"
#include "syscall/numbers.h"
#include "syscall/table.h"

// clang-format off
#define CALL(call, ...) {.name = #call, .key = __NR_##call, .arguments = __VA_ARGS__}
#define OP(code, ...) {.name = #code, .key = (code), .arguments = __VA_ARGS__}
/* For a code that the oldest supported headers lack. */
#define NEW_OP(label, code, ...) {.name = #label, .key = (code), .arguments = __VA_ARGS__}
#define ROWS(array) {array, ARRAY_LENGTH(array)}

#define BLOCKS .flags = SYSCALL_BLOCKS
#define BLOCKS_ON_FD .flags = (SYSCALL_BLOCKS | SYSCALL_ON_DESCRIPTOR)
#define SLEEPS .flags = (SYSCALL_BLOCKS | SYSCALL_SLEEPS)
#define STOPS .flags = SYSCALL_STOPS
#define BLOCKS_AND_STOPS .flags = (SYSCALL_BLOCKS | SYSCALL_STOPS)
#define UNHOOKED .flags = SYSCALL_UNHOOKED
#define PUBLIC .flags = SYSCALL_PUBLIC
#define UNHOOKED_PUBLIC .flags = (SYSCALL_UNHOOKED | SYSCALL_PUBLIC)
#define RETURNS_ADDRESS .flags = SYSCALL_RETURNS_ADDRESS
#define REFUSED(error, why) .refusal = (error), .reason = (why)
#define REFUSED_QUIETLY(error, why) REFUSED(error, why), .flags = SYSCALL_ROUTINE_REFUSAL
#define UNIMPLEMENTED(error) REFUSED_QUIETLY(error, "x86-64 Linux does not implement it")
#define OTHERS_GET(error) \
    .otherwise = &(const struct syscall_row){REFUSED(error, "the operation is unknown to reprise")}

#define WRITES(...) .outputs = {__VA_ARGS__}
#define OUTPUT(form, index, how, ...) \
    {.shape = (form), .argument = (index), .traits = (how), __VA_ARGS__}
#define FIELD(type, member) .field = {offsetof(type, member), sizeof(((type *)0)->member)}

#define UPDATED (OUTPUT_ON_SUCCESS | OUTPUT_IS_READ)
#define UPDATED_ALWAYS (OUTPUT_ALWAYS | OUTPUT_IS_READ)
#define FILLED (OUTPUT_ON_SUCCESS | OUTPUT_BY_RESULT)

/* One object, with the given traits. */
#define OBJECT(index, type, how) OUTPUT(SHAPE_FIXED, index, how, .size = sizeof(type))
/* One object, every byte of which is written on success. */
#define OUT(index, type) OBJECT(index, type, OUTPUT_ON_SUCCESS)
/* One object that is read too, or written in part. */
#define IN_OUT(index, type) OBJECT(index, type, UPDATED)
/* As many objects as argument `length` says, with the given traits. */
#define ARRAY(index, length, type, how) \
    OUTPUT(SHAPE_ARRAY, index, how, .count = (length), .unit = sizeof(type))
/* The same, of which only those members are written. */
#define PARTS(index, length, type, how, written) \
    OUTPUT(SHAPE_ARRAY, index, how, .count = (length), .unit = sizeof(type), .members = (written))
/* As many bytes as the result says, up to argument `length`. */
#define BYTES(index, length) ARRAY(index, length, char, FILLED)
/* The same, spread over iovecs. */
#define VECTOR(index, length, how) OUTPUT(SHAPE_VECTOR, index, how, .count = (length))
/* Any part of a buffer whose size argument `length` points to, whatever the result. */
#define MEASURED(index, length, type) \
    OUTPUT(SHAPE_MEASURED, index, UPDATED_ALWAYS, .count = (length), .unit = sizeof(type))
// clang-format on

extern const struct syscall_rows syscall_file_rows, syscall_io_rows, syscall_ipc_rows,
    syscall_memory_rows, syscall_signal_rows, syscall_socket_rows, syscall_system_rows,
    syscall_task_rows, syscall_time_rows, syscall_refused_rows;
extern const struct syscall_operations syscall_ioctl_operations, syscall_prctl_operations,
    syscall_arch_prctl_operations;
