#include "syscall/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "syscall/display.h"
#include "syscall/names.h"
#include "syscall/numbers.h"
#include "syscall/values.h"

struct printer {
    FILE *out;
    const struct tracefmt_event *event;
    struct syscall_form form;
};

struct span {
    const char *bytes; /* NULL if the event does not have them. */
    size_t size;
};

static bool is_own_write(const struct tracefmt_effect *effect) {
    return effect->kind == TRACEFMT_EFFECT_WRITE && effect->write.task == 0 && effect->size > 0;
}

static struct span find_input(const struct tracefmt_event *event, unsigned index) {
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_ARGUMENT && effect->argument.index == index)
            return (struct span){effect->size ? effect->data : "", effect->size};
    }
    return (struct span){0};
}

/* What a failed call leaves in a buffer is rarely its own, apart from a sleep's remainder. */
static struct span find_output(const struct tracefmt_event *event, tracee_address address,
                               enum syscall_kind kind) {
    if (syscall_failed(event->result) && (kind != TIME_OUT || event->result == -EFAULT))
        return (struct span){0};
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        uint64_t offset = address - effect->write.address;
        if (is_own_write(effect) && offset < effect->size)
            return (struct span){(const char *)effect->data + offset, effect->size - offset};
    }
    return (struct span){0};
}

static void print_data(FILE *out, struct span data, uint64_t whole_size) {
    size_t shown = MIN(data.size, (size_t)SYSCALL_DISPLAYED_DATA);
    values_print_quoted(out, data.bytes, shown, shown < whole_size);
}

/* The iovecs are not in the trace, but their data is: the writes that are nothing else. */
static bool print_scattered(const struct printer *printer, enum syscall_kind kind,
                            tracee_address address) {
    const struct tracefmt_event *event = printer->event;
    struct msghdr message = {0};
    struct span header = find_output(event, address, kind);
    if (kind == MESSAGE_OUT && header.size >= sizeof message)
        memcpy(&message, header.bytes, sizeof message);
    char bytes[SYSCALL_DISPLAYED_DATA];
    size_t size = 0;
    for (size_t i = 0; i < event->effect_count && event->result > 0; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        tracee_address target = effect->write.address;
        if (!is_own_write(effect) || target == address || target == (uintptr_t)message.msg_name ||
            target == (uintptr_t)message.msg_control)
            continue;
        size_t length = MIN(effect->size, sizeof bytes - size);
        memcpy(bytes + size, effect->data, length);
        size += length;
    }
    if (size > 0)
        print_data(printer->out, (struct span){bytes, size}, (uint64_t)event->result);
    return size > 0;
}

/* Returns false if the event does not say what the argument pointed to. */
static bool print_pointed_to(const struct printer *printer, unsigned index) {
    const struct tracefmt_event *event = printer->event;
    enum syscall_kind kind = printer->form.arguments[index];
    tracee_address address = event->arguments[index];
    if (kind == VECTOR_OUT || kind == MESSAGE_OUT)
        return print_scattered(printer, kind, address);
    struct span span =
        kind < FIRST_OUTPUT_KIND ? find_input(event, index) : find_output(event, address, kind);
    if (kind == DATA_OUT && event->result == 0 && event->kind != TRACEFMT_EVENT_SYSCALL_ENTRY)
        span = (struct span){"", 0};
    if (!span.bytes)
        return false;
    switch (kind) {
    case STRING:
    case STRING_OUT:
        values_print_quoted(printer->out, span.bytes, strnlen(span.bytes, span.size), false);
        return true;
    case DATA_IN:
        print_data(printer->out, span, (uint32_t)event->arguments[index + 1]);
        return true;
    case DATA_OUT:
        print_data(printer->out, span, span.size);
        return true;
    case VECTOR_IN:
    case MESSAGE_IN:
        print_data(printer->out, span, MAX(event->result, 0));
        return true;
    default:
        return values_print_structure(printer->out, kind, span.bytes, span.size);
    }
}

