/* Usage: record_foreign_saves TRACE LEVEL|default PROGRAM [ARG...]
 * Records with the supervisor's xsave and its like, so that a replay holds those to the CPU's. */
#include <immintrin.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "record/record.h"
#include "translate/variance.h"

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    struct record_options options = {.trace_path = argv[1], .command = argv + 3};
    struct record_outcome outcome;
    _Alignas(16) uint8_t area[SAVE_LEGACY_BYTES];
    _fxsave(area);
    const char *level = strcmp(argv[2], "default") ? argv[2] : NULL;
    int status = setup_for_level(&options.setup, NULL, NULL, level);
    options.setup.variances |= VARIANCE_STATE_LAYOUT;
    if (!level)
        memcpy(&options.setup.mxcsr_mask, area + MXCSR_MASK_OFFSET, sizeof(uint32_t));
    if (status < 0 || record_program(&options, &outcome) < 0) {
        fprintf(stderr, "record_foreign_saves: %s\n", error_message());
        return 1;
    }
    return outcome.wait_status != 0;
}
