/* Makes up the recorded process's files in /proc, which gdb's `info proc` shows. They hold only
 * what the trace knows. */
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"
#include "gdb/server.h"
#include "outline/working_folder.h"
#include "tracee/space.h"

/* What follows "/proc/PID/" or "/proc/PID/task/TID/", or "". */
static const char *entry_of(const char *path) {
    int length = 0;
    sscanf(path, "/proc/%*u/%n", &length);
    sscanf(path, "/proc/%*u/task/%*u/%n", &length);
    return length ? path + length : "";
}

const char *proc_mapping_name(const struct mapping *mapping) {
    if (mapping->object)
        return mapping->object->name;
    return mapping->grows_down ? "[stack]" : "";
}

static void put_maps(struct server *server, byte_buffer *text) {
    const struct task *task = target_any_task(server->target);
    if (!task)
        return;
    space_each (mapping, task->space) {
        const struct object *object = mapping->object;
        AUTO_FREE char *name = text_escape(proc_mapping_name(mapping));
        put_format(text, "%lx-%lx %c%c%c%c %08lx 00:00 %lu %s\n", mapping->start, mapping->end,
                   mapping->protection & PROT_READ ? 'r' : '-',
                   mapping->protection & PROT_WRITE ? 'w' : '-',
                   mapping->protection & PROT_EXEC ? 'x' : '-', mapping->shared ? 's' : 'p',
                   object ? mapping->offset : 0, object ? object->id : 0, name);
    }
}

/* gdb prints it as it is. */
static void put_string(byte_buffer *text, const char *string) {
    AUTO_FREE char *shown = text_escape(string);
    put_raw(text, shown, strlen(shown) + 1);
}

static void put_command(struct server *server, byte_buffer *text) {
    const struct outline_image *image = target_image(server->target);
    vec_each (word, &image->command)
        put_string(text, *word);
}

/* At an exec the kernel puts on the stack the platform's name, some padding, the arguments, the
 * environment, and the executable's name. */
static void put_environment(struct server *server, byte_buffer *text) {
    enum { MOST_BYTES = 1 << 23 };
    const struct outline_image *image = target_image(server->target);
    struct task *task = target_any_task(server->target);
    tracee_address start = image_auxv_value(image, AT_PLATFORM);
    uint64_t size = image_auxv_value(image, AT_EXECFN) - start;
    if (!task || !start || size > MOST_BYTES)
        return;
    AUTO_FREE char *strings = alloc_zeroed(size + 1);
    size = state_read(task, start, strings, size);
    size_t at = strlen(strings);
    while (at < size && !strings[at])
        at++;
    vec_each (word, &image->command)
        at += strlen(*word) + 1;
    for (; at < size; at += strlen(strings + at) + 1)
        put_string(text, strings + at);
}

static void put_status(struct server *server, byte_buffer *text) {
    const struct outline_process *process = target_process(server->target);
    const struct task *task = target_any_task(server->target);
    AUTO_FREE char *name = target_thread_name(server->target, process->id);
    AUTO_FREE uint32_t *ids = NULL;
    put_format(text, "Name:\t%s\nState:\tt (tracing stop)\nTgid:\t%u\nPid:\t%u\n", name,
               process->id, process->id);
    if (process->parent)
        put_format(text, "PPid:\t%u\n", process->parent->id);
    if (task)
        put_format(text, "VmSize:\t%8lu kB\n", task->space->mapped_bytes >> 10);
    put_format(text, "Threads:\t%zu\n", session_threads(server->session, &ids));
}

/* gdb shows as many fields as there are. */
static void put_stat(struct server *server, byte_buffer *text) {
    const struct outline_process *process = target_process(server->target);
    AUTO_FREE char *name = target_thread_name(server->target, process->id);
    put_format(text, "%u (%s) t", process->id, name);
    if (process->parent)
        put_format(text, " %u", process->parent->id);
}

int proc_open(struct server *server, const char *path) {
    static const struct {
        const char *name;
        void (*put)(struct server *server, byte_buffer *text);
    } files[] = {{"maps", put_maps},
                 {"cmdline", put_command},
                 {"environ", put_environment},
                 {"status", put_status},
                 {"stat", put_stat}};
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        if (strcmp(entry_of(path), files[i].name) != 0)
            continue;
        byte_buffer text = {0};
        files[i].put(server, &text);
        int fd = files_in_memory(text.items, text.count);
        vec_free(&text);
        return fd;
    }
    return -ENOENT;
}

char *proc_read_link(struct server *server, const char *path) {
    struct target *target = server->target;
    const struct outline_image *image = target_image(target);
    if (strcmp(entry_of(path), "exe") == 0 && image != &no_image)
        return text_escape(image->path);
    AUTO_FREE char *folder = strcmp(entry_of(path), "cwd") == 0
                                 ? working_folder_find(target->reader, &target->outline,
                                                       target_process(target), target_event(target))
                                 : NULL;
    return folder ? text_escape(folder) : NULL;
}
