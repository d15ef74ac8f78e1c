/* image.h: everything that a snippet's process starts with: the repeated code, the place
 * of each piece of memory, and the registers. It borrows the source and the code. */
#pragma once

#include "measure/snippet/code.h"
#include "tracee/space.h"

enum repeat_mode { REPEAT_COPY, REPEAT_LOOP, REPEAT_MODES };
extern const char *const repeat_mode_names[REPEAT_MODES];

struct repetition {
    enum repeat_mode mode;
    uint64_t count;
};

enum { LIVE_IN_BLOCK_BYTES = 1 << 20 };

struct snippet_image {
    const struct snippet_source *source;
    const struct snippet_code *code;
    struct repetition repetition;
    enum general_register loop_register;

    struct range text;         /* Whole pages. The run starts at the first byte. */
    uint8_t *bytes;            /* Of `text`. */
    tracee_address end_pc;     /* Just past the int3 that ends the run. */
    VEC(struct range) blocks;  /* The zeroed memory of LIVEIN registers. */
    tracee_address spare_page; /* Free, for the code that sets the process up. */
    struct start_state start;
};

/* Free the image even on failure. */
int snippet_image_build(struct snippet_image *image, const struct snippet_source *source,
                        const struct snippet_code *code, struct repetition repetition);

/* Like `full`, but with `repeats` of no instructions. It lies elsewhere, so that it meets no
 * breakpoint event that is meant for them. */
int snippet_image_build_harness(struct snippet_image *image, const struct snippet_image *full,
                                uint64_t repeats);

void snippet_image_free(struct snippet_image *image);

/* Whether the code or the declared memory lies where the translator keeps its own pages. */
bool snippet_image_uses_reserved(const struct snippet_image *image);

/* Whether `pc` is in a copy of the snippet, as opposed to the harness or anywhere else. */
bool snippet_image_contains(const struct snippet_image *image, tracee_address pc);

/* The ticks of the harness in one run. */
uint64_t snippet_image_own_ticks(const struct snippet_image *image);

/* Writes the code as an ELF object, at the address where it runs. */
int snippet_image_dump(const struct snippet_image *image, const char *path);
