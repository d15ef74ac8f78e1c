/* Makes reprise-failpoints compare the program's memory, around a system call, with what it has
 * logged. REPRISE_AUDIT=all does so for each call that stops, and REPRISE_AUDIT=marked for those
 * that audit.h describes. Each byte range that the trace would miss gets an "audit:" line. */
#include "audit.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "record/calls/calls.h"
#include "syscall/table.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

/* What replay would have in a part of one mapping. */
struct copy {
    uint64_t start, end;
    uint8_t *bytes;
    bool is_view; /* Of shared memory or a file. */
};

struct audit {
    const struct recorder *recorder;
    const struct thread *thread;
    const struct space *space;
    pid_t id;
    struct syscall_call call;
    VEC(struct copy) copies;
    VEC(struct range) blank;   /* Anonymous memory. What no copy holds of it was zeros. */
    VEC(struct range) excused; /* Replaced by an effect, or open to another process meanwhile. */
};

static VEC(struct audit) audits;

static bool mode_is(const char *mode) {
    const char *setting = getenv("REPRISE_AUDIT");
    return setting && strcmp(setting, mode) == 0;
}

static void add_copy(struct audit *audit, const struct mapping *mapping, uint64_t start,
                     uint64_t end) {
    uint8_t *bytes = alloc_checked(malloc(end - start));
    end = start + memory_read(audit->thread->task, start, bytes, end - start);
    vec_push(&audit->copies, (struct copy){start, end, bytes, mapping->shared || mapping->object});
}

/* A large mapping is mostly untouched, and reading it all would take too long. */
static void add_touched_pages(struct audit *audit, const struct mapping *mapping) {
    enum { PRESENT_OR_SWAPPED = 62 };
    AUTO_CLOSE int pagemap = procfs_open(audit->thread->task->tid, O_RDONLY, "pagemap");
    size_t count = (mapping->end - mapping->start) / PAGE_BYTES;
    AUTO_FREE uint64_t *entries = alloc_zeroed((count + 1) * sizeof *entries);
    if (pread(pagemap, entries, count * sizeof *entries,
              (off_t)(mapping->start / PAGE_BYTES * sizeof *entries)) <= 0)
        return;
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; entries[last] >> PRESENT_OR_SWAPPED;)
            last++;
        if (last > first)
            add_copy(audit, mapping, mapping->start + first * PAGE_BYTES,
                     mapping->start + last * PAGE_BYTES);
    }
    vec_push(&audit->blank, (struct range){mapping->start, mapping->end});
}

/* Nothing can change code and constants that have never been writable, except through the file. */
static struct audit take_copies(const struct thread *thread) {
    enum { SMALL = 64 * PAGE_BYTES };
    struct audit audit = {.recorder = thread->recorder,
                          .thread = thread,
                          .space = thread->task->space,
                          .id = thread->id};
    mallopt(M_TRIM_THRESHOLD, INT_MAX); /* Or the copies would get fresh pages each time. */
    mallopt(M_MMAP_THRESHOLD, 2 * SMALL);
    space_each (mapping, audit.space) {
        if (!mapping->protection ||
            (mapping->object && !mapping->altered && !(mapping->protection & PROT_WRITE)))
            continue;
        if (mapping->object || mapping->shared || mapping->end - mapping->start <= SMALL)
            add_copy(&audit, mapping, mapping->start, mapping->end);
        else
            add_touched_pages(&audit, mapping);
    }
    return audit;
}

static void free_audit(struct audit *audit) {
    vec_each (copy, &audit->copies)
        free(copy->bytes);
    vec_free(&audit->copies);
    vec_free(&audit->blank);
    vec_free(&audit->excused);
}

static struct audit *audit_of(const struct thread *thread) {
    vec_each (audit, &audits)
        if (audit->thread == thread && audit->id == thread->id)
            return audit;
    return NULL;
}

static void drop_audit(struct audit *audit) {
    free_audit(audit);
    vec_remove(&audits, audit - audits.items, 1);
}

/* Returns the expected bytes from `address` to the end of its page, or NULL if none are known. */
static uint8_t *expected_at(struct audit *audit, uint64_t address) {
    vec_each (copy, &audit->copies)
        if (address >= copy->start && address < copy->end)
            return copy->bytes + (address - copy->start);
    uint64_t page = page_floor(address);
    vec_each (range, &audit->blank)
        if (address >= range->start && address < range->end)
            return vec_push(&audit->copies, (struct copy){.start = page,
                                                          .end = page + PAGE_BYTES,
                                                          .bytes = alloc_zeroed(PAGE_BYTES)})
                       .bytes +
                   (address - page);
    return NULL;
}

static void excuse(struct audit *audit, uint64_t start, uint64_t length) {
    vec_push(&audit->excused, (struct range){start, start + length});
}

static void apply_write(struct audit *audit, const struct tracefmt_effect *effect) {
    if (effect->rest.size) /* The trace claims these bytes, but they are on disk. */
        excuse(audit, effect->write.address + effect->size, effect->rest.size);
    for (size_t done = 0, size; done < effect->size; done += size) {
        uint64_t address = effect->write.address + done;
        size = MIN(effect->size - done, PAGE_BYTES - address % PAGE_BYTES);
        uint8_t *expected = expected_at(audit, address);
        if (expected)
            memcpy(expected, (const uint8_t *)effect->data + done, size);
    }
}

/* Another process, or a write to a file, can change these. */
static void excuse_views(struct audit *audit) {
    vec_each (copy, &audit->copies)
        if (copy->is_view)
            excuse(audit, copy->start, copy->end - copy->start);
}

