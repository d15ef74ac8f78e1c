#include "gdb/questions.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "unwind/crash.h"

int questions_read_place(struct server *server, const char *text, struct place *place) {
    struct target *target = server->target;
    if (strcmp(text, "here") == 0)
        return session_find_place(server->session, server->thread, place);
    TRY(place_parse(text, place));
    return place_settle(place, &target->outline, target->reader, false);
}

/* What has called `main` tells nothing. The user's own line tells most, however deep it lies. */
char *questions_describe_stack(struct server *server, uint32_t thread,
                               struct backtrace_cache *modules, bool is_past, uint64_t frames) {
    struct target *target = server->target;
    char *text = crash_describe_stack(session_task(server->session, thread), target->files.reader,
                                      target->session_options.replay.path, modules, is_past);
    size_t own = backtrace_own_line(modules), number = 1;
    char *kept = text;
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1, number++) {
        bool is_main = memmem(line, end - line, " in main ", strlen(" in main "));
        if (!frames || number <= frames || number == own)
            kept = (char *)memmove(kept, line, end + 1 - line) + (end + 1 - line);
        if (frames && is_main)
            break;
    }
    *kept = 0;
    return text;
}

void questions_add_next_step(const struct server *server, const struct place *place,
                             const char *what, byte_buffer *text) {
    AUTO_FREE char *where = place_text(place);
    const char *words[] = {"reprise", "debug", "-g", where,
                           server->target->session_options.replay.path};
    AUTO_FREE char *command = text_quote_command(words, ARRAY_LENGTH(words));
    put_format(text, "To go to %s: '%s %s', or from a shell: %s\n", what,
               server->client_kind == CLIENT_LLDB ? "goto" : "run", where, command);
}

int questions_return(struct server *server, struct bookmark *origin) {
    struct session_stop stop;
    server->must_finish = true;
    int status = session_go_to_bookmark(server->session, origin, &stop);
    server->must_finish = false;
    session_remove_bookmark(server->session, origin);
    session_set_quiet(server->session, server->target->options->replay.quiet);
    return status;
}

struct range questions_history(const struct server *server) {
    const struct outline_process *process = target_process(server->target);
    uint64_t now = session_event(server->session), image = session_image_event(server->session);
    size_t later = vec_count_leading(space, &process->spaces, (*space)->first_event < now);
    return (struct range){image > process->first_event ? image : process->first_event,
                          later < process->spaces.count ? process->spaces.items[later]->first_event
                                                        : process->last_event};
}
