#include "engine/call_rules.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/debug.h"
#include "syscall/kinds.h"
#include "syscall/table.h"

/* The hooks whose work the runtime can do, or leave until its records are read. */
static const uint8_t hook_policies[SYSCALL_HOOKS] = {
    [HOOK_NONE] = POLICY_PLAIN,
    [HOOK_READ] = POLICY_READ,
    [HOOK_WRITE] = POLICY_WRITE,
    [HOOK_TIMED_WAIT] = POLICY_POLL,
    [HOOK_YIELD] = POLICY_YIELD,
    [HOOK_CLOSE] = POLICY_CLOSE,
    [HOOK_DUP] = POLICY_DUP,
    [HOOK_MMAP] = POLICY_MAP,
    [HOOK_BRK] = POLICY_BREAK,
    [HOOK_MUNMAP] = POLICY_RANGE,
    [HOOK_SIGACTION] = POLICY_PLAIN,
    [HOOK_SET_TID_ADDRESS] = POLICY_PLAIN,
    [HOOK_SIGRETURN] = POLICY_SIGRETURN,
    [HOOK_GET_CPU] = POLICY_PLAIN,
};

#define WHEN(argument, value) .conditions = {{UINT32_MAX, value}}, .condition_arguments = {argument}

/* Where only some calls of a hook, or some of their arguments, can do without it. */
static const struct call_rule exceptions[] = {
    {.number = SYS_open, .policy = POLICY_OPEN, .operand = 0},
    {.number = SYS_openat, .policy = POLICY_OPEN, .operand = 1},
    {.number = SYS_copy_file_range, .policy = POLICY_FILE, .operand = 2},
    {.number = SYS_ftruncate, .policy = POLICY_FILE},
    {.number = SYS_ioctl, .policy = POLICY_FILE, WHEN(1, FICLONE)},
    {.number = SYS_fcntl, .policy = POLICY_DUP, WHEN(1, F_DUPFD)},
    {.number = SYS_fcntl, .policy = POLICY_DUP, WHEN(1, F_DUPFD_CLOEXEC)},
    {.number = SYS_mprotect, .policy = POLICY_RANGE},
    {.number = SYS_madvise, .policy = POLICY_RANGE, WHEN(2, MADV_DONTNEED)},
    {.number = SYS_connect, .policy = POLICY_NONBLOCKING},
    {.number = SYS_getrandom, .policy = POLICY_SHORT, .operand = 1},
    {.number = SYS_prlimit64, .policy = POLICY_QUERY, .operand = 2, WHEN(1, RLIMIT_STACK)},
    {.number = SYS_wait4,
     .policy = POLICY_PLAIN,
     .conditions = {{WNOHANG, WNOHANG}},
     .condition_arguments = {2}},
    {.number = SYS_kill, .policy = POLICY_KILL},
    {.number = SYS_tkill, .policy = POLICY_KILL},
    {.number = SYS_tgkill, .policy = POLICY_KILL, .operand = 1},
    {.number = SYS_rt_sigprocmask, .policy = POLICY_MASK},
    {.number = SYS_rt_sigaction, .policy = POLICY_NEVER, WHEN(0, SIGTRAP)},
    {.number = SYS_rt_sigaction, .policy = POLICY_NEVER, WHEN(0, SIGSEGV)},
};

struct builder {
    struct runtime_shared *shared;
    uint16_t rules, outputs;
};

static void describe_arguments(struct call_rule *rule, const struct syscall_form *form) {
    for (size_t i = 0; i < form->argument_count; i++) {
        enum syscall_kind kind = rule->kinds[i] = form->arguments[i];
        rule->displayed |= (kind >= STRING && kind < FIRST_OUTPUT_KIND) << i;
        rule->is_indirect |= kind == VECTOR_IN || kind == MESSAGE_IN;
        if (kind == MESSAGE_FLAGS)
            rule->flags = i;
        if (kind == TIMEOUT_MS || kind == TIME_LIMIT)
            rule->timeout = i;
        if (kind == WAIT_MASK)
            rule->mask = i;
    }
    rule->is_batch = rule->flags && rule->kinds[1] == POINTER;
    rule->is_indirect |= rule->is_batch;
}

/* What EFAULT and EINTR leave behind does not matter: the runtime gives those to the supervisor. */
static bool add_output(struct builder *builder, struct call_rule *rule,
                       const struct syscall_output *output) {
    enum {
        DIRECT = 1 << SHAPE_FIXED | 1 << SHAPE_ARRAY | 1 << SHAPE_BITMAP | 1 << SHAPE_MEASURED |
                 1 << SHAPE_ADDRESS,
        INDIRECT = 1 << SHAPE_VECTOR | 1 << SHAPE_MESSAGE | 1 << SHAPE_MESSAGES,
    };
    if (!((DIRECT | INDIRECT) >> output->shape & 1) || (output->traits & OUTPUT_IN_PLACE) ||
        output->size > UINT16_MAX || (output->shape == SHAPE_MEASURED && output->unit != 1))
        return false;
    bool is_narrow = rule->kinds[output->count] == INT || rule->kinds[output->count] == UINT;
    rule->is_indirect |= INDIRECT >> output->shape & 1;
    ASSERT(rule->first_output + rule->output_count < MOST_OUTPUTS);
    builder->shared->outputs[rule->first_output + rule->output_count++] = (struct call_output){
        .members = output->members,
        .size = output->size,
        .unit = output->unit,
        .shape = output->shape,
        .traits = output->traits | (is_narrow ? OUTPUT_HAS_NARROW_COUNT : 0),
        .argument = output->argument,
        .count = output->count,
    };
    return true;
}

