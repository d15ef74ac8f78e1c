#include "outline/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netdb.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/vec.h"
#include "syscall/call_event.h"
#include "syscall/effects.h"

enum { NONE = -1, MOST_DESCRIPTORS = 1 << 20 };

struct open_files {
    size_t users;
    VEC(struct open_file) by_fd; /* A NULL name marks a gap. */
};

/* The calls that make descriptors, and which of their arguments say what. */
static const struct maker {
    const char *kind; /* NULL if a path names it. */
    int8_t path, flags, pair;
    uint32_t exec_flag;
} makers[] = {
    [SYS_open] = {NULL, 0, 1, NONE, O_CLOEXEC},
    [SYS_openat] = {NULL, 1, 2, NONE, O_CLOEXEC},
    [SYS_openat2] = {NULL, 1, NONE, NONE, 0},
    [SYS_creat] = {NULL, 0, NONE, NONE, 0},
    [SYS_pipe] = {"pipe", NONE, NONE, 0, 0},
    [SYS_pipe2] = {"pipe", NONE, 1, 0, O_CLOEXEC},
    [SYS_socket] = {"socket", NONE, 1, NONE, SOCK_CLOEXEC},
    [SYS_socketpair] = {"socket pair", NONE, 1, 3, SOCK_CLOEXEC},
    [SYS_accept] = {"accepted socket", NONE, NONE, NONE, 0},
    [SYS_accept4] = {"accepted socket", NONE, 3, NONE, SOCK_CLOEXEC},
    [SYS_eventfd] = {"eventfd", NONE, NONE, NONE, 0},
    [SYS_eventfd2] = {"eventfd", NONE, 1, NONE, O_CLOEXEC},
    [SYS_memfd_create] = {"memfd", NONE, 1, NONE, MFD_CLOEXEC},
};

static bool is_maker(uint64_t call) {
    return call < ARRAY_LENGTH(makers) && (makers[call].kind || makers[call].pair == NONE);
}

static struct open_file *find(const struct open_files *files, uint32_t fd) {
    return fd < files->by_fd.count && files->by_fd.items[fd].name ? &files->by_fd.items[fd] : NULL;
}

const struct open_file *open_files_find(const struct open_files *files, uint64_t fd) {
    return find(files, (uint32_t)fd);
}

uint32_t open_files_named_thread(const struct open_files *files, uint64_t fd) {
    const struct open_file *file = find(files, (uint32_t)fd);
    return file ? file->named_thread : 0;
}

/* pthread_setname_np names another thread through /proc. Returns 0 for any other file. */
static uint32_t thread_named_by(const char *path) {
    static const char prefix[] = "/proc/self/task/";
    if (!path || strncmp(path, prefix, strlen(prefix)) != 0)
        return 0;
    char *end;
    uint64_t id = strtoul(path + strlen(prefix), &end, 10);
    return strcmp(end, "/comm") == 0 ? (uint32_t)id : 0;
}

/* Copies the name, which may be NULL. */
static void put(struct open_files *files, uint32_t fd, struct open_file file) {
    if (fd >= (file.name ? MOST_DESCRIPTORS : files->by_fd.count))
        return;
    file.name = file.name ? alloc_checked(strdup(file.name)) : NULL;
    while (files->by_fd.count <= fd)
        vec_push(&files->by_fd, (struct open_file){0});
    free(files->by_fd.items[fd].name);
    files->by_fd.items[fd] = file;
}

struct open_files *open_files_create(void) {
    static const char *const streams[] = {"stdin", "stdout", "stderr"};
    struct open_files *files = alloc_zeroed(sizeof *files);
    files->users = 1;
    for (size_t fd = 0; fd < ARRAY_LENGTH(streams); fd++)
        vec_push(&files->by_fd,
                 (struct open_file){.name = alloc_printf("the recording's %s", streams[fd])});
    return files;
}

struct open_files *open_files_inherit(struct open_files *files, bool shared) {
    struct open_files *heir = shared ? files : alloc_zeroed(sizeof *heir);
    heir->users++;
    for (uint32_t fd = 0; !shared && fd < files->by_fd.count; fd++)
        put(heir, fd, files->by_fd.items[fd]);
    return heir;
}

void open_files_release(struct open_files *files) {
    if (!files || --files->users > 0)
        return;
    vec_each (file, &files->by_fd)
        free(file->name);
    vec_free(&files->by_fd);
    free(files);
}

static void code_table(struct codec *codec, struct open_files *files) {
    CODE_EACH (codec, file, &files->by_fd) {
        if (!codec_number(codec, file->name != NULL, true))
            continue;
        const char *name = codec_text(codec, file->name);
        file->name = file->name ?: alloc_checked(strdup(name));
        CODE(codec, file->closes_on_exec);
        CODE(codec, file->is_read_end);
        CODE(codec, file->named_thread);
    }
}

