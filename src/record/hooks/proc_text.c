#include "record/hooks/proc_text.h"

#include <ctype.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "record/state/identity.h"
#include "record/state/limits.h"

/* One line, from the end of its key. */
struct field {
    const struct thread *owner;
    const char *text, *value;
    int length;
    FILE *out;
};

static void put_tracer(const struct field *field) {
    const struct thread *tracer = field->owner->tracing.tracer;
    AUTO_FREE char *status = tracer ? thread_read_status(tracer) : NULL;
    AUTO_FREE char *own = tracer ? thread_read_status(field->owner) : NULL;
    /* The text is from the pid namespace in which the thread has that id. */
    pid_t id = identity_in_status(field->text, "\nNSpid:", 0);
    size_t depth = 0, deepest = tracer ? field->owner->tracing.tracer_depth : 0;
    while (depth <= deepest && identity_in_status(own, "\nNSpid:", depth) != id)
        depth++;
    fprintf(field->out, "%d", depth <= deepest ? identity_in_status(status, "\nNSpid:", depth) : 0);
}

/* To the kernel, any thread that waits for its turn is stopped by a tracer. */
static char native_state(const struct thread *owner, char state) {
    if (state != 't' || owner->tracing.is_halted || owner->tracing.is_listening)
        return state;
    return owner->state == THREAD_STOPPED ? 'T' : 'R';
}

static void put_state(const struct field *field) {
    char state = native_state(field->owner, *field->value);
    if (state == *field->value)
        fwrite(field->value, 1, field->length, field->out);
    else
        fputs(state == 'T' ? "T (stopped)" : "R (running)", field->out);
}

static void put_no_new_privs(const struct field *field) {
    fprintf(field->out, "%d", field->owner->no_new_privs);
}

static void put_seccomp(const struct field *field) {
    int mode = field->owner->is_strict ? SECCOMP_MODE_STRICT : SECCOMP_MODE_DISABLED;
    fprintf(field->out, "%d",
            thread_count_filters(field->owner, field->text) ? SECCOMP_MODE_FILTER : mode);
}

static void put_filters(const struct field *field) {
    fprintf(field->out, "%lu", thread_count_filters(field->owner, field->text));
}

/* The text may have been read by an injected call, with signals blocked. */
static void put_blocked(const struct field *field) {
    uint64_t mask = strtoull(field->value, NULL, 16);
    task_ptrace(field->owner->task, PTRACE_GETSIGMASK, sizeof mask, &mask);
    fprintf(field->out, "%016lx", mask & ~field->owner->call.muffled);
}

static void put_ignored(const struct field *field) {
    fprintf(field->out, "%016lx",
            strtoul(field->value, NULL, 16) | field->owner->process->ignored_traps);
}

static bool is_allowed(const struct field *field, int cpu) {
    return cpu < CPU_SETSIZE && CPU_ISSET(cpu, &field->owner->affinity);
}

/* It keeps the kernel's number of digits, and its commas. */
static void put_cpu_mask(const struct field *field) {
    int cpu = 0;
    for (int i = 0; i < field->length; i++)
        cpu += field->value[i] == ',' ? 0 : 4;
    for (int i = 0; i < field->length; i++) {
        unsigned digit = 0;
        for (int bit = 0; field->value[i] != ',' && bit < 4; bit++)
            digit = digit << 1 | is_allowed(field, --cpu);
        fprintf(field->out, field->value[i] == ',' ? "," : "%x", digit);
    }
}

static void put_cpu_list(const struct field *field) {
    const char *separator = "";
    for (int first = 0, end; first < CPU_SETSIZE; first = end + 1) {
        for (end = first; is_allowed(field, end);)
            end++;
        if (end == first)
            continue;
        fprintf(field->out, "%s%d", separator, first);
        if (end > first + 1)
            fprintf(field->out, "-%d", end - 1);
        separator = ",";
    }
}

static const struct {
    const char *key;
    void (*put)(const struct field *field);
} fields[] = {
    {"State:\t", put_state},
    {"TracerPid:\t", put_tracer},
    {"NoNewPrivs:\t", put_no_new_privs},
    {"Seccomp:\t", put_seccomp},
    {"Seccomp_filters:\t", put_filters},
    {"SigBlk:\t", put_blocked},
    {"SigIgn:\t", put_ignored},
    {"Cpus_allowed:\t", put_cpu_mask},
    {"Cpus_allowed_list:\t", put_cpu_list},
};

static bool edit_status_line(struct field line) {
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        int length = (int)strlen(fields[i].key);
        if (strncmp(line.value, fields[i].key, length) != 0)
            continue;
        fputs(fields[i].key, line.out);
        line.value += length;
        line.length -= length;
        fields[i].put(&line);
        return true;
    }
    return false;
}

enum { NAME_COLUMNS = 26, LIMIT_COLUMNS = 21, UNIT_COLUMN = NAME_COLUMNS + 2 * LIMIT_COLUMNS };

static void put_limit(FILE *out, rlim_t limit) {
    if (limit == RLIM_INFINITY)
        fprintf(out, "%-*s", LIMIT_COLUMNS, "unlimited");
    else
        fprintf(out, "%-*lu", LIMIT_COLUMNS, limit);
}

static bool edit_limits_line(struct field line) {
    for (int resource = 0; resource < RLIM_NLIMITS && line.length >= UNIT_COLUMN; resource++) {
        const char *name =
            limits_pretends(line.owner->process, resource) ? limits_name(resource) : NULL;
        if (!name || strncmp(line.value, name, strlen(name)) != 0)
            continue;
        fwrite(line.value, 1, NAME_COLUMNS, line.out);
        put_limit(line.out, line.owner->process->limits.of[resource].rlim_cur);
        put_limit(line.out, line.owner->process->limits.of[resource].rlim_max);
        fwrite(line.value + UNIT_COLUMN, 1, line.length - UNIT_COLUMN, line.out);
        return true;
    }
    return false;
}

/* The state follows the name, which can hold any character. */
static char *edit_stat(const struct thread *owner, const char *text) {
    char *edited = alloc_printf("%s", text), *name_end = strrchr(edited, ')');
    if (name_end && name_end[1])
        name_end[2] = native_state(owner, name_end[2]);
    return edited;
}

char *proc_text_edit(const struct thread *owner, const char *text) {
    if (isdigit((unsigned char)*text))
        return edit_stat(owner, text);
    char *edited = NULL;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&edited, &size));
    for (const char *start = text, *end; (end = strchr(start, '\n')); start = end + 1) {
        struct field line = {owner, text, start, (int)(end - start), out};
        if (!edit_status_line(line) && !edit_limits_line(line))
            fwrite(start, 1, line.length, out);
        fputc('\n', out);
    }
    fclose(out);
    return alloc_checked(edited);
}
