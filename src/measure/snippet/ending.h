/* ending.h: how a run of a snippet ended, and the words for it. */
#pragma once

#include "measure/snippet/image.h"

enum ending_kind {
    ENDING_FINISHED,
    ENDING_CRASHED,
    ENDING_EXITED,
    ENDING_TIMED_OUT,
    ENDING_SPAWNED, /* It called clone, fork or exec. */
    ENDING_KINDS
};
extern const char *const ending_names[ENDING_KINDS];

struct snippet_ending {
    enum ending_kind kind;
    siginfo_t signal; /* For ENDING_CRASHED. */
    int exit_status;  /* For ENDING_EXITED. */
    struct tracefmt_registers registers;
    uint64_t culprit; /* An address inside the instruction to blame. */
    unsigned line;    /* Its source line and its repeat, from 1; 0 if it is not the snippet's. */
    uint64_t repeat;
};

/* Sets `culprit`, `line` and `repeat`. */
void snippet_ending_blame(struct snippet_ending *ending, const struct snippet_image *image,
                          uint64_t culprit);

/* Whether the kernel gave the address that faulted, in signal.si_addr. */
bool snippet_ending_has_address(const struct snippet_ending *ending);

/* A new message for any ending but ENDING_FINISHED. */
char *snippet_ending_describe(const struct snippet_ending *ending,
                              const struct snippet_image *image);
