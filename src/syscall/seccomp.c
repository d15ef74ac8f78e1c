#include "syscall/seccomp.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct seccomp_stack {
    struct seccomp_stack *below;
    unsigned users;
    size_t length;
    struct sock_filter code[];
};

struct seccomp_stack *seccomp_push(struct seccomp_stack *below, const struct sock_filter *code,
                                   size_t length) {
    struct seccomp_stack *stack = alloc_zeroed(sizeof *stack + length * sizeof *code);
    *stack = (struct seccomp_stack){.below = below, .users = 1, .length = length};
    memcpy(stack->code, code, length * sizeof *code);
    return stack;
}

struct seccomp_stack *seccomp_hold(struct seccomp_stack *stack) {
    if (stack)
        stack->users++;
    return stack;
}

void seccomp_release(struct seccomp_stack *stack) {
    while (stack && --stack->users == 0) {
        struct seccomp_stack *below = stack->below;
        free(stack);
        stack = below;
    }
}

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right) {
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << right % 32;
    case BPF_RSH:
        return left >> right % 32;
    default:
        return -left;
    }
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t left, uint32_t right) {
    unsigned test = BPF_OP(step->code);
    if (test == BPF_JA)
        return step->k;
    bool holds = (test == BPF_JEQ && left == right) || (test == BPF_JGT && left > right) ||
                 (test == BPF_JGE && left >= right) || (test == BPF_JSET && (left & right));
    return holds ? step->jt : step->jf;
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call,
                     const uint32_t *memory) {
    uint32_t word;
    switch (BPF_MODE(step->code)) {
    case BPF_ABS:
        memcpy(&word, (const char *)call + (step->k & -sizeof word) % sizeof *call, sizeof word);
        return word;
    case BPF_MEM:
        return memory[step->k % BPF_MEMWORDS];
    case BPF_LEN:
        return sizeof *call;
    default:
        return step->k;
    }
}

static uint32_t run(const struct seccomp_stack *filter, const struct seccomp_data *call) {
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (size_t at = 0; at < filter->length; at++) {
        const struct sock_filter *step = &filter->code[at];
        unsigned class = BPF_CLASS(step->code);
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        if (class == BPF_LD || class == BPF_LDX)
            *(class == BPF_LD ? &a : &x) = load(step, call, memory);
        else if (class == BPF_ST || class == BPF_STX)
            memory[step->k % BPF_MEMWORDS] = class == BPF_ST ? a : x;
        else if (class == BPF_ALU && BPF_OP(step->code) == BPF_DIV && operand == 0)
            break;
        else if (class == BPF_ALU)
            a = calculate(BPF_OP(step->code), a, operand);
        else if (class == BPF_JMP)
            at += jump_distance(step, a, operand);
        else if (class == BPF_RET)
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        else if (BPF_MISCOP(step->code) == BPF_TAX)
            x = a;
        else
            a = x;
    }
    return SECCOMP_RET_KILL_THREAD;
}

/* The lowest action prevails, and of equal ones the newest filter's. */
uint32_t seccomp_judge(const struct seccomp_stack *stack, const struct seccomp_data *call) {
    uint32_t verdict = SECCOMP_RET_ALLOW;
    for (; stack; stack = stack->below) {
        uint32_t own = run(stack, call);
        if ((int32_t)(own & SECCOMP_RET_ACTION_FULL) < (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
            verdict = own;
    }
    return verdict;
}