static bool has_space(const struct audit *audit, pid_t id) {
    vec_each (thread, &audit->recorder->threads)
        if ((*thread)->id == id)
            return (*thread)->task->space == audit->space;
    return false;
}

static void apply_effect(struct audit *audit, const struct tracefmt_effect *effect, pid_t task) {
    if (effect->kind == TRACEFMT_EFFECT_WRITE && effect->write.task)
        task = (pid_t)effect->write.task;
    bool is_here = task == audit->id || has_space(audit, task);
    if (effect->kind == TRACEFMT_EFFECT_OBJECT_WRITE ||
        effect->kind == TRACEFMT_EFFECT_OBJECT_RESIZE ||
        effect->kind == TRACEFMT_EFFECT_OBJECT_CLEAR || effect->kind == TRACEFMT_EFFECT_OBJECT ||
        !is_here)
        excuse_views(audit);
    else if (effect->kind == TRACEFMT_EFFECT_WRITE)
        apply_write(audit, effect);
    else if (is_here &&
             (effect->kind == TRACEFMT_EFFECT_MAP || effect->kind == TRACEFMT_EFFECT_ADVISE))
        excuse(audit, effect->range.address, effect->range.length);
    else if (effect->kind == TRACEFMT_EFFECT_REMAP) {
        excuse(audit, effect->remap.address, effect->remap.length);
        excuse(audit, effect->remap.new_address, effect->remap.new_length);
    } else if (effect->kind == TRACEFMT_EFFECT_IMAGE)
        excuse(audit, 0, UINT64_MAX);
}

static bool is_marker(uint64_t number, uint64_t argument) {
    return number == SYS_getpgid && ((int)argument == AUDIT_BEGIN || (int)argument == AUDIT_END);
}

static void follow_event(struct audit *audit, const struct tracefmt_event *event) {
    if ((pid_t)event->task != audit->id)
        excuse_views(audit);
    else if ((event->kind == TRACEFMT_EVENT_SYSCALL ||
              event->kind == TRACEFMT_EVENT_SYSCALL_EXIT) &&
             event->code != SYS_rt_sigreturn && !is_marker(event->code, event->arguments[0])) {
        audit->call = (struct syscall_call){.number = event->code, .result = event->result};
        memcpy(audit->call.arguments, event->arguments, sizeof event->arguments);
    }
    for (size_t i = 0; i < event->effect_count; i++)
        apply_effect(audit, &event->effects[i], (pid_t)event->task);
}

static bool is_excused(const struct audit *audit, uint64_t address) {
    vec_each (range, &audit->excused)
        if (address >= range->start && address < range->end)
            return true;
    return false;
}

static void report(const struct audit *audit, uint64_t start, uint64_t end) {
    const struct syscall_row *row = syscall_row(audit->call.number);
    const uint64_t *arguments = audit->call.arguments;
    fprintf(stderr, "audit: %s(%#lx, %#lx, %#lx, %#lx, %#lx, %#lx) = %ld changed %#lx to %#lx\n",
            row ? row->name : "unknown", arguments[0], arguments[1], arguments[2], arguments[3],
            arguments[4], arguments[5], audit->call.result, start, end);
}

static void compare(struct audit *audit) {
    struct audit now = take_copies(audit->thread);
    vec_each (copy, &now.copies) {
        for (uint64_t page = copy->start; page < copy->end; page += PAGE_BYTES) {
            const uint8_t *found = copy->bytes + (page - copy->start);
            const uint8_t *expected = is_excused(audit, page) ? NULL : expected_at(audit, page);
            if (!expected || memcmp(found, expected, PAGE_BYTES) == 0)
                continue;
            size_t first = 0, last = PAGE_BYTES - 1;
            while (found[first] == expected[first])
                first++;
            while (found[last] == expected[last])
                last--;
            report(audit, page + first, page + last + 1);
        }
    }
    free_audit(&now);
    drop_audit(audit);
}

__typeof__(call_record) __real_call_record, __wrap_call_record;
__typeof__(call_continue) __real_call_continue, __wrap_call_continue;
__typeof__(tracefmt_writer_append) __real_tracefmt_writer_append, __wrap_tracefmt_writer_append;

int __wrap_tracefmt_writer_append(struct tracefmt_writer *writer,
                                  const struct tracefmt_event *event,
                                  struct tracefmt_error *error) {
    for (size_t i = audits.count; i-- > 0;) {
        struct audit *audit = &audits.items[i];
        /* Another thread's stores cannot be told from the kernel's. */
        if ((pid_t)event->task == audit->id ? event->kind == TRACEFMT_EVENT_EXIT
                                            : has_space(audit, (pid_t)event->task))
            drop_audit(audit);
        else
            follow_event(audit, event);
    }
    return __real_tracefmt_writer_append(writer, event, error);
}

static int after_call(const struct thread *thread, int status) {
    if (!mode_is("all") || thread->state == THREAD_IN_CALL)
        return status;
    /* An exec may have given it another id. */
    vec_each (audit, &audits) {
        if (audit->thread == thread) {
            (status == 0 && audit->id == thread->id ? compare : drop_audit)(audit);
            break;
        }
    }
    return status;
}

int __wrap_call_record(struct thread *thread, const struct stop *stop) {
    const uint64_t *general = thread->task->registers.general;
    bool marks = mode_is("marked") && is_marker(general[RAX], general[RDI]);
    struct audit *audit = marks ? audit_of(thread) : NULL;
    if (audit)
        compare(audit);
    if (mode_is("all") || (marks && (int)general[RDI] == AUDIT_BEGIN))
        vec_push(&audits, take_copies(thread));
    return after_call(thread, __real_call_record(thread, stop));
}

int __wrap_call_continue(struct thread *thread) {
    return after_call(thread, __real_call_continue(thread));
}
