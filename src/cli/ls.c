/* reprise ls: the traces in the traces folder. It reads no events, so it is always quick. */
#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/traces.h"

struct row {
    char *name, *command;
    const char *state;
    uint64_t start_ns; /* 0 if the trace cannot be read. */
    uint64_t disk_bytes;
};

typedef VEC(struct row) rows_t;

static uint64_t measure_disk_bytes(char *path) {
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return 0;
    uint64_t bytes = 0;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F)
            bytes += (uint64_t)entry->fts_statp->st_blocks * 512;
    fts_close(walk);
    return bytes;
}

static void describe_trace(struct tracefmt_reader *reader, struct row *row) {
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    bool complete = tracefmt_reader_was_closed(reader) &&
                    tracefmt_reader_summary(reader, &summary, &error) == 0 && summary.complete;
    row->state = complete ? "complete" : "incomplete";
    row->start_ns = header->start_ns;
    row->command = text_quote_command(header->command, header->command_count);
}

static void add_if_trace(rows_t *rows, const char *folder, const char *name) {
    AUTO_FREE char *path = alloc_printf("%s/%s", folder, name);
    struct tracefmt_reader *reader;
    struct tracefmt_error error;
    int status = tracefmt_reader_open_abridged(path, &reader, &error);
    if (status == -ENOENT)
        return;
    struct row row = {.name = text_escape(name), .disk_bytes = measure_disk_bytes(path)};
    if (status == 0) {
        describe_trace(reader, &row);
        tracefmt_reader_close(reader);
    } else {
        row.state = status == -EBADMSG           ? "damaged"
                    : status == -EPROTONOSUPPORT ? "newer"
                                                 : "unreadable";
        row.command = alloc_printf("-");
    }
    vec_push(rows, row);
}

static int find_traces(const char *folder, rows_t *rows) {
    DIR *listing = opendir(folder);
    if (!listing)
        return errno == ENOENT ? 0 : error_from_errno("cannot list the traces in %s", folder);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            add_if_trace(rows, folder, entry->d_name);
    closedir(listing);
    return 0;
}

static int compare_by_age(const void *first, const void *second) {
    const struct row *a = first, *b = second;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static char *describe_size(uint64_t bytes) {
    const char *unit = "KMGT";
    double size = (double)bytes / 1024;
    for (; size >= 1000 && unit[1]; unit++)
        size /= 1024;
    return alloc_printf("%.*f%c", size < 10, size, *unit);
}

/* In characters, where printf's padding would count bytes. */
static int width_of(const char *text) {
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_line(int name_width, const char *name, const char *started, const char *size,
                       const char *state, const char *command) {
    printf("%s%*s  %-16s  %5s  %-10s  %s\n", name, name_width - width_of(name), "", started, size,
           state, command);
}

static void print_rows(const rows_t *rows) {
    int name_width = width_of("NAME");
    vec_each (row, rows)
        if (width_of(row->name) > name_width)
            name_width = width_of(row->name);
    print_line(name_width, "NAME", "STARTED", "SIZE", "STATE", "COMMAND");
    vec_each (row, rows) {
        char started[32] = "-";
        time_t seconds = (time_t)(row->start_ns / 1000000000);
        if (row->start_ns)
            strftime(started, sizeof started, "%F %R", localtime(&seconds));
        AUTO_FREE char *size = describe_size(row->disk_bytes);
        print_line(name_width, row->name, started, size, row->state, row->command);
    }
}

static int run(const struct arguments *arguments) {
    (void)arguments;
    AUTO_FREE char *folder = NULL;
    TRY(traces_folder(&folder));
    traces_sweep_store();
    rows_t rows = {0};
    TRY(find_traces(folder, &rows));
    if (rows.count == 0) {
        log_message("there are no traces in %s; make one with 'reprise record PROGRAM'", folder);
        return 0;
    }
    qsort(rows.items, rows.count, sizeof *rows.items, compare_by_age);
    print_rows(&rows);
    vec_each (row, &rows) {
        free(row->name);
        free(row->command);
    }
    vec_free(&rows);
    return 0;
}

const struct command ls_command = {
    .name = "ls",
    .summary = "list the traces",
    .description = "Lists the traces in the traces folder, oldest first. SIZE includes the files "
                   "that a trace shares with others. Only 'reprise verify' finds all damage.",
    .run = run,
};
