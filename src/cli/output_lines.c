#include "cli/output_lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/terminal.h"
#include "base/text.h"

enum { LONGEST_LINE = 1 << 16, LONGEST_BINARY = 256, BINARY_SHOWN = 48 };

static void print_remark(struct output_place place, const char *remark) {
    AUTO_FREE char *escaped = text_escape(remark);
    printf("%s%7" PRIu64 " %7" PRIu32 " %3d > %s%s\n", terminal_colour(STDOUT_FILENO, COLOUR_DIM),
           place.event, place.process, place.fd, escaped,
           terminal_colour(STDOUT_FILENO, COLOUR_PLAIN));
}

/* Tabs are harmless, and test runners indent with them. */
static void print_text(struct output_place place, const char *bytes, size_t size) {
    printf("%7" PRIu64 " %7" PRIu32 " %3d | ", place.event, place.process, place.fd);
    for (size_t at = 0; at < size;) {
        const char *tab = memchr(bytes + at, '\t', size - at);
        size_t length = tab ? (size_t)(tab - bytes) - at : size - at;
        AUTO_FREE char *escaped = text_escape_bytes(bytes + at, length);
        printf("%s%s", escaped, tab ? "\t" : "");
        at += length + 1;
    }
    putchar('\n');
}

static void end_line(struct output_lines *lines) {
    print_text(lines->line_start, lines->line.items, lines->line.count);
    lines->line.count = 0;
}

static void break_line(struct output_lines *lines) {
    if (lines->line.count > 0)
        end_line(lines);
}

static void announce(struct output_lines *lines, struct output_place place,
                     const struct program_write *write) {
    AUTO_FREE char *remark =
        alloc_printf("%s writes to %s", basename(write->process->image->path),
                     write->destination ? write->destination : "a descriptor of unknown origin");
    uint64_t key = write->process->index << 32 | (uint32_t)place.fd;
    uint64_t hash = XXH3_64bits(remark, strlen(remark)) | 1;
    if (map_get(&lines->announced, key) == hash)
        return;
    break_line(lines);
    if (lines->announced.count == 0)
        puts("  EVENT     PID  FD");
    map_put(&lines->announced, key, hash);
    print_remark(place, remark);
}

static void add_text(struct output_lines *lines, struct output_place place, const char *bytes,
                     size_t size) {
    for (const char *end = bytes + size; bytes < end; bytes++) {
        if (lines->line.count == 0)
            lines->line_start = place;
        if (*bytes != '\n')
            vec_push(&lines->line, *bytes);
        if (*bytes == '\n' || lines->line.count == LONGEST_LINE)
            end_line(lines);
    }
}

static void summarise(struct output_place place, const struct program_write *write) {
    if (write->bytes)
        print_text(place, write->bytes, BINARY_SHOWN);
    AUTO_FREE char *remark =
        write->bytes ? alloc_printf("and %zu more bytes of binary data, which --raw shows",
                                    write->size - BINARY_SHOWN)
                     : alloc_printf("%zu bytes that are not in the trace%s%s", write->size,
                                    write->source ? ", copied from " : "",
                                    write->source ? write->source : "");
    print_remark(place, remark);
}

void output_lines_add(struct output_lines *lines, const struct program_write *write) {
    struct output_place place = {write->event->number, write->process->id, write->fd};
    bool is_binary = !write->bytes || write->is_binary;
    bool stands_alone = is_binary || !write->is_stream;
    if (write->offset == 0) {
        if (stands_alone || place.process != lines->line_start.process ||
            place.fd != lines->line_start.fd)
            break_line(lines);
        announce(lines, place, write);
    }
    if (write->bytes && (!is_binary || write->size <= LONGEST_BINARY))
        add_text(lines, place, write->bytes, write->length);
    else if (write->offset == 0)
        summarise(place, write);
    if (stands_alone && write->offset + write->length == write->size)
        break_line(lines);
}

void output_lines_end(struct output_lines *lines) {
    break_line(lines);
    vec_free(&lines->line);
    map_free(&lines->announced);
}