void open_files_code(struct codec *codec, struct map *tables, struct open_files **files) {
    uint64_t number = codec_number(codec, map_get(tables, (uintptr_t)*files), tables->count);
    if (codec->is_loading) {
        *files = map_get_pointer(tables, number) ?: alloc_zeroed(sizeof **files);
        (*files)->users++;
    }
    if (number)
        return;
    if (codec->is_loading)
        map_put_pointer(tables, tables->count + 1, *files);
    else
        map_put(tables, (uintptr_t)*files, tables->count + 1);
    code_table(codec, *files);
}

void open_files_follow_exec(struct open_files *files) {
    for (uint32_t fd = 0; fd < files->by_fd.count; fd++)
        if (files->by_fd.items[fd].closes_on_exec)
            put(files, fd, (struct open_file){0});
}

static void follow_maker(struct open_files *files, const struct maker *maker,
                         const struct tracefmt_event *event) {
    AUTO_FREE char *name = maker->kind
                               ? alloc_printf("%s from event %" PRIu64, maker->kind, event->number)
                               : event_argument_text(event, maker->path);
    struct open_file file = {
        .name = name,
        .named_thread = thread_named_by(name),
        .closes_on_exec =
            maker->flags != NONE && (event->arguments[maker->flags] & maker->exec_flag),
    };
    if (maker->pair == NONE) {
        put(files, (uint32_t)event->result, file);
        return;
    }
    uint32_t ends[2];
    const struct tracefmt_effect *written = effect_find(event, TRACEFMT_EFFECT_WRITE);
    if (!written || written->size != sizeof ends)
        return;
    memcpy(ends, written->data, sizeof ends);
    put(files, ends[1], file);
    file.is_read_end = event->code != SYS_socketpair;
    put(files, ends[0], file);
}

static void duplicate(struct open_files *files, const struct tracefmt_event *event,
                      bool closes_on_exec) {
    const struct open_file *original = find(files, event->arguments[0]);
    struct open_file copy = original ? *original : (struct open_file){0};
    copy.closes_on_exec = closes_on_exec;
    if (event->result != (int32_t)event->arguments[0])
        put(files, (uint32_t)event->result, copy);
}

static void set_closes_on_exec(struct open_files *files, uint32_t fd, bool closes) {
    struct open_file *file = find(files, fd);
    if (file)
        file->closes_on_exec = closes;
}

static void close_all(struct open_files *files, uint32_t first, uint32_t last, bool only_on_exec) {
    for (uint32_t fd = first; fd <= last && fd < files->by_fd.count; fd++)
        if (only_on_exec)
            set_closes_on_exec(files, fd, true);
        else
            put(files, fd, (struct open_file){0});
}

void open_files_forget(struct open_files *files) {
    close_all(files, 0, UINT32_MAX, false);
}

/* Returns NULL for a family that has no text. */
static char *describe_peer(const struct tracefmt_effect *argument) {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        char ended[sizeof(struct sockaddr_storage) + 1];
    } address = {.ended = ""};
    socklen_t size = MIN(argument->size, sizeof(struct sockaddr_storage));
    if (size > 0)
        memcpy(&address, argument->data, size);
    const char *path = address.ended + offsetof(struct sockaddr_un, sun_path);
    if (address.any.sa_family == AF_UNIX)
        return alloc_printf("socket to %s%s", *path ? "" : "@", *path ? path : path + 1);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return NULL;
    return alloc_printf("socket to %s port %s", host, port);
}

static void follow_connect(struct open_files *files, const struct tracefmt_event *event) {
    struct open_file *file = find(files, event->arguments[0]);
    const struct tracefmt_effect *address = event_argument(event, 1);
    char *name = file && address ? describe_peer(address) : NULL;
    if (name) {
        free(file->name);
        file->name = name;
    }
}

static void follow_change(struct open_files *files, const struct tracefmt_event *event) {
    uint32_t fd = event->arguments[0], second = event->arguments[1], third = event->arguments[2];
    switch (event->code) {
    case SYS_close_range:
        close_all(files, fd, second, third & CLOSE_RANGE_CLOEXEC);
        break;
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
        duplicate(files, event, event->code == SYS_dup3 && (third & O_CLOEXEC));
        break;
    case SYS_fcntl:
        if (second == F_DUPFD || second == F_DUPFD_CLOEXEC)
            duplicate(files, event, second == F_DUPFD_CLOEXEC);
        else if (second == F_SETFD)
            set_closes_on_exec(files, fd, third & FD_CLOEXEC);
        break;
    case SYS_ioctl:
        if (second == FIOCLEX || second == FIONCLEX)
            set_closes_on_exec(files, fd, second == FIOCLEX);
        break;
    default:
        if (is_maker(event->code))
            follow_maker(files, &makers[event->code], event);
    }
}

void open_files_follow_call(struct open_files *files, const struct tracefmt_event *event) {
    if (event->code == SYS_close) /* Even one that fails frees the descriptor. */
        put(files, event->arguments[0], (struct open_file){0});
    else if (event->code == SYS_connect && (event->result == 0 || event->result == -EINPROGRESS))
        follow_connect(files, event);
    else if (event->result >= 0)
        follow_change(files, event);
}
