/* reprise rm: removes traces, and then the stored files that only they used. */
#include "base/alloc.h"
#include "base/log.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/traces.h"

static int remove_trace(const char *operand) {
    AUTO_FREE char *path = NULL;
    TRY(traces_resolve(operand, &path));
    struct tracefmt_error error;
    int status = tracefmt_remove(path, &error);
    return status < 0 ? error_from_trace(&error) : 0;
}

static int run(const struct arguments *arguments) {
    int exit_status = 0;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (remove_trace(arguments->operands[i]) < 0) {
            log_message("%s", error_message());
            exit_status = EXIT_REPRISE_FAILED;
        }
    }
    AUTO_FREE char *store = traces_store_folder();
    struct tracefmt_error error;
    if (store && tracefmt_store_prune(store, &error) < 0)
        return error_from_trace(&error);
    return exit_status;
}

const struct command rm_command = {
    .name = "rm",
    .summary = "remove traces",
    .operands = "TRACE...",
    .description = "Removes each trace, and frees the stored copies of programs and libraries that "
                   "no other trace uses. It leaves alone a folder that is not a trace, a trace "
                   "that is still being recorded, and files that are not the trace's own.",
    .min_operands = 1,
    .max_operands = ANY_OPERANDS,
    .run = run,
};
