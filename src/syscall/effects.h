/* effects.h: names for the parts of an event, shared by its text and its JSON.
 * A kind that this version does not know gets the name "unknown". */
#pragma once

#include <tracefmt.h>

enum effect_notation { EFFECT_DECIMAL, EFFECT_HEX };
enum effect_data { EFFECT_BINARY, EFFECT_BYTES, EFFECT_TEXT, EFFECT_REGISTERS };
enum effect_role { EFFECT_OTHER, EFFECT_CHANGES_MAPPINGS, EFFECT_ONLY_INFORMS };

struct effect_layout {
    const char *name;
    struct effect_word {
        const char *name; /* NULL after the last. */
        enum effect_notation notation;
    } words[TRACEFMT_EFFECT_WORDS];
    enum effect_data data; /* EFFECT_BYTES are the program's, and may well be text. */
    enum effect_role role;
};

const struct effect_layout *effect_layout(enum tracefmt_effect_kind kind);

/* The event's first effect of that kind, or NULL. */
const struct tracefmt_effect *effect_find(const struct tracefmt_event *event,
                                          enum tracefmt_effect_kind kind);

/* Returns false if `effect` is NULL or holds no registers. */
bool effect_registers(const struct tracefmt_effect *effect, struct tracefmt_registers *registers);

enum { EFFECT_REGISTER_COUNT = sizeof(struct tracefmt_registers) / sizeof(uint64_t) };

/* Returns the name of the register at `index` of the structure, and gives its value. */
const char *effect_register(const struct tracefmt_registers *registers, size_t index,
                            uint64_t *value);

const char *event_kind_name(enum tracefmt_event_kind kind);
const char *event_instruction_name(uint64_t instruction);
const char *event_disposition_name(int64_t disposition);
const char *event_reach_name(enum tracefmt_reach reach);

/* As tracefmt_effect_next_piece, but a failure follows error.h. */
int effect_next_piece(const struct tracefmt_effect *effect, struct tracefmt_piece *piece);
