#include "engine/seals.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "base/debug.h"
#include "base/error.h"
#include "base/tally.h"
#include "runtime/runtime.h"
#include "tracee/inject.h"
#include "tracee/memory.h"
#include "tracee/shield.h"
#include "tracee/space.h"
#include "tracee/tracer.h"

/* In ticks. Each wait is a few times what the work behind it costs, which bounds that work's share.
 */
enum {
    LEAST_RUN = 1 << 18,
    RUN_PER_PAGE = 1 << 12,
    REVIEW_PERIOD = 1 << 23,
    WAIT_PER_BLOCK = 1 << 11,
    FIRST_EXEMPTION = 1 << 21,
    MOST_DOUBLINGS = 30,
};

void seals_free(struct seals *seals) {
    vec_free(&seals->pages);
}

bool seals_suit(struct task *task, const struct mapping *mapping) {
    enum { WRITABLE_CODE = PROT_WRITE | PROT_EXEC };
    return mapping && (mapping->protection & WRITABLE_CODE) == WRITABLE_CODE && !mapping->shared &&
           !mapping->grows_down && !(mapping->object && mapping->object->is_mutable) &&
           task->tracer->batches;
}

static uint64_t worthwhile_run(const struct seals *seals) {
    return LEAST_RUN + RUN_PER_PAGE * seals->pages.count;
}

uint64_t seals_patience(const struct seals *seals) {
    return seals->are_used ? REVIEW_PERIOD : worthwhile_run(seals);
}

static size_t first_from(const struct seals *seals, tracee_address page) {
    return vec_count_leading(item, &seals->pages, item->page < page);
}

static struct seal *find(const struct seals *seals, tracee_address address) {
    size_t index = first_from(seals, page_floor(address));
    return index < seals->pages.count && seals->pages.items[index].page == page_floor(address)
               ? &seals->pages.items[index]
               : NULL;
}

static bool is_exempt(const struct seals *seals, const struct seal *seal) {
    return seal && seals->clock < seal->exempt_until;
}

void seals_review(struct seals *seals, struct task *task) {
    tracee_address pc = task->registers.pc;
    struct seal *seal = find(seals, pc);
    if (!seals_suit(task, space_find(task->space, pc)) || is_exempt(seals, seal) ||
        seals->clock < seals->barred_until)
        return;
    /* It has stopped changing, but its translation still checks. */
    if (seal && !seal->is_trusted && seal->exempt_until)
        seals->are_broken = seal->is_broken = true;
    if (seals->clock - seals->since >= worthwhile_run(seals))
        seals->are_used = true;
}

static void break_seal(struct seals *seals, struct seal *seal) {
    seal->exempt_until = seals->clock + ((uint64_t)FIRST_EXEMPTION << seal->writes);
    seal->writes += seal->writes < MOST_DOUBLINGS;
    seals->are_broken = seal->is_broken = true;
    DEBUG_LOG("the seal of %#lx is broken", seal->page);
    tallies[TALLY_SEALS_BROKEN]++;
}

/* Fills in what the page is now. Returns false if it cannot be sealed. */
static bool examine(struct task *task, struct seal *seal) {
    uint8_t bytes[PAGE_BYTES];
    const struct mapping *mapping = space_find(task->space, seal->page);
    if (!seals_suit(task, mapping) ||
        memory_read(task, seal->page, bytes, sizeof bytes) != sizeof bytes)
        return false;
    seal->protection = mapping->protection;
    seal->hash = XXH3_64bits(bytes, sizeof bytes);
    return true;
}

int seals_verify(struct seals *seals, struct task *task, bool allowed) {
    if (!seals->are_used || seals->are_in_force)
        return 0;
    /* The kernel drops the handler of a fault that is blocked. While seals are in force, the
     * runtime leaves every change of the mask to the supervisor. */
    uint64_t blocked = 0;
    if (task->tracer->is_live)
        TRY(task_ptrace(task, PTRACE_GETSIGMASK, sizeof blocked, &blocked));
    seals->are_used = allowed && !(blocked & signal_bit(SIGSEGV));
    seals->since = seals->clock;
    vec_each (seal, &seals->pages) {
        uint64_t hash = seal->hash;
        if (seals->are_used && seal->is_trusted && (!examine(task, seal) || seal->hash != hash))
            break_seal(seals, seal);
    }
    return 0;
}

