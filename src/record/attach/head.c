#include "record/attach/head.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/kernel_file.h"
#include "record/attach/capture.h"
#include "record/events/draft.h"
#include "record/life/image.h"
#include "snapshot/pages.h"
#include "snapshot/survey.h"
#include "tracee/memory.h"
#include "tracee/vacate.h"

enum { PIECE_BYTES = 256 << 10, EVENT_BYTES = 1 << 20, EVENT_EFFECTS = 1024 };

static void begin_event(struct thread *thread) {
    draft_begin(thread, TRACEFMT_EVENT_PREEMPTION, TRACEFMT_REACH_NOWHERE);
}

/* ---- Mappings ---- */

/* Whether the early copy of the memory still serves. Pieces of several mappings might not become
 * one in replay, as a later mremap would need. */
static bool can_keep(const struct space *space, const struct listed *entry) {
    size_t count = 0;
    bool has_file = false;
    space_each_in (early, space, entry->mapping.start, entry->mapping.end) {
        count++;
        has_file |= early->object != NULL;
    }
    return count == 1 && !has_file && entry->is_anonymous && !entry->grows_down;
}

static void draft_unmapping(struct head *head, tracee_address start, tracee_address end) {
    if (start < end && !space_is_free(head->leader->task->space, start, end))
        DRAFT(head->leader->recorder, UNMAP, .range = {.address = start, .length = end - start});
}

static int draft_mapping(struct head *head, struct listed *entry) {
    struct recorder *recorder = head->leader->recorder;
    struct space *space = head->leader->task->space;
    const struct procfs_mapping *mapping = &entry->mapping;
    struct range kept = {mapping->end, mapping->end};
    struct object *object;
    TRY(listing_find_object(head->leader, entry, head->is_final, &object));
    if ((entry->is_kept = can_keep(space, entry))) {
        const struct mapping *early = mapping_set_above(&space->mappings, mapping->start);
        kept = (struct range){MAX(early->start, mapping->start), MIN(early->end, mapping->end)};
        DRAFT(recorder, PROTECT, .range = {kept.start, kept.end - kept.start, mapping->protection});
    }
    const struct range parts[] = {{mapping->start, kept.start}, {kept.end, mapping->end}};
    for (const struct range *part = parts; part < parts + ARRAY_LENGTH(parts); part++)
        if (part->start < part->end)
            DRAFT_MAP(recorder, object, part->start, part->end - part->start, mapping->protection,
                      (mapping->shared ? TRACEFMT_MAP_SHARED : 0) |
                          (entry->grows_down ? TRACEFMT_MAP_GROWS_DOWN : 0),
                      object ? object->id : 0, object && !object->is_device ? mapping->offset : 0);
    uint64_t length = mapping->end - mapping->start;
    if (head->is_final && entry->is_not_inherited)
        DRAFT(recorder, ADVISE, .range = {mapping->start, length, MADV_DONTFORK});
    if (head->is_final && entry->is_wiped_on_fork)
        DRAFT(recorder, ADVISE, .range = {mapping->start, length, MADV_WIPEONFORK});
    return 0;
}

static bool is_copied_early(const struct listed *entry) {
    return entry->mapping.protection && !entry->mapping.shared && !entry->grows_down &&
           !procfs_is_vdso_part(&entry->mapping);
}

static int draft_mappings(struct head *head) {
    tracee_address done = 0;
    vec_each (entry, &head->listing.entries) {
        /* The listing of a running process can go back on itself. */
        if (!head->is_final && (!is_copied_early(entry) || entry->mapping.start < done))
            continue;
        draft_unmapping(head, done, entry->mapping.start);
        TRY(draft_mapping(head, entry));
        entry->is_drafted = true;
        done = entry->mapping.end;
    }
    draft_unmapping(head, done, USER_SPACE_END);
    return draft_commit(head->leader->recorder);
}

/* ---- Pages ---- */

/* The copying of one mapping. */
struct copying {
    struct head *head;
    const struct listed *entry;
    tracee_address done;
    size_t next; /* The first of the early pages from there on. */
    int status;
};

static bool has_early_page_below(const struct copying *copying, tracee_address end) {
    return copying->entry->is_kept && copying->next < copying->head->copied.count &&
           copying->head->copied.items[copying->next].address < end;
}

