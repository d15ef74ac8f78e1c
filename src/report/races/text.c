#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "report/races/races.h"

enum { MOST_FRAMES = 12, WIDEST_NAME = 100 };

const char *race_kind_name(enum race_kind kind) {
    static const char *const names[] = {"read", "write", "free", "allocation"};
    return names[kind];
}

char *race_debug_command(const struct race_access *access, const char *trace) {
    AUTO_FREE char *place = place_text(&access->place);
    AUTO_FREE char *operand = text_path_operand(trace);
    const char *words[] = {"reprise", "debug", "-g", place, operand};
    return text_quote_command(words, ARRAY_LENGTH(words));
}

static void print_frame(FILE *out, const struct race_frame *frame, size_t number) {
    AUTO_FREE char *address = alloc_printf("%#lx", frame->pc);
    const char *name = frame->function ?: address;
    AUTO_FREE char *where = frame->file && frame->line
                                ? alloc_printf(" at %s:%d", basename(frame->file), frame->line)
                            : frame->module ? alloc_printf(" in %s", basename(frame->module))
                                            : alloc_printf("%s", "");
    AUTO_FREE char *line =
        alloc_printf("%.*s%s%s", WIDEST_NAME, name, strlen(name) > WIDEST_NAME ? "..." : "", where);
    AUTO_FREE char *shown = text_escape(line);
    fprintf(out, "    #%zu %s\n", number, shown);
}

/* Of the libraries' frames it shows the innermost, and those between the user's. */
static void print_access(FILE *out, const struct race_access *access, bool names_process) {
    AUTO_FREE char *place = place_text(&access->place);
    const struct race_frame *frames = access->frames.items;
    fprintf(out, "  %s by thread %u", race_kind_name(access->kind), access->thread);
    if (names_process)
        fprintf(out, " of process %u", access->process);
    fprintf(out, ", at %s\n", place);
    size_t end = access->frames.count;
    while (end > access->own_frame + 1 && !race_frame_is_own(&frames[end - 1]))
        end--;
    if (end == 1 && !race_frame_is_own(frames))
        end = access->frames.count;
    if (access->own_frame > 0)
        print_frame(out, frames, 0);
    for (size_t i = access->own_frame; i < end && i < access->own_frame + MOST_FRAMES; i++)
        print_frame(out, &frames[i], i);
    if (end > access->own_frame + MOST_FRAMES)
        fputs("    ...\n", out);
}

void race_print(FILE *out, const struct race *race, const char *trace) {
    AUTO_FREE char *variable = race->variable ? text_escape(race->variable) : NULL;
    AUTO_FREE char *command = race_debug_command(&race->accesses[1], trace);
    if (variable)
        fprintf(out, "data race on %s, %s\n", variable, race->memory);
    else
        fprintf(out, "data race on %#lx, %s\n", race->address, race->memory);
    bool names_process = race->accesses[0].process != race->accesses[1].process;
    print_access(out, &race->accesses[0], names_process);
    print_access(out, &race->accesses[1], names_process);
    if (race->allocation.thread)
        print_access(out, &race->allocation, names_process);
    fprintf(out, "  to debug it: %s\n", command);
}
