/* labels.h: the labelled checkpoints that a trace keeps between sessions, in a file of its own.
 * Sessions at the same time keep each other's. Lines that are damaged are left out. */
#pragma once

#include "base/vec.h"
#include "outline/place.h"

struct label {
    char *text; /* As from text_escape. */
    struct place place;
};

struct labels {
    const char *trace;
    uint64_t seed; /* Ties the lines to that trace. */
    VEC(struct label) all;
    bool has_warned_of_damage, has_warned_of_failure;
};

/* None of these fails. Each kind of trouble gives one warning. */

/* Brings `all` up to date. */
void labels_read(struct labels *labels);

/* A text stands for one place, the latest. */
void labels_add(struct labels *labels, const struct label *label);

/* Leaves it if another session has moved it since. */
void labels_remove(struct labels *labels, const struct label *label);

bool label_equals(const struct label *one, const struct label *other);
void labels_free(struct labels *labels);