/* Whether replay lacks these bytes so far. */
static bool is_news(struct copying *copying, tracee_address address, const uint8_t *page) {
    struct head *head = copying->head;
    bool is_known = has_early_page_below(copying, address + PAGE_BYTES);
    if (!is_known && !copying->entry->has_object && page_is_zeros(page, PAGE_BYTES))
        return false;
    uint64_t hash = XXH3_64bits(page, PAGE_BYTES);
    vec_push(&head->recopied, (struct copied_page){address, hash});
    bool is_same = is_known && head->copied.items[copying->next++].hash == hash;
    head->changed_bytes += is_same ? 0 : PAGE_BYTES;
    return !is_same;
}

/* The pages up to `end` hold nothing. */
static void skip_to(struct copying *copying, tracee_address end) {
    if (has_early_page_below(copying, end))
        DRAFT(copying->head->leader->recorder, ADVISE,
              .range = {copying->done, end - copying->done, MADV_DONTNEED});
    while (has_early_page_below(copying, end))
        copying->next++;
    copying->done = end;
}

static int copy_piece(struct copying *copying, tracee_address start, size_t size) {
    struct thread *leader = copying->head->leader;
    struct recorder *recorder = leader->recorder;
    size_t got = memory_read(leader->task, start, copying->head->piece, size);
    /* Until it has stopped it may unmap anything. */
    if (got < size && copying->head->is_final)
        return error_set(EFAULT, "cannot read its memory at %#lx", start + got);
    got = page_floor(got);
    skip_to(copying, start);
    copying->done = start + got;
    for (size_t at = 0, first = 0; at <= got; at += PAGE_BYTES) {
        if (at < got && is_news(copying, start + at, copying->head->piece + at))
            continue;
        if (at > first)
            DRAFT(recorder, WRITE, .write.address = start + first,
                  .data = copying->head->piece + first, .size = at - first);
        first = at + PAGE_BYTES;
    }
    if (recorder->draft.data.count < EVENT_BYTES && recorder->draft.effects.count < EVENT_EFFECTS)
        return 0;
    TRY(draft_commit(recorder));
    begin_event(leader);
    return 0;
}

static void copy_range(void *context, uint64_t start, uint64_t end) {
    struct copying *copying = context;
    for (; copying->status == 0 && start < end; start += PIECE_BYTES)
        copying->status = copy_piece(copying, start, MIN(end - start, PIECE_BYTES));
}

static int copy_mapping(struct head *head, struct page_finder *finder, const struct listed *entry) {
    struct mapping whole = {.start = entry->mapping.start, .end = entry->mapping.end};
    whole.object = space_find(head->leader->task->space, whole.start)->object;
    if (entry->mapping.shared || (whole.object && whole.object->is_device))
        return 0;
    struct copying copying = {head, entry, whole.start,
                              vec_count_leading(page, &head->copied, page->address < whole.start),
                              0};
    TRY(pages_find_private(finder, &whole, (struct page_visitor){copy_range, &copying}));
    TRY(copying.status);
    skip_to(&copying, whole.end);
    return 0;
}

static int draft_pages(struct head *head) {
    struct page_finder finder;
    int status = pages_open(&finder, head->leader->task, UINT64_MAX);
    head->changed_bytes = 0;
    begin_event(head->leader);
    vec_each (entry, &head->listing.entries)
        if (status == 0 && entry->is_drafted && (head->is_final || entry->is_anonymous))
            status = copy_mapping(head, &finder, entry);
    pages_close(&finder);
    vec_free(&head->copied);
    head->copied = head->recopied;
    head->recopied = (copied_pages){0};
    return status ?: draft_commit(head->leader->recorder);
}

/* ---- The whole ---- */

static void draft_image(struct head *head) {
    struct recorder *recorder = head->leader->recorder;
    AUTO_FREE char *path = procfs_link(head->leader->id, -1);
    VEC(char) text = {0};
    memcpy(vec_extend(&text, strlen(path) + 1), path, strlen(path) + 1);
    for (char *const *word = recorder->options->command; *word; word++)
        memcpy(vec_extend(&text, strlen(*word) + 1), *word, strlen(*word) + 1);
    DRAFT(recorder, IMAGE, .image.task = head->leader->id, .data = text.items, .size = text.count);
    DRAFT(recorder, AUXV, .data = head->auxv, .size = head->auxv_size);
    vec_free(&text);
}

