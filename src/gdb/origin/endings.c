/* The sentence that ends a chain. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "gdb/origin/origin.h"
#include "syscall/call_event.h"
#include "syscall/describe.h"
#include "tracee/space.h"

int ending_say(struct origin *origin, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    put_format(&origin->ending, "%s", text);
    return 0;
}

/* ---- Operands ---- */

static bool is_in_rust(const struct origin *origin) {
    const char *path =
        origin->steps.count ? origin->steps.items[origin->steps.count - 1].site.path : NULL;
    return path && strcmp(strrchr(path, '.') ?: "", ".rs") == 0;
}

/* By the size of an element, and whether that is a floating-point number. */
static const struct element {
    unsigned size;
    bool is_real;
    const char *c, *rust, *lanes;
} elements[] = {
    {1, false, "char", "i8", "v16_int8"},  {2, false, "short", "i16", "v8_int16"},
    {4, false, "int", "i32", "v4_int32"},  {8, false, "long", "i64", "v2_int64"},
    {4, true, "float", "f32", "v4_float"}, {8, true, "double", "f64", "v2_double"},
};

/* NULL for a size that no type has. */
static const struct element *find_element(uint64_t size, bool is_real) {
    for (size_t i = 0; i < ARRAY_LENGTH(elements); i++)
        if (elements[i].size == size && elements[i].is_real == is_real)
            return &elements[i];
    return NULL;
}

/* As gdb takes it. `name` is that of exactly this part of a general register, or NULL. */
static char *name_spot(const struct origin *origin, struct spot spot, bool is_real,
                       const char *name) {
    const struct element *element = find_element(spot.size, is_real);
    if (spot.kind == SPOT_MEMORY && is_in_rust(origin))
        return element ? alloc_printf("*(%#lx as *mut %s)", spot.offset, element->rust)
                       : alloc_printf("*(%#lx as *mut [u8; %lu])", spot.offset, spot.size);
    if (spot.kind == SPOT_MEMORY)
        return element ? alloc_printf("*(%s *) %#lx", element->c, spot.offset)
                       : alloc_printf("*(char (*)[%lu]) %#lx", spot.size, spot.offset);
    if (spot.kind == SPOT_VECTOR && element && spot.offset < 16 && spot.offset % spot.size == 0)
        return alloc_printf("$xmm%u.%s[%lu]", spot.number, element->lanes, spot.offset / spot.size);
    if (spot.kind == SPOT_VECTOR)
        return alloc_printf("$%cmm%u", "xyzz"[(spot.offset + spot.size - 1) / 16], spot.number);
    if (spot.kind != SPOT_GENERAL)
        return alloc_printf("$%s%u", spot.kind == SPOT_X87 ? "st" : "k", spot.number);
    if (spot.number >= R8 && spot.size == 1 && spot.offset == 0)
        return alloc_printf("$r%ul", spot.number);
    return alloc_printf("$%s", name ?: register_names[spot.number]);
}

static void put_value(byte_buffer *text, const uint8_t *bytes, uint64_t size, bool is_real) {
    enum { LARGEST_DECIMAL = 1 << 24 };
    union {
        uint64_t integer;
        float single;
        double twice;
        long double extended;
    } value = {.extended = 0};
    memcpy(&value, bytes, MIN(size, sizeof value));
    if (is_real) {
        put_format(text, "%.*Lg", size == sizeof(float) ? 7 : 15,
                   size == sizeof(float)    ? value.single
                   : size == sizeof(double) ? value.twice
                                            : value.extended);
    } else if (size > sizeof value.integer) {
        put_format(text, "0x");
        while (size-- > 0)
            put_hex(text, &bytes[size], 1);
    } else {
        int64_t number = (int64_t)(value.integer << (64 - 8 * size)) >> (64 - 8 * size);
        if (number > -LARGEST_DECIMAL && number < LARGEST_DECIMAL)
            put_format(text, "%ld", number);
        else
            put_format(text, "%#lx", value.integer);
    }
}

