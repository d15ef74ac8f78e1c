#include "cli/dump_json.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "cli/json.h"
#include "syscall/describe.h"
#include "syscall/effects.h"
#include "syscall/format.h"
#include "syscall/table.h"

static json_t *hex_number(uint64_t value) {
    return json_sprintf("0x%" PRIx64, value);
}

static int print_hex(FILE *out, const struct tracefmt_effect *effect) {
    static const char digits[] = "0123456789abcdef";
    struct tracefmt_piece piece = {0};
    int more;
    fputs(",\"hex\":\"", out);
    while ((more = effect_next_piece(effect, &piece)) > 0)
        for (const uint8_t *byte = piece.bytes, *end = byte + piece.size; byte < end; byte++) {
            putc_unlocked(digits[*byte >> 4], out);
            putc_unlocked(digits[*byte & 0xf], out);
        }
    fputc('"', out);
    return more;
}

static json_t *name_or_null(const char *name) {
    return name ? json_string(name) : json_null();
}

static json_t *registers_to_json(const struct tracefmt_registers *registers) {
    json_t *object = json_object();
    for (size_t i = 0; i < EFFECT_REGISTER_COUNT; i++) {
        uint64_t value;
        const char *name = effect_register(registers, i, &value);
        json_object_set_new(object, name, hex_number(value));
    }
    return object;
}

static int print_effect(FILE *out, const struct tracefmt_effect *effect) {
    const struct effect_layout *layout = effect_layout(effect->kind);
    json_t *object = json_pack("{ss}", "kind", layout->name);
    for (size_t i = 0; i < TRACEFMT_EFFECT_WORDS && layout->words[i].name; i++)
        json_object_set_new(object, layout->words[i].name,
                            layout->words[i].notation == EFFECT_HEX
                                ? hex_number(effect->words[i])
                                : json_integer((json_int_t)effect->words[i]));
    struct tracefmt_registers registers;
    bool is_hex = false;
    if (effect_registers(effect, &registers))
        json_object_set_new(object, "registers", registers_to_json(&registers));
    else if (layout->data == EFFECT_TEXT)
        json_object_set_new(object, "text", json_from_bytes(effect->data, effect->size));
    else
        is_hex = effect->size > 0;
    json_print_unclosed(out, object);
    int status = is_hex ? print_hex(out, effect) : 0;
    fputc('}', out);
    return status;
}

static void add_syscall(json_t *object, const struct tracefmt_event *event) {
    const struct syscall_row *row = syscall_row(event->code);
    json_t *arguments = json_array();
    for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
        json_array_append_new(arguments, hex_number(event->arguments[i]));
    json_object_set_new(object, "syscall", name_or_null(row ? row->name : NULL));
    json_object_set_new(object, "number", json_integer((json_int_t)event->code));
    json_object_set_new(object, "arguments", arguments);
    if (event->kind == TRACEFMT_EVENT_SYSCALL_ENTRY)
        return;
    json_object_set_new(object, "result", json_integer(event->result));
    json_object_set_new(object, "error", name_or_null(syscall_error_name(event->result)));
}

static void add_details(json_t *object, const struct tracefmt_event *event) {
    switch (event->kind) {
    case TRACEFMT_EVENT_SYSCALL:
    case TRACEFMT_EVENT_SYSCALL_ENTRY:
    case TRACEFMT_EVENT_SYSCALL_EXIT:
        add_syscall(object, event);
        break;
    case TRACEFMT_EVENT_INSTRUCTION:
        json_object_set_new(object, "instruction",
                            json_string(event_instruction_name(event->code)));
        break;
    case TRACEFMT_EVENT_SIGNAL:
        json_object_set_new(object, "signal", json_integer((json_int_t)event->code));
        json_object_set_new(object, "disposition",
                            json_string(event_disposition_name(event->result)));
        break;
    case TRACEFMT_EVENT_EXIT:
        json_set_ending(object, event->result);
        break;
    default:
        break;
    }
}

static void add_notes(json_t *object, const struct tracefmt_event *event) {
    if (!effect_find(event, TRACEFMT_EFFECT_NOTE))
        return;
    json_t *notes = json_array();
    for (size_t i = 0; i < event->effect_count; i++) {
        const struct tracefmt_effect *effect = &event->effects[i];
        if (effect->kind == TRACEFMT_EFFECT_NOTE)
            json_array_append_new(notes, json_from_bytes(effect->data, effect->size));
    }
    json_object_set_new(object, "notes", notes);
}

static void add_internals(json_t *object, const struct tracefmt_event *event) {
    json_object_set_new(object, "reach", json_string(event_reach_name(event->reach)));
    json_object_set_new(object, "arrivals", json_integer((json_int_t)event->arrivals));
    json_object_set_new(object, "register_hash", hex_number(event->register_hash));
    json_object_set_new(object, "registers",
                        event->registers ? registers_to_json(event->registers) : json_null());
}

static int print_effects(FILE *out, const struct tracefmt_event *event) {
    int status = 0;
    fputs(",\"effects\":[", out);
    for (size_t i = 0; status == 0 && i < event->effect_count; i++) {
        fputs(i ? "," : "", out);
        status = print_effect(out, &event->effects[i]);
    }
    fputc(']', out);
    return status;
}

int dump_print_json(FILE *out, const struct tracefmt_event *event, uint32_t pid, bool verbose) {
    AUTO_FREE char *action = event_describe_action(event);
    json_t *object = alloc_checked(json_object());
    json_object_set_new(object, "event", json_integer((json_int_t)event->number));
    json_object_set_new(object, "kind", json_string(event_kind_name(event->kind)));
    json_object_set_new(object, "pid", json_integer(pid));
    json_object_set_new(object, "tid", json_integer(event->task));
    json_object_set_new(object, "wall_ns",
                        event->wall_ns ? json_integer((json_int_t)event->wall_ns) : json_null());
    json_object_set_new(object, "ticks", json_integer((json_int_t)event->ticks));
    json_object_set_new(object, "pc", hex_number(event->pc));
    add_details(object, event);
    json_object_set_new(object, "text", json_from_text(action));
    add_notes(object, event);
    if (verbose)
        add_internals(object, event);
    json_print_unclosed(out, object);
    int status = verbose ? print_effects(out, event) : 0;
    fputc('}', out);
    return status;
}
