#include "unwind/stack_copy.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/map.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/space.h"
#include "unwind/backtrace.h"

void stack_copy_take(struct stack_copy *copy, struct task *task) {
    copy->registers = task->registers;
    copy->stack_start = page_floor(task->registers.general[RSP]);
    copy->stack_size = memory_read(task, copy->stack_start, copy->stack, sizeof copy->stack);
    copy->mapping_count = 0;
    const char *last = NULL;
    size_t name = 0, end = 0;
    space_each (mapping, task->space) {
        if (!mapping->object || copy->mapping_count == STACK_COPY_MAPPINGS)
            continue;
        if (mapping->object->name != last) {
            size_t size = strlen(mapping->object->name) + 1;
            if (end + size > sizeof copy->names)
                continue;
            last = mapping->object->name;
            memcpy(copy->names + end, last, size);
            name = end;
            end += size;
        }
        copy->mappings[copy->mapping_count++] = (struct stack_copy_mapping){
            mapping->start, mapping->end, mapping->offset, mapping->object->content, name};
    }
}

struct subject {
    const struct stack_copy *copy;
    struct tracefmt_reader *files;
    struct map opened; /* From the start of a mapping to its descriptor, plus 1. */
};

static int open_content(const struct subject *subject, struct tracefmt_content content) {
    struct tracefmt_error error;
    return tracefmt_reader_open_file(subject->files, content, &error);
}

static int open_file(void *subject, const struct backtrace_mapping *mapping) {
    return open_content(subject, mapping->content);
}

/* Apart from the stack, an unwinder reads only what the program does not change. */
static size_t read_memory(void *context, tracee_address address, void *bytes, size_t size) {
    struct subject *subject = context;
    const struct stack_copy *copy = subject->copy;
    if (address - copy->stack_start < copy->stack_size) {
        size = MIN(size, copy->stack_start + copy->stack_size - address);
        memcpy(bytes, copy->stack + (address - copy->stack_start), size);
        return size;
    }
    for (size_t i = 0; i < copy->mapping_count; i++) {
        const struct stack_copy_mapping *mapping = &copy->mappings[i];
        if (address < mapping->start || address >= mapping->end)
            continue;
        if (!map_get(&subject->opened, mapping->start)) {
            int fd = open_content(subject, mapping->content);
            if (fd < 0)
                return 0;
            map_put(&subject->opened, mapping->start, fd + 1);
        }
        size = MIN(size, mapping->end - address);
        memset(bytes, 0, size); /* A file's last page is short. */
        off_t offset = (off_t)(mapping->offset + address - mapping->start);
        int fd = (int)map_get(&subject->opened, mapping->start) - 1;
        return pread(fd, bytes, size, offset) > 0 ? size : 0;
    }
    return 0;
}

void stack_copy_log_backtrace(const struct stack_copy *copy, struct tracefmt_reader *files,
                              const char *trace) {
    struct subject subject = {.copy = copy, .files = files};
    VEC(struct backtrace_mapping) mappings = {0};
    for (size_t i = 0; i < copy->mapping_count; i++) {
        const struct stack_copy_mapping *kept = &copy->mappings[i];
        vec_push(&mappings, (struct backtrace_mapping){kept->start, kept->end, kept->offset,
                                                       copy->names + kept->name, kept->content});
    }
    backtrace_log(&(struct backtrace_thread){
        .registers = &copy->registers,
        .mappings = mappings.items,
        .mapping_count = mappings.count,
        .read = read_memory,
        .open_file = open_file,
        .context = &subject,
        .trace = trace,
    });
    for (size_t i = 0; i < subject.opened.capacity; i++)
        if (subject.opened.slots[i].value)
            close((int)subject.opened.slots[i].value - 1);
    map_free(&subject.opened);
    vec_free(&mappings);
}
