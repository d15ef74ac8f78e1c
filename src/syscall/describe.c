#include "syscall/describe.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/vec.h"
#include "syscall/display.h"
#include "syscall/effects.h"
#include "syscall/format.h"
#include "syscall/values.h"

enum { RAX, RCX, RDX, RBX };

/* A string that is built with stdio. */
struct line {
    FILE *out;
    char *text;
    size_t length;
};

static FILE *line_start(struct line *line) {
    line->out = alloc_checked(open_memstream(&line->text, &line->length));
    return line->out;
}

static char *line_finish(struct line *line) {
    return alloc_checked(fclose(line->out) == 0 ? line->text : NULL);
}

/* The image's data is the executable's path and then its arguments. */
static void print_command(FILE *out, const struct tracefmt_effect *image) {
    AUTO_FREE char *strings = alloc_zeroed(image->size + 1);
    if (image->size > 0)
        memcpy(strings, image->data, image->size);
    VEC(const char *) words = {0};
    for (size_t i = strlen(strings) + 1; i < image->size; i += strlen(strings + i) + 1)
        vec_push(&words, strings + i);
    AUTO_FREE char *command = text_quote_command(words.items, words.count);
    vec_free(&words);
    fputs(command, out);
}

static void print_start(FILE *out, const struct tracefmt_event *event) {
    const struct tracefmt_effect *image = effect_find(event, TRACEFMT_EFFECT_IMAGE);
    fputs(image ? "started: " : "started", out);
    if (image)
        print_command(out, image);
}

static void print_syscall(FILE *out, const struct tracefmt_event *event) {
    if (event->kind == TRACEFMT_EVENT_SYSCALL_EXIT)
        fputs("... ", out);
    syscall_print_call(out, event);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY) {
        fputs(" ...", out);
        return;
    }
    fputs(" = ", out);
    syscall_print_result(out, event);
    const struct tracefmt_effect *image = effect_find(event, TRACEFMT_EFFECT_IMAGE);
    if (image) {
        bool is_outside = image->image.flags & TRACEFMT_IMAGE_UNRECORDED;
        fputs(is_outside ? ", now running outside the recording: " : ", now running: ", out);
        print_command(out, image);
    }
}

/* Which register an instruction such as rdrand set shows only against the registers before it. */
static void print_changes(FILE *out, const struct tracefmt_registers *before,
                          const struct tracefmt_registers *after) {
    const char *separator = " = ";
    for (size_t i = 0; i < ARRAY_LENGTH(after->general); i++) {
        uint64_t value;
        const char *name = effect_register(after, i, &value);
        if (value != before->general[i]) {
            fprintf(out, "%s%s %#" PRIx64, separator, name, value);
            separator = ", ";
        }
    }
}

static void print_instruction(FILE *out, const struct tracefmt_event *event) {
    struct tracefmt_registers after;
    fputs(event_instruction_name(event->code), out);
    if (event->code == TRACEFMT_CPUID && event->registers)
        fprintf(out, "(%#x, %#x)", (uint32_t)event->registers->general[RAX],
                (uint32_t)event->registers->general[RCX]);
    fprintf(out, " at %#" PRIx64, event->pc);
    if (!effect_registers(effect_find(event, TRACEFMT_EFFECT_REGISTERS), &after))
        return;
    uint32_t eax = after.general[RAX], ebx = after.general[RBX];
    uint32_t ecx = after.general[RCX], edx = after.general[RDX];
    uint64_t pair = (uint64_t)edx << 32 | eax;
    if (event->code == TRACEFMT_RDTSC || event->code == TRACEFMT_RDTSCP)
        fprintf(out, " = %" PRIu64, pair);
    else if (event->code == TRACEFMT_XGETBV)
        fprintf(out, " = %#" PRIx64, pair);
    else if (event->code == TRACEFMT_CPUID)
        fprintf(out, " = eax %#x, ebx %#x, ecx %#x, edx %#x", eax, ebx, ecx, edx);
    else if (event->registers)
        print_changes(out, event->registers, &after);
}

static void print_cause(FILE *out, const siginfo_t *info) {
    int number = info->si_signo, code = info->si_code;
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    if (code == SI_USER || code == SI_TKILL || code == SI_QUEUE)
        fprintf(out, ", sent by %d", info->si_pid);
    else if (code == SI_TIMER)
        fputs(", from a timer", out);
    else if (code > 0 && code != SI_KERNEL && is_fault)
        fprintf(out, ", for address %#" PRIxPTR, (uintptr_t)info->si_addr);
    else if (code > 0 && code != SI_KERNEL && number == SIGCHLD)
        fprintf(out, ", for child %d", info->si_pid);
}