static void put_variable(const struct origin *origin, byte_buffer *text, const char *before,
                         tracee_address address, const char *after) {
    AUTO_FREE char *name = sites_name_variable(origin->sites, origin_task(origin), address);
    AUTO_FREE char *shown = text_escape(name ?: "");
    if (name)
        put_format(text, "%s%s%s", before, shown, after);
}

/* Returns its expression. Of a vector of numbers, it is the element in the followed lane. */
static char *put_input(const struct origin *origin, byte_buffer *text,
                       struct dataflow_input input) {
    enum { WIDEST = 64 };
    uint8_t bytes[WIDEST];
    struct spot spot = input.spot, followed = origin->spot;
    uint64_t size = input.real_bytes ?: followed.kind == SPOT_VECTOR ? followed.size : spot.size;
    if (spot.size > sizeof(uint64_t) && find_element(size, input.real_bytes)) {
        spot.offset += followed.kind == SPOT_VECTOR ? followed.offset / size * size % spot.size : 0;
        spot.size = size;
    }
    spot.size = MIN(spot.size, WIDEST);
    bool is_real = spot.size == input.real_bytes;
    char *name = name_spot(origin, spot, is_real, input.name);
    spot_read(origin_task(origin), spot, bytes);
    put_format(text, "%s = ", name);
    put_value(text, bytes, spot.size, is_real);
    if (spot.kind == SPOT_MEMORY)
        put_variable(origin, text, " (", spot.offset, ")");
    return name;
}

/* Lists the indexes, or else the others. Returns the expression of the first, or NULL. */
static char *put_inputs(const struct origin *origin, byte_buffer *text, const char *before,
                        const struct instruction *instruction, bool wants_indexes) {
    struct dataflow_input inputs[MOST_DATAFLOW_INPUTS];
    struct machine machine = machine_of(origin_task(origin));
    size_t count = dataflow_list_inputs(instruction, &machine, inputs);
    char *first = NULL;
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].is_index != wants_indexes || inputs[i].spot.size == 0)
            continue;
        put_format(text, "%s", first ? " and " : before);
        char *name = put_input(origin, text, inputs[i]);
        free(first ? name : NULL);
        first = first ?: name;
    }
    return first;
}

void ending_note_lookup(struct origin *origin, const struct instruction *instruction) {
    origin->lookup.count = 0;
    if (origin->spot.kind == SPOT_MEMORY &&
        !origin->steps.items[origin->steps.count - 1].site.callee)
        free(put_inputs(origin, &origin->lookup, "It was looked up with ", instruction, true));
}

int ending_at_instruction(struct origin *origin, const struct instruction *instruction,
                          enum derivation_kind kind) {
    AUTO_FREE char *text = dataflow_disassemble(instruction);
    if (instruction->kind == INSTRUCTION_INTERCEPTED)
        return ending_say(origin, "It came from the CPU, by '%s'.\n", text);
    if (instruction_is_call(instruction) && kind == DERIVED_CONSTANT)
        return ending_say(origin, "It is the return address of '%s'.\n", text);
    if (kind == DERIVED_CONSTANT || kind == DERIVED_PADDING)
        return ending_say(origin, "It is a constant, from '%s'.\n", text);
    ending_say(origin, "It was computed by '%s'", text);
    origin->next_question = put_inputs(origin, &origin->ending, ", from ", instruction, false);
    return ending_say(origin, ".\n");
}

int ending_short(struct origin *origin) {
    listing_add(origin);
    origin->next_question = name_spot(origin, origin->spot, false, NULL);
    return ending_say(origin, "The chain is long, and goes on from there.\n");
}

/* ---- Events ---- */

int ending_at_event(struct origin *origin, const char *sentence, uint64_t number) {
    const struct tracefmt_event *event;
    TRY(session_read_event(origin->session, number, &event));
    AUTO_FREE char *action = event_describe_action(event);
    return ending_say(origin, "%s event %lu: %s\n", sentence, number, action);
}

