/* Memory that lldb borrows for the code and data of its expressions.
 *
 * lldb keeps it from one stop to the next, while the program can only have it in a throwaway copy.
 * So the bytes live here. They go into the copy when lldb saves the registers, which is how each of
 * its calls begins, and come back when it restores them. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/space.h"

enum { LARGEST_LOAN = 1 << 28 };

/* Far below what the kernel hands out, and what a called function gets. */
#define LOANS_END (ZONE_START / 2)

static const struct loan *find(const struct server *server, tracee_address address) {
    vec_each (loan, &server->loans)
        if (address - loan->start < loan->size)
            return loan;
    return NULL;
}

int loans_make(struct server *server, struct scanner *packet) {
    uint64_t size = scan_number(packet);
    scan_expect(packet, ",");
    int protection = scan_accept(packet, "r") ? PROT_READ : 0;
    protection |= scan_accept(packet, "w") ? PROT_WRITE : 0;
    protection |= scan_accept(packet, "x") ? PROT_EXEC : 0;
    TRY(packet_check(packet));
    struct task *task;
    TRY(threads_task(server, &task));
    tracee_address end =
        server->loans.count ? server->loans.items[server->loans.count - 1].start : LOANS_END;
    tracee_address start = size > 0 && size <= LARGEST_LOAN
                               ? space_find_room(task->space, USUAL_END, end, page_ceiling(size))
                               : 0;
    if (!start)
        return error_set(ENOMEM, "there is no room for %lu bytes", size);
    size = page_ceiling(size);
    vec_push(&server->loans, (struct loan){start, size, protection, alloc_zeroed(size)});
    put_format(&server->reply, "%lx", start);
    return 0;
}

int loans_return(struct server *server, struct scanner *packet) {
    const struct loan *loan = find(server, scan_number(packet));
    TRY(packet_check(packet));
    if (!loan)
        return error_set(ENOENT, "no memory was allocated there");
    free(loan->bytes);
    vec_remove(&server->loans, loan - server->loans.items, 1);
    return reply_ok(server);
}

char *loans_find(const struct server *server, tracee_address address, size_t *size) {
    const struct loan *loan = find(server, address);
    if (!loan)
        return NULL;
    *size = MIN(*size, loan->start + loan->size - address);
    return loan->bytes + (address - loan->start);
}

/* A new mapping each time also drops the translation of an earlier expression's code. */
static int lend(struct task *copy, const struct loan *loan) {
    TRY(INJECT_STATUS(copy, SYS_mmap, loan->start, loan->size, loan->protection,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1));
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_MAP,
        .map = {.address = loan->start, .length = loan->size, .protection = loan->protection}};
    space_apply(copy->space, &effect, NULL);
    return memory_write(copy, loan->start, loan->bytes, loan->size);
}

int loans_begin_call(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    struct task *copy;
    calls_note_save(server);
    TRY(calls_allow_write(server, &copy));
    vec_each (loan, &server->loans)
        TRY(lend(copy, loan));
    put_format(&server->reply, "%u", server->call.depth);
    return 0;
}

int loans_end_call(struct server *server, struct scanner *packet) {
    scan_number(packet);
    TRY(packet_check(packet));
    struct task *copy;
    TRY(threads_task(server, &copy));
    vec_each (loan, &server->loans)
        if (server->call.thread)
            state_read(copy, loan->start, loan->bytes, loan->size);
    TRY(calls_note_restore(server));
    return reply_ok(server);
}

void loans_free(struct server *server) {
    vec_each (loan, &server->loans)
        free(loan->bytes);
    vec_free(&server->loans);
}