static enum call_policy derive_policy(const struct call_rule *rule,
                                      const struct syscall_form *form) {
    unsigned flags = form->rows[form->depth - 1]->flags;
    enum syscall_hook hook = flags & SYSCALL_UNHOOKED ? HOOK_NONE : form->rows[0]->hook;
    if (hook == HOOK_TIMED_WAIT && rule->kinds[0] == FD)
        return POLICY_WAIT;
    if (hook != HOOK_NONE || !(flags & SYSCALL_BLOCKS))
        return hook_policies[hook];
    if (flags & SYSCALL_SLEEPS)
        return POLICY_SLEEP;
    bool receives = rule->flags || rule->kinds[1] == ADDRESS_OUT;
    return receives ? POLICY_READ : POLICY_NEVER;
}

/* `rule` has its number and its conditions, and its policy if that is not to be derived. */
static void add_rule(struct builder *builder, struct call_rule rule,
                     const struct syscall_form *form, bool derives) {
    const struct syscall_row *last = form->rows[form->depth - 1];
    describe_arguments(&rule, form);
    if (derives)
        rule.policy = derive_policy(&rule, form);
    rule.needs_hook = rule.policy == POLICY_DUP || rule.policy == POLICY_MAP ||
                      rule.policy == POLICY_RANGE || rule.policy == POLICY_BREAK ||
                      form->rows[0]->hook == HOOK_SET_TID_ADDRESS;
    rule.is_public = last->flags & SYSCALL_PUBLIC;
    if (last->refusal || (last->flags & (SYSCALL_STOPS | SYSCALL_GUESSED)))
        rule.policy = POLICY_NEVER;
    if (last->refusal == ENOSYS && (last->flags & SYSCALL_ROUTINE_REFUSAL))
        rule.policy = POLICY_ABSENT;
    rule.first_output = builder->outputs;
    for (size_t depth = 0; rule.policy && depth < form->depth; depth++)
        for (const struct syscall_output *output = form->rows[depth]->outputs;
             output < form->rows[depth]->outputs + SYSCALL_OUTPUTS && output->shape; output++)
            if (!add_output(builder, &rule, output))
                rule.policy = POLICY_NEVER;
    /* With a hook, no later rule is so wide that it needs this exception. */
    if (rule.policy == POLICY_NEVER && derives && (form->depth == 1 || form->rows[0]->hook))
        return;
    builder->outputs += rule.output_count;
    ASSERT(builder->rules + 2 < MOST_RULES);
    builder->shared->rules[++builder->rules] = rule;
    if (!builder->shared->first_rule[rule.number])
        builder->shared->first_rule[rule.number] = builder->rules;
}

/* Adds rules for the form's last row: one for each of its operations, and one for the others. */
// NOLINTNEXTLINE(misc-no-recursion): a call has at most SYSCALL_DEPTH rows.
static void add_rules(struct builder *builder, struct call_rule rule, struct syscall_form form) {
    const struct syscall_row *row = form.rows[form.depth - 1];
    const struct syscall_operations *operations = row->operations;
    if (row->flags & SYSCALL_STOPS)
        operations = NULL;
    for (size_t i = 0; operations && i < operations->known.count; i++) {
        struct call_rule narrower = rule;
        struct syscall_form deeper = form;
        narrower.conditions[form.depth - 1] =
            (struct call_condition){~operations->modifiers, operations->known.rows[i].key};
        narrower.condition_arguments[form.depth - 1] = operations->argument;
        syscall_form_add(&deeper, &operations->known.rows[i]);
        add_rules(builder, narrower, deeper);
    }
    if (operations && operations->otherwise)
        syscall_form_add(&form, operations->otherwise);
    add_rule(builder, rule, &form, true);
}

void call_rules_build(struct runtime_shared *shared) {
    struct builder builder = {shared, 0, 0};
    for (unsigned number = 0; number < RULE_NUMBERS; number++) {
        struct syscall_form form;
        bool is_covered = !syscall_row(number);
        for (const struct call_rule *rule = exceptions;
             rule < exceptions + ARRAY_LENGTH(exceptions); rule++) {
            if (rule->number != number)
                continue;
            struct syscall_call call = {.number = number};
            call.arguments[rule->condition_arguments[0]] = rule->conditions[0].key;
            syscall_form_find(&form, &call);
            add_rule(&builder, *rule, &form, false);
            is_covered |= !rule->conditions[0].mask;
        }
        if (is_covered)
            continue;
        form = (struct syscall_form){0};
        syscall_form_add(&form, syscall_row(number));
        add_rules(&builder, (struct call_rule){.number = number}, form);
    }
    shared->rules[builder.rules + 1].number = RULE_NUMBERS;
}
