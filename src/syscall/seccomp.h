/* seccomp.h: what a stack of seccomp filters says of a call, worked out as the kernel would. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* A filter, with those that were installed before it. It is shared, and NULL is an empty stack. */
struct seccomp_stack;

/* Takes over the caller's hold on `below`. The kernel must have accepted the code. */
struct seccomp_stack *seccomp_push(struct seccomp_stack *below, const struct sock_filter *code,
                                   size_t length);
struct seccomp_stack *seccomp_hold(struct seccomp_stack *stack);
void seccomp_release(struct seccomp_stack *stack);

/* Returns the SECCOMP_RET_ value that prevails, with its data. */
uint32_t seccomp_judge(const struct seccomp_stack *stack, const struct seccomp_data *call);