int head_begin(struct head *head, struct thread *leader) {
    enum { QUICKLY_WRITTEN_BYTES = 16 << 20 };
    head->leader = leader;
    head->piece = alloc_zeroed(PIECE_BYTES);
    head->auxv = procfs_read(leader->id, "auxv", &head->auxv_size);
    TRY(listing_read(&head->listing, leader->id));
    draft_begin(leader, TRACEFMT_EVENT_START, TRACEFMT_REACH_NOWHERE);
    draft_image(head);
    TRY(draft_mappings(head));
    TRY(draft_pages(head));
    /* A shorter pass leaves less time for changes. */
    for (uint64_t before = UINT64_MAX;
         head->changed_bytes > QUICKLY_WRITTEN_BYTES && head->changed_bytes < before / 2;) {
        before = head->changed_bytes;
        TRY(listing_read(&head->listing, leader->id));
        begin_event(leader);
        TRY(draft_mappings(head));
        TRY(draft_pages(head));
    }
    return draft_flush(leader->recorder);
}

static int choose_layout(const struct head *head) {
    struct space *taken = space_create();
    vec_each (entry, &head->listing.entries)
        space_apply(taken,
                    &EFFECT(MAP, .map = {.address = entry->mapping.start,
                                         .length = entry->mapping.end - entry->mapping.start}),
                    NULL);
    int status = vacate_choose_layout(taken, &head->leader->task->space->layout);
    space_release(taken);
    return status;
}

static void find_vdso(const struct head *head, struct vdso_place *vdso) {
    *vdso = (struct vdso_place){0};
    vec_each (entry, &head->listing.entries) {
        struct range part = {entry->mapping.start, entry->mapping.end};
        if (!procfs_is_vdso_part(&entry->mapping) || vdso->count == MOST_VDSO_PARTS)
            continue;
        vdso->parts[vdso->count++] = part;
        if (entry->mapping.protection & PROT_EXEC)
            vdso->code = part;
    }
}

int head_prepare(struct head *head, struct vdso_place *vdso) {
    enum { MOST_TRIES = 50 }; /* The frame may be a stale one. */
    struct thread *leader = head->leader;
    find_vdso(head, vdso);
    int tries = 0;
    vec_each (thread, &leader->process->threads)
        while (!(*thread)->task->group_stopped && vdso_is_interrupted(*thread, vdso) &&
               tries++ < MOST_TRIES)
            TRY(capture_let_run(*thread));
    if (tries > 0)
        TRY(capture_threads(leader));
    size_t size = 0;
    AUTO_FREE char *auxv = procfs_read(leader->id, "auxv", &size);
    if (!auxv || !size)
        return procfs_check() ?: error_set(ESRCH, "it has exited");
    if (!head->auxv || size != head->auxv_size || memcmp(auxv, head->auxv, size) != 0)
        return error_hint(error_set(EAGAIN, "it has just started another program"), "try again");
    head->is_final = true;
    TRY(listing_read(&head->listing, leader->id));
    return choose_layout(head);
}

static int draft_thread(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    char name[32];
    kernel_file_read(name, sizeof name, "/proc/%d/task/%d/comm", thread->process->id, thread->id);
    begin_event(thread);
    draft_registers(thread);
    TRY(draft_vector_state(thread));
    DRAFT(recorder, RESUME, .data = name, .size = strlen(name));
    return draft_commit(recorder);
}

int head_finish(struct head *head) {
    struct thread *leader = head->leader;
    struct recorder *recorder = leader->recorder;
    begin_event(leader);
    image_record_stack_limit(leader);
    TRY(draft_mappings(head));
    TRY(draft_pages(head));
    vec_each (thread, &recorder->threads) {
        if (*thread == leader)
            continue;
        begin_event(leader);
        DRAFT(recorder, SPAWN, .spawn = {(*thread)->id, leader->id, TRACEFMT_SPAWN_SHARES_MEMORY},
              .data = &(*thread)->task->registers, .size = sizeof(*thread)->task->registers);
        TRY(draft_commit(recorder));
    }
    vec_each (thread, &recorder->threads)
        TRY(draft_thread(*thread));
    return 0;
}

void head_free(struct head *head) {
    listing_free(&head->listing);
    free(head->auxv);
    free(head->piece);
    vec_free(&head->copied);
}
