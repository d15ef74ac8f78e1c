/* reprise pack: adds sources and separate debug information to a trace. */
#include "report/pack.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "cli/command.h"
#include "cli/traces.h"

enum { OPTION_SOURCES, OPTION_DEBUG, OPTION_VERBOSE, OPTION_REMOVE, OPTION_COUNT };
static const struct command_option options[OPTION_COUNT] = {
    [OPTION_SOURCES] = {.long_name = "source-dir",
                        .value_name = "DIR",
                        .help = "look here for sources that are not where they were compiled; "
                                "can be repeated"},
    [OPTION_DEBUG] = {.long_name = "debug-dir",
                      .value_name = "DIR",
                      .help = "look here for debug files, before /usr/lib/debug; can be repeated"},
    [OPTION_VERBOSE] = {'v', "verbose", .help = "list each file that is added or missing"},
    [OPTION_REMOVE] = {.long_name = "remove", .help = "take out all that was packed"},
};

static int read_folders(const struct arguments *arguments, size_t option, folders_t *folders) {
    vec_each (given, &arguments->given) {
        struct stat status;
        if (given->option != option)
            continue;
        if (stat(given->value, &status) != 0 || !S_ISDIR(status.st_mode))
            return arguments_reject(arguments, "--%s needs a folder, and '%s' is none",
                                    options[option].long_name, given->value);
        vec_push(folders, given->value);
    }
    return 0;
}

static int remove_packed(const char *path) {
    struct tracefmt_error error;
    return tracefmt_remove_packed(path, &error) < 0 ? error_from_trace(&error) : 0;
}

static int pack(const struct arguments *arguments, struct pack_options *settings) {
    TRY(read_folders(arguments, OPTION_SOURCES, &settings->source_folders));
    TRY(read_folders(arguments, OPTION_DEBUG, &settings->debug_folders));
    TRY(traces_open(settings->path, &settings->reader, NULL));
    struct pack_totals added;
    int status = pack_trace(settings, &added);
    if (status == -EBADMSG)
        return error_hint(status,
                          "\nif that is a packed file, 'reprise pack --remove' takes them all out");
    TRY(status);
    AUTO_FREE char *name = text_escape(settings->path);
    printf("added %" PRIu64 " source file%s and %" PRIu64 " debug file%s (%.1f MB) to %s\n",
           added.sources, added.sources == 1 ? "" : "s", added.debug_files,
           added.debug_files == 1 ? "" : "s", (double)added.bytes / 1e6, name);
    return 0;
}

static int run(const struct arguments *arguments) {
    AUTO_FREE char *path = NULL;
    TRY(traces_resolve(arguments->operands[0], &path));
    if (arguments_value(arguments, OPTION_REMOVE))
        return remove_packed(path);
    struct pack_options settings = {.path = path,
                                    .verbose = arguments_value(arguments, OPTION_VERBOSE)};
    int status = pack(arguments, &settings);
    tracefmt_reader_close(settings.reader);
    vec_free(&settings.source_folders);
    vec_free(&settings.debug_folders);
    return status;
}

const struct command pack_command = {
    .name = "pack",
    .summary = "add sources and debug information to a trace",
    .operands = "[TRACE]",
    .description = "Copies into the trace the source files and separate debug information of the "
                   "programs and libraries that it holds, so that it can be debugged on another "
                   "machine or after the sources have changed. A file that is in the trace "
                   "already stays as it is. Files that cannot be found are reported, and are no "
                   "error. TRACE defaults to the latest.",
    .max_operands = 1,
    .options = options,
    .option_count = OPTION_COUNT,
    .run = run,
};