bool seals_trust(struct seals *seals, struct task *task, tracee_address page) {
    struct seal *seal = find(seals, page);
    if (!seal)
        *(seal = vec_make_room(&seals->pages, first_from(seals, page), 1)) =
            (struct seal){.page = page};
    if (!seal->is_trusted && !seal->exempt_until) {
        seal->is_trusted = examine(task, seal);
        DEBUG_LOG("%s %#lx", seal->is_trusted ? "sealed" : "cannot seal", page);
        tallies[TALLY_PAGES_SEALED] += seal->is_trusted;
    }
    return seal->is_trusted;
}

void seals_forget(struct seals *seals, size_t cost) {
    ASSERT(!seals->are_in_force);
    vec_each (seal, &seals->pages) {
        seal->is_trusted &= !seal->is_broken;
        if (seal->is_broken && !is_exempt(seals, seal))
            seal->exempt_until = 0;
        seal->is_broken = false;
    }
    seals->are_broken = seals->are_used = false;
    seals->barred_until = seals->clock + WAIT_PER_BLOCK * cost;
}

/* Makes each page's protection agree with `enforce` and its seal, and tells the runtime. */
static int protect_pages(struct seals *seals, struct task *task, bool enforce) {
    VEC(struct injected_call) calls = {0};
    struct runtime_range hull = {0};
    vec_each (seal, &seals->pages) {
        bool wanted = enforce && seal->is_trusted;
        if (wanted)
            hull =
                (struct runtime_range){hull.end ? hull.start : seal->page, seal->page + PAGE_BYTES};
        if (wanted == seal->is_in_force)
            continue;
        seal->is_in_force = wanted;
        uint64_t protection =
            wanted ? (seal->protection | PROT_READ) & ~PROT_WRITE : seal->protection;
        uint64_t *last = calls.count ? calls.items[calls.count - 1].arguments : NULL;
        if (last && last[0] + last[1] == seal->page && last[2] == protection)
            last[1] += PAGE_BYTES;
        else
            vec_push(&calls,
                     (struct injected_call){SYS_mprotect, {seal->page, PAGE_BYTES, protection}});
    }
    int64_t result =
        calls.count ? memory_write(task, task_low(task, RUNTIME_SEALED), &hull, sizeof hull) : 0;
    for (size_t done = 0; done < calls.count && result >= 0; done += MOST_INJECTED_CALLS) {
        size_t left = calls.count - done;
        result = inject_calls(task, calls.items + done,
                              left < MOST_INJECTED_CALLS ? left : MOST_INJECTED_CALLS);
    }
    vec_free(&calls);
    return (int)result;
}

int seals_enforce(struct seals *seals, struct task *task) {
    if (!seals->are_used)
        return 0;
    seals->are_in_force = true;
    int status = protect_pages(seals, task, true);
    if (status == 0 || status == -ESRCH)
        return status;
    /* The process has as many mappings as it may. */
    TRY(seals_lift(seals, task));
    seals->are_used = false;
    seals->barred_until = UINT64_MAX;
    return 1;
}

bool seals_absorb(struct seals *seals, struct task *task, struct stop *stop) {
    if (stop->kind != STOP_FAULT || stop->signal.si_signo != SIGSEGV ||
        stop->signal.si_code != SEGV_ACCERR)
        return false;
    struct seal *seal = find(seals, (uintptr_t)stop->signal.si_addr);
    if (!seal || !seal->is_in_force)
        return false;
    break_seal(seals, seal);
    stop->kind = STOP_PAUSED;
    stop->signal.si_signo = 0;
    task->registers.flags &= ~(uint64_t)FLAG_RESUME;
    return true;
}

int seals_lift(struct seals *seals, struct task *task) {
    uint64_t run = seals->clock - seals->since;
    seals->since = seals->clock;
    if (!seals->are_in_force)
        return 0;
    seals->are_in_force = false;
    /* After one long run the next is likely to be long too. */
    seals->are_used &= run >= worthwhile_run(seals) / 2;
    return protect_pages(seals, task, false);
}
