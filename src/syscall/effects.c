#include "syscall/effects.h"

#include <string.h>

#include "base/alloc.h"
#include "base/trace_error.h"

// clang-format off
#define COUNT(name) {name, EFFECT_DECIMAL}
#define BITS(name) {name, EFFECT_HEX}
// clang-format on
#define RANGE BITS("address"), COUNT("length")

static const struct effect_layout layouts[TRACEFMT_EFFECT_KINDS] = {
    [TRACEFMT_EFFECT_WRITE] = {"write", {BITS("address"), COUNT("task")}, .data = EFFECT_BYTES},
    [TRACEFMT_EFFECT_REGISTERS] = {"registers", .data = EFFECT_REGISTERS},
    [TRACEFMT_EFFECT_VECTOR_STATE] = {.name = "vector_state"},
    [TRACEFMT_EFFECT_MAP] = {"map",
                             .words = {RANGE, BITS("protection"), BITS("flags"), COUNT("object"),
                                       BITS("offset")},
                             .role = EFFECT_CHANGES_MAPPINGS},
    [TRACEFMT_EFFECT_UNMAP] = {"unmap", .words = {RANGE}, .role = EFFECT_CHANGES_MAPPINGS},
    [TRACEFMT_EFFECT_PROTECT] = {"protect", .words = {RANGE, BITS("protection"), BITS("withheld")},
                                 .role = EFFECT_CHANGES_MAPPINGS},
    [TRACEFMT_EFFECT_ADVISE] = {"advise", .words = {RANGE, COUNT("advice")},
                                .role = EFFECT_CHANGES_MAPPINGS},
    [TRACEFMT_EFFECT_REMAP] = {"remap",
                               .words = {RANGE, BITS("new_address"), COUNT("new_length"),
                                         BITS("flags")},
                               .role = EFFECT_CHANGES_MAPPINGS},
    [TRACEFMT_EFFECT_OBJECT] = {"object",
                                {COUNT("id"), COUNT("length"), BITS("flags"), BITS("content_low"),
                                 BITS("content_high")},
                                .data = EFFECT_TEXT},
    [TRACEFMT_EFFECT_OBJECT_WRITE] = {"object_write",
                                      {COUNT("object"), BITS("offset")},
                                      .data = EFFECT_BYTES},
    [TRACEFMT_EFFECT_OBJECT_RESIZE] = {"object_resize",
                                       .words = {COUNT("object"), COUNT("length")}},
    [TRACEFMT_EFFECT_OBJECT_DROP] = {"object_drop", .words = {COUNT("object")}},
    [TRACEFMT_EFFECT_OUTPUT] = {"output", .words = {COUNT("stream"), RANGE, BITS("hash")}},
    [TRACEFMT_EFFECT_OUTPUT_DATA] = {"output_data", {COUNT("stream")}, .data = EFFECT_BYTES},
    [TRACEFMT_EFFECT_SPAWN] = {"spawn",
                               {COUNT("task"), COUNT("process"), BITS("flags")},
                               .data = EFFECT_REGISTERS},
    [TRACEFMT_EFFECT_IMAGE] = {"image", {COUNT("task"), BITS("flags")}, .data = EFFECT_TEXT},
    [TRACEFMT_EFFECT_STACK_LIMIT] = {"stack_limit", .words = {BITS("address"), BITS("limit")}},
    [TRACEFMT_EFFECT_WATCH] = {"watch", .words = {RANGE, BITS("value")}},
    [TRACEFMT_EFFECT_VECTOR_CHECK] = {"vector_check", .words = {RANGE, BITS("hash")}},
    [TRACEFMT_EFFECT_REBIND] = {"rebind", .words = {RANGE, COUNT("object"), COUNT("task")}},
    [TRACEFMT_EFFECT_OBJECT_CLEAR] = {"object_clear",
                                      .words = {COUNT("object"), BITS("offset"), COUNT("length")}},
    [TRACEFMT_EFFECT_ARGUMENT] = {"argument",
                                  {COUNT("index")},
                                  .data = EFFECT_TEXT,
                                  .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_SIGINFO] = {.name = "siginfo", .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_NOTE] = {"note", .data = EFFECT_TEXT, .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_TIMING] = {"timing",
                                .words = {COUNT("entered"), COUNT("returned"), COUNT("turn")},
                                .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_CHAOS] = {"chaos", .words = {COUNT("seed")}, .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_ORIGIN] = {"origin", .words = {COUNT("event"), COUNT("wall_ns")},
                                .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_AUXV] = {.name = "auxv", .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_RESUME] = {"resume",
                                {COUNT("parent")},
                                .data = EFFECT_TEXT,
                                .role = EFFECT_ONLY_INFORMS},
    [TRACEFMT_EFFECT_CPU_NEEDS] = {"cpu_needs", .words = {BITS("features")},
                                   .role = EFFECT_ONLY_INFORMS},
};