static void print_signal(FILE *out, const struct tracefmt_event *event) {
    AUTO_FREE char *name = text_signal_name((int)event->code);
    fprintf(out, "%s at %#" PRIx64, name, event->pc);
    const struct tracefmt_effect *effect = effect_find(event, TRACEFMT_EFFECT_SIGINFO);
    siginfo_t info;
    if (effect && effect->size >= sizeof info) {
        memcpy(&info, effect->data, sizeof info);
        print_cause(out, &info);
    }
    fprintf(out, ": %s", event_disposition_name(event->result));
}

static void print_preemption(FILE *out, const struct tracefmt_event *event) {
    if (event->reach == TRACEFMT_REACH_NOWHERE && !event->pc)
        fputs(effect_find(event, TRACEFMT_EFFECT_RESUME) ? "goes on from here" : "state is set",
              out);
    else
        fprintf(out, "preempted at %#" PRIx64, event->pc);
}

static void print_exit(FILE *out, const struct tracefmt_event *event) {
    AUTO_FREE char *ending = text_wait_status((int)event->result);
    fputs(event->result == -1 ? "left" : ending, out);
}

static void print_action(FILE *out, const struct tracefmt_event *event) {
    static void (*const printers[TRACEFMT_EVENT_KINDS])(FILE *, const struct tracefmt_event *) = {
        [TRACEFMT_EVENT_START] = print_start,
        [TRACEFMT_EVENT_SYSCALL] = print_syscall,
        [TRACEFMT_EVENT_SYSCALL_ENTRY] = print_syscall,
        [TRACEFMT_EVENT_SYSCALL_EXIT] = print_syscall,
        [TRACEFMT_EVENT_INSTRUCTION] = print_instruction,
        [TRACEFMT_EVENT_SIGNAL] = print_signal,
        [TRACEFMT_EVENT_PREEMPTION] = print_preemption,
        [TRACEFMT_EVENT_EXIT] = print_exit,
    };
    if (event->kind < TRACEFMT_EVENT_KINDS && printers[event->kind])
        printers[event->kind](out, event);
    else
        fputs(event_kind_name(event->kind), out);
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_NOTE) {
            AUTO_FREE char *note = text_escape_bytes(effect->data, effect->size);
            fprintf(out, "  [note: %s]", note);
        }
    }
}

char *event_describe_action(const struct tracefmt_event *event) {
    struct line line;
    print_action(line_start(&line), event);
    return line_finish(&line);
}

const char event_heading[] = "  EVENT     TID     SECONDS      TICKS  ACTION";

char *event_describe(const struct tracefmt_event *event) {
    struct line line;
    FILE *out = line_start(&line);
    char seconds[32] = "-", ticks[32];
    if (event->wall_ns)
        snprintf(seconds, sizeof seconds, "%" PRIu64 ".%06" PRIu64, event->wall_ns / 1000000000,
                 event->wall_ns / 1000 % 1000000);
    snprintf(ticks, sizeof ticks, "+%" PRIu64, event->ticks);
    fprintf(out, "%7" PRIu64 " %7" PRIu32 " %11s %10s  ", event->number, event->task, seconds,
            ticks);
    print_action(out, event);
    return line_finish(&line);
}

char *event_describe_registers(const struct tracefmt_registers *registers) {
    struct line line;
    FILE *out = line_start(&line);
    for (size_t i = 0; i < EFFECT_REGISTER_COUNT; i++) {
        uint64_t value;
        const char *name = effect_register(registers, i, &value);
        fprintf(out, "%s%s=%#" PRIx64, i ? " " : "", name, value);
    }
    return line_finish(&line);
}

char *event_describe_effect(const struct tracefmt_effect *effect) {
    const struct effect_layout *layout = effect_layout(effect->kind);
    struct line line;
    FILE *out = line_start(&line);
    fputs(layout->name, out);
    for (size_t i = 0; i < TRACEFMT_EFFECT_WORDS && layout->words[i].name; i++)
        fprintf(out, layout->words[i].notation == EFFECT_HEX ? " %s=%#" PRIx64 : " %s=%" PRIu64,
                layout->words[i].name, effect->words[i]);

    struct tracefmt_registers registers;
    if (effect_registers(effect, &registers)) {
        AUTO_FREE char *text = event_describe_registers(&registers);
        fprintf(out, " %s", text);
    } else if (layout->data == EFFECT_TEXT) {
        fputc(' ', out);
        values_print_quoted(out, effect->data, effect->size, false);
    } else if (layout->data == EFFECT_BYTES) {
        size_t shown = MIN(effect->size, (size_t)SYSCALL_DISPLAYED_DATA);
        fprintf(out, " size=%zu ", effect->size + effect->rest.size);
        values_print_quoted(out, effect->data, shown, shown < effect->size);
    } else if (effect->size > 0) {
        fprintf(out, " size=%zu", effect->size);
    }
    return line_finish(&line);
}