static void print_operation(const struct printer *printer, unsigned index) {
    const struct syscall_form *form = &printer->form;
    uint32_t code = (uint32_t)printer->event->arguments[index];
    for (size_t level = 1; level < form->depth; level++) {
        const struct syscall_operations *operations = form->rows[level - 1]->operations;
        if (operations->argument != index || !form->rows[level]->name)
            continue;
        uint32_t modifiers = code & operations->modifiers;
        fputs(form->rows[level]->name, printer->out);
        if (printer->event->code == __NR_futex)
            fprintf(printer->out, "%s%s", modifiers & FUTEX_PRIVATE_FLAG ? "_PRIVATE" : "",
                    modifiers & FUTEX_CLOCK_REALTIME ? "|FUTEX_CLOCK_REALTIME" : "");
        else if (modifiers)
            fprintf(printer->out, "|%#x", modifiers);
        return;
    }
    fprintf(printer->out, code < 0x1000 ? "%u" : "%#x", code);
}

static void print_argument(const struct printer *printer, unsigned index) {
    FILE *out = printer->out;
    enum syscall_kind kind = printer->form.arguments[index];
    uint64_t value = printer->event->arguments[index];
    if (names_print(out, kind, value))
        return;
    if (kind == OPERATION)
        print_operation(printer, index);
    else if (kind == DIRECTORY && (int)value == AT_FDCWD)
        fputs("AT_FDCWD", out);
    else if (kind == INT || kind == FD || kind == DIRECTORY || kind == TIMEOUT_MS)
        fprintf(out, "%d", (int)value);
    else if (kind == UINT)
        fprintf(out, "%u", (unsigned)value);
    else if (kind == LONG)
        fprintf(out, "%" PRId64, (int64_t)value);
    else if (kind == SIZE)
        fprintf(out, "%" PRIu64, value);
    else if (kind == MODE)
        fprintf(out, "%#o", (unsigned)value);
    else if (kind != HEX && value == 0)
        fputs("NULL", out);
    else if (kind == HEX || kind == POINTER || kind == TIME_LIMIT || kind == WAIT_MASK ||
             !print_pointed_to(printer, index))
        fprintf(out, "%#" PRIx64, value);
}

/* Unless open creates a file, its last argument is whatever the register held. */
static bool is_unused_mode(const struct printer *printer, unsigned index) {
    if (index == 0 || index + 1 < printer->form.argument_count ||
        printer->form.arguments[index] != MODE || printer->form.arguments[index - 1] != OPEN_FLAGS)
        return false;
    uint64_t flags = printer->event->arguments[index - 1];
    return !(flags & O_CREAT) && (flags & O_TMPFILE) != O_TMPFILE;
}

static struct syscall_call call_of(const struct tracefmt_event *event) {
    struct syscall_call call = {.number = event->code, .result = event->result};
    memcpy(call.arguments, event->arguments, sizeof call.arguments);
    return call;
}

void syscall_print_call(FILE *out, const struct tracefmt_event *event) {
    struct printer printer = {.out = out, .event = event};
    struct syscall_call call = call_of(event);
    syscall_form_find(&printer.form, &call);
    if (printer.form.depth > 0) {
        fprintf(out, "%s(", printer.form.rows[0]->name);
    } else {
        fprintf(out, "syscall_%" PRId64 "(", (int64_t)event->code);
        printer.form.argument_count = SYSCALL_ARGUMENTS;
        memset(printer.form.arguments, HEX, SYSCALL_ARGUMENTS);
    }
    for (unsigned i = 0; i < printer.form.argument_count && !is_unused_mode(&printer, i); i++) {
        if (i > 0)
            fputs(", ", out);
        print_argument(&printer, i);
    }
    fputc(')', out);
}

const char *syscall_error_name(int64_t result) {
    return syscall_failed(result) ? names_of_error((int)-result) : NULL;
}

void syscall_print_result(FILE *out, const struct tracefmt_event *event) {
    const struct syscall_row *row = syscall_row(event->code);
    const char *error = syscall_error_name(event->result);
    if (error) {
        const char *meaning = strerrordesc_np((int)-event->result);
        fprintf(out, "-%s (%s)", error, meaning ? meaning : "Interrupted by a signal");
    } else if (row && (row->flags & SYSCALL_RETURNS_ADDRESS) && !syscall_failed(event->result)) {
        fprintf(out, "%#" PRIx64, (uint64_t)event->result);
    } else {
        fprintf(out, "%" PRId64, event->result);
    }
}