const struct effect_layout *effect_layout(enum tracefmt_effect_kind kind) {
    static const struct effect_layout unknown = {.name = "unknown"};
    return kind < TRACEFMT_EFFECT_KINDS && layouts[kind].name ? &layouts[kind] : &unknown;
}

const struct tracefmt_effect *effect_find(const struct tracefmt_event *event,
                                          enum tracefmt_effect_kind kind) {
    for (size_t i = 0; i < event->effect_count; i++)
        if (event->effects[i].kind == kind)
            return &event->effects[i];
    return NULL;
}

int effect_next_piece(const struct tracefmt_effect *effect, struct tracefmt_piece *piece) {
    struct tracefmt_error error;
    int more = tracefmt_effect_next_piece(effect, piece, &error);
    return more < 0 ? error_from_trace(&error) : more;
}

bool effect_registers(const struct tracefmt_effect *effect, struct tracefmt_registers *registers) {
    if (!effect || effect_layout(effect->kind)->data != EFFECT_REGISTERS ||
        effect->size < sizeof *registers)
        return false;
    memcpy(registers, effect->data, sizeof *registers);
    return true;
}

const char *effect_register(const struct tracefmt_registers *registers, size_t index,
                            uint64_t *value) {
    static const char *const names[EFFECT_REGISTER_COUNT] = {
        "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",   "r8",      "r9",
        "r10", "r11", "r12", "r13", "r14", "r15", "pc",  "flags", "fs_base", "gs_base"};
    memcpy(value, (const char *)registers + index * sizeof *value, sizeof *value);
    return names[index];
}

static const char *name_at(const char *const *names, size_t count, uint64_t index) {
    return index < count && names[index] ? names[index] : "unknown";
}

const char *event_kind_name(enum tracefmt_event_kind kind) {
    static const char *const names[] = {
        [TRACEFMT_EVENT_START] = "start",
        [TRACEFMT_EVENT_SYSCALL] = "syscall",
        [TRACEFMT_EVENT_SYSCALL_ENTRY] = "syscall_entry",
        [TRACEFMT_EVENT_SYSCALL_EXIT] = "syscall_exit",
        [TRACEFMT_EVENT_INSTRUCTION] = "instruction",
        [TRACEFMT_EVENT_SIGNAL] = "signal",
        [TRACEFMT_EVENT_PREEMPTION] = "preemption",
        [TRACEFMT_EVENT_EXIT] = "exit",
        [TRACEFMT_EVENT_RESTART] = "restart",
    };
    return name_at(names, ARRAY_LENGTH(names), kind);
}

const char *event_instruction_name(uint64_t instruction) {
    static const char *const names[] = {
        [TRACEFMT_RDTSC] = "rdtsc",
        [TRACEFMT_RDTSCP] = "rdtscp",
        [TRACEFMT_CPUID] = "cpuid",
        [TRACEFMT_RDRAND] = "rdrand",
        [TRACEFMT_RDSEED] = "rdseed",
        [TRACEFMT_RDPID] = "rdpid",
        [TRACEFMT_LSL] = "lsl",
        [TRACEFMT_XGETBV] = "xgetbv",
        [TRACEFMT_APPROXIMATION] = "approximation",
        [TRACEFMT_ACCESS] = "access",
        [TRACEFMT_OPERAND] = "operand",
    };
    return name_at(names, ARRAY_LENGTH(names), instruction);
}

const char *event_disposition_name(int64_t disposition) {
    static const char *const names[] = {
        [TRACEFMT_SIGNAL_HANDLED] = "handled",
        [TRACEFMT_SIGNAL_FATAL] = "fatal",
        [TRACEFMT_SIGNAL_STOPS] = "stops",
    };
    return name_at(names, ARRAY_LENGTH(names), (uint64_t)disposition);
}

const char *event_reach_name(enum tracefmt_reach reach) {
    static const char *const names[] = {
        [TRACEFMT_REACH_NOWHERE] = "nowhere",
        [TRACEFMT_REACH_STOP] = "stop",
        [TRACEFMT_REACH_ARRIVAL] = "arrival",
        [TRACEFMT_REACH_STATE] = "state",
    };
    return name_at(names, ARRAY_LENGTH(names), reach);
}
