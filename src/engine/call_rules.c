#include "engine/call_rules.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "syscall/kinds.h"
#include "syscall/table.h"

#define RULE(name, how, argument, at, value)                                                       \
    {                                                                                              \
        .number = SYS_##name, .policy = (how), .length_argument = (argument),                      \
        .key_argument = (at), .key = (value)                                                       \
    }
#define CALL(name, policy, argument) RULE(name, policy, argument, NO_ARGUMENT, 0)
#define PLAIN(name) CALL(name, POLICY_PLAIN, 0)
#define WHEN(name, argument, value) RULE(name, POLICY_PLAIN, 0, argument, value)

// clang-format off
static const struct call_rule candidates[] = {
    CALL(read, POLICY_READ, 2), CALL(pread64, POLICY_READ, 2),
    CALL(write, POLICY_WRITE, 2), CALL(pwrite64, POLICY_WRITE, 2),
    CALL(copy_file_range, POLICY_FILE, 2), CALL(ftruncate, POLICY_FILE, 0),
    CALL(open, POLICY_OPEN, 0), CALL(openat, POLICY_OPEN, 1), CALL(close, POLICY_CLOSE, 0),
    CALL(getrandom, POLICY_SHORT, 1),

    CALL(mmap, POLICY_MAP, 0), CALL(munmap, POLICY_RANGE, 0), CALL(mprotect, POLICY_RANGE, 0),
    RULE(madvise, POLICY_RANGE, 0, 2, MADV_DONTNEED), PLAIN(brk), PLAIN(set_tid_address),

    PLAIN(clock_gettime), PLAIN(clock_getres), PLAIN(gettimeofday), PLAIN(time), PLAIN(times),
    PLAIN(getpid), PLAIN(gettid), PLAIN(getppid), PLAIN(getuid), PLAIN(geteuid), PLAIN(getgid),
    PLAIN(getegid), PLAIN(getpgrp), PLAIN(getcwd), PLAIN(uname), PLAIN(umask), PLAIN(sysinfo),
    PLAIN(getrusage), RULE(prlimit64, POLICY_QUERY, 2, 1, RLIMIT_STACK), PLAIN(set_robust_list),
    RULE(rt_sigaction, POLICY_NEVER, 0, 0, SIGTRAP), RULE(rt_sigaction, POLICY_NEVER, 0, 0, SIGSEGV),
    PLAIN(rt_sigaction), PLAIN(rt_sigprocmask),

    PLAIN(lseek), PLAIN(stat), PLAIN(fstat), PLAIN(lstat), PLAIN(newfstatat), PLAIN(statx),
    PLAIN(statfs), PLAIN(fstatfs), PLAIN(access), PLAIN(faccessat), PLAIN(faccessat2),
    PLAIN(readlink), PLAIN(readlinkat), PLAIN(getdents64), PLAIN(mkdir), PLAIN(mkdirat),
    PLAIN(rmdir), PLAIN(unlink), PLAIN(unlinkat), PLAIN(rename), PLAIN(renameat), PLAIN(renameat2),
    PLAIN(link), PLAIN(linkat), PLAIN(symlink), PLAIN(symlinkat), PLAIN(chmod), PLAIN(fchmod),
    PLAIN(fchmodat), PLAIN(chown), PLAIN(lchown), PLAIN(fchown), PLAIN(fchownat), PLAIN(utimensat),
    PLAIN(fadvise64), PLAIN(chdir), PLAIN(fchdir), PLAIN(getxattr), PLAIN(lgetxattr),
    PLAIN(fgetxattr), PLAIN(listxattr), PLAIN(llistxattr), PLAIN(flistxattr), PLAIN(setxattr),
    PLAIN(fsetxattr), PLAIN(pipe), PLAIN(pipe2), PLAIN(epoll_ctl),

    WHEN(futex, 1, FUTEX_WAKE_PRIVATE), WHEN(futex, 1, FUTEX_WAKE),
    WHEN(fcntl, 1, F_GETFD), WHEN(fcntl, 1, F_SETFD), WHEN(fcntl, 1, F_GETFL),
    WHEN(fcntl, 1, F_SETFL), WHEN(fcntl, 1, F_GETLK), WHEN(fcntl, 1, F_SETLK),
    WHEN(ioctl, 1, TCGETS), WHEN(ioctl, 1, TIOCGWINSZ), WHEN(ioctl, 1, FIOCLEX),
    WHEN(ioctl, 1, FIONBIO), RULE(ioctl, POLICY_FILE, 0, 1, FICLONE),
};
// clang-format on

_Static_assert(ARRAY_LENGTH(candidates) + 2 <= MOST_RULES, "the first and the last stay empty");

/* What EFAULT and EINTR leave behind does not matter: the runtime gives those to the supervisor. */
static bool add_output(struct call_rule *rule, const struct syscall_output *output) {
    bool by_result = output->shape == SHAPE_ARRAY && (output->traits & OUTPUT_BY_RESULT);
    if (rule->output_count == RULE_OUTPUTS || (output->shape != SHAPE_FIXED && !by_result) ||
        output->size > UINT16_MAX)
        return false;
    rule->outputs[rule->output_count++] = (struct call_output){
        .size = output->size,
        .unit = by_result ? output->unit : 0,
        .argument = output->argument,
        .limit_argument = output->count,
        .on_error = output->traits & OUTPUT_ON_ERROR,
        .if_positive = output->traits & OUTPUT_IF_POSITIVE,
    };
    return true;
}

static bool complete(struct call_rule *rule) {
    struct syscall_call call = {.number = rule->number};
    if (rule->key_argument != NO_ARGUMENT)
        call.arguments[rule->key_argument] = rule->key;
    struct syscall_form form;
    syscall_form_find(&form, &call);
    rule->data_argument = NO_ARGUMENT;
    rule->needs_hook = rule->policy == POLICY_MAP || rule->policy == POLICY_RANGE ||
                       rule->number == SYS_brk || rule->number == SYS_set_tid_address;
    for (size_t i = 0; i < form.argument_count; i++) {
        rule->strings |= (form.arguments[i] == STRING) << i;
        if (form.arguments[i] == DATA_IN && rule->policy == POLICY_WRITE)
            rule->data_argument = i;
    }
    for (size_t depth = 0; depth < form.depth; depth++)
        for (const struct syscall_output *output = form.rows[depth]->outputs;
             output < form.rows[depth]->outputs + SYSCALL_OUTPUTS && output->shape; output++)
            if (!add_output(rule, output))
                return false;
    return form.depth > 0 && !form.rows[form.depth - 1]->refusal;
}

size_t call_rules_build(struct runtime_shared *shared) {
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(candidates); i++) {
        struct call_rule rule = candidates[i];
        if (!complete(&rule))
            continue;
        shared->rules[++count] = rule;
        if (!shared->first_rule[rule.number])
            shared->first_rule[rule.number] = count;
    }
    shared->rules[count + 1].number = RULE_NUMBERS;
    return ARRAY_LENGTH(candidates) - count;
}
