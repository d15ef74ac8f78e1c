#include "outline/working_folder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "syscall/call_event.h"

/* Whole paths by descriptor, with the working folder under AT_FDCWD. */
static const char *path_of(const struct map *paths, uint64_t fd) {
    return map_get_pointer(paths, (uint32_t)fd);
}

/* Takes `path`, which is NULL if it is unknown. */
static void set_path(struct map *paths, uint64_t fd, char *path) {
    free((char *)path_of(paths, fd));
    if (path)
        map_put_pointer(paths, (uint32_t)fd, path);
    else
        map_remove(paths, (uint32_t)fd);
}

static char *copy_path(const struct map *paths, uint64_t fd) {
    return path_of(paths, fd) ? alloc_printf("%s", path_of(paths, fd)) : NULL;
}

/* The path in that argument, from the folder `fd`. */
static char *resolve(const struct map *paths, uint64_t fd, const struct tracefmt_event *event,
                     unsigned argument) {
    AUTO_FREE char *given = event_argument_text(event, argument);
    const char *start = given && *given == '/' ? "" : path_of(paths, fd);
    if (!given || !start)
        return NULL;
    char *path = alloc_zeroed(strlen(start) + strlen(given) + sizeof "//");
    char *end = stpcpy(path, strcmp(start, "/") == 0 ? "" : start);
    for (char *rest = given, *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            *(end = strrchr(path, '/') ?: path) = '\0';
        else if (*part && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    }
    *path = '/';
    if (end == path)
        path[1] = '\0';
    return path;
}

static void follow_call(struct map *paths, const struct tracefmt_event *event) {
    uint64_t first = event->arguments[0], second = event->arguments[1], call = event->code;
    if (call == SYS_chdir)
        set_path(paths, AT_FDCWD, resolve(paths, AT_FDCWD, event, 0));
    else if (call == SYS_fchdir)
        set_path(paths, AT_FDCWD, copy_path(paths, first));
    else if (call == SYS_open)
        set_path(paths, event->result, resolve(paths, AT_FDCWD, event, 0));
    else if (call == SYS_openat || call == SYS_openat2)
        set_path(paths, event->result, resolve(paths, first, event, 1));
    else if (call == SYS_close)
        set_path(paths, first, NULL);
    else if (call == SYS_dup || call == SYS_dup2 || call == SYS_dup3 ||
             (call == SYS_fcntl && (second == F_DUPFD || second == F_DUPFD_CLOEXEC)))
        set_path(paths, event->result, copy_path(paths, first));
}

char *working_folder_find(struct tracefmt_reader *reader, const struct outline *outline,
                          const struct outline_process *process, uint64_t event) {
    VEC(const struct outline_process *) line = {0}; /* The last is the one that counts by now. */
    do
        vec_push(&line, process);
    while ((process = process->parent));
    struct map paths = {0};
    if (!outline->head_end) /* Otherwise its earlier calls are not in the trace. */
        set_path(&paths, AT_FDCWD, alloc_printf("%s", tracefmt_reader_header(reader)->directory));
    struct outline past = {0};
    struct tracefmt_error error;
    const struct tracefmt_event *next;
    bool is_readable = tracefmt_reader_seek(reader, 1, &error) == 0;
    while (past.events < event && is_readable && tracefmt_reader_next(reader, &next, &error) > 0) {
        const struct outline_thread *thread = outline_add(&past, next);
        while (line.count > 1 && line.items[line.count - 2]->first_event < next->number)
            line.count--;
        if (thread && thread->process->id == line.items[line.count - 1]->id &&
            event_ends_call(next) && next->result >= 0)
            follow_call(&paths, past.latest);
    }
    char *folder = past.events == event ? copy_path(&paths, AT_FDCWD) : NULL;
    for (size_t i = 0; i < paths.capacity; i++)
        free((void *)paths.slots[i].value);
    map_free(&paths);
    outline_free(&past);
    vec_free(&line);
    return folder;
}