/* Only the calls that lead up to the event tell, so this reads the trace that far. */
static int put_file_name(struct origin *origin, uint32_t thread, uint64_t number, uint64_t fd) {
    enum { EVENTS_AT_ONCE = 1 << 16 };
    struct target *target = origin->server->target;
    struct outline *past = &target->past;
    struct tracefmt_error error;
    if (past->events >= number)
        outline_free(past);
    if (tracefmt_reader_seek(target->reader, past->events + 1, &error) < 0)
        return error_from_trace(&error);
    for (uint64_t last = past->events; last < number - 1;) {
        last = MIN(last + EVENTS_AT_ONCE, number - 1);
        TRY(outline_read(past, target->reader, last));
        if (target->watcher.poll(origin, last))
            return 0;
    }
    const struct outline_thread *caller = outline_thread_at(past, thread, number - 1);
    const struct open_file *file =
        caller && caller->activity.files ? open_files_find(caller->activity.files, fd) : NULL;
    AUTO_FREE char *name = text_escape(file ? file->name : "");
    return file ? ending_say(origin, " (%s)", name) : 0;
}

int ending_at_input(struct origin *origin, uint64_t number, uint64_t offset, bool is_data) {
    const struct tracefmt_event *event;
    TRY(session_read_event(origin->session, number, &event));
    uint64_t last = offset + origin->spot.size - 1;
    AUTO_FREE char *bytes = offset == last ? alloc_printf("byte %lu", offset)
                                           : alloc_printf("bytes %lu to %lu", offset, last);
    if (!is_data) {
        ending_say(origin, "It came from the kernel, as %s ", bytes);
        return ending_at_event(origin, "of what that wrote in", number);
    }
    uint32_t fd = event->arguments[0];
    ending_say(origin, "It was read from descriptor %u", fd);
    TRY(put_file_name(origin, event->task, number, fd));
    ending_say(origin, ", as %s ", bytes);
    return ending_at_event(origin, "of what came in", number);
}

/* ---- Memory that nothing has written ---- */

int ending_in_file(struct origin *origin, const struct mapping *mapping) {
    tracee_address address = origin->spot.offset;
    AUTO_FREE char *name = text_escape(mapping->object->name);
    if (mapping->object->is_outside || mapping->withheld)
        ending_say(origin, "It is in memory that is shared with the outside: %s", name);
    else if (!sites_is_in_binary(origin->sites, origin_task(origin), address))
        ending_say(origin, "It comes from the mapped file %s", name);
    else
        ending_say(origin, "It is %s in %s", mapping->altered ? "an initial value" : "a constant",
                   name);
    ending_say(origin, ", at offset %lu", address - mapping->start + mapping->offset);
    put_variable(origin, &origin->ending, " (", address, ")");
    ending_say(origin, ".\n");
    if (origin->lookup.count)
        ending_say(origin, "%.*s.\n", (int)origin->lookup.count, origin->lookup.items);
    return 0;
}

int ending_at_start(struct origin *origin) {
    const struct task *task = origin_task(origin);
    tracee_address address = origin->spot.offset;
    const struct outline *outline = &origin->server->target->outline;
    if (session_event(origin->session) - 1 <= outline->head_end)
        return ending_say(origin, "It was there already where this trace begins.\n");
    if (origin->spot.kind != SPOT_MEMORY)
        return ending_say(origin, "It was in that register at the program's start.\n");
    const struct mapping *mapping = space_find(task->space, address);
    bool is_zero = true;
    for (uint64_t i = 0; i < origin->spot.size; i++)
        is_zero &= origin->value[origin->first_byte + i] == 0;
    if (mapping && mapping == space_find(task->space, task->registers.general[RSP]) &&
        address >= task->registers.general[RSP])
        return ending_say(origin, "It was on the stack at the program's start, with the arguments "
                                  "and the environment.\n");
    if (mapping && mapping->object && !is_zero)
        return ending_in_file(origin, mapping);
    ending_say(origin, "Nothing has written it. It is as at the program's start");
    put_variable(origin, &origin->ending, ", in ", address, "");
    return ending_say(origin, ".\n");
}
