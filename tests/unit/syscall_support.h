/* syscall_support.h: makes real system calls and holds the table's claims against what happened.
 * Arguments that the kernel may write go in a poisoned arena, which ends at an unmapped page.
 * Each test runs twice. The second time, the buffers of a call that blocks are moved to scratch
 * memory and copied back, as the recorder does. */
#pragma once

#include "tracefmt_support.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

#include "syscall/numbers.h"
#include "syscall/plan.h"

enum { PAGE = 4096, ARENA_SIZE = 64 * PAGE, POISON = 0xa5, GAP = 64, MOST_BUFFERS = 2048 };

static uint8_t *arena, arena_before[ARENA_SIZE];
static _Alignas(16) uint8_t scratch[4 * ARENA_SIZE];
static size_t arena_used;
static bool moves_buffers;
static struct syscall_plan plan; /* Of the last call. */

static inline size_t read_own(void *context, uint64_t address, void *bytes, size_t size) {
    struct iovec local = {bytes, size}, remote = {(void *)address, size};
    ssize_t count = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

static const struct syscall_memory own_memory = {.read = read_own};

/* Poisoned memory, with more poison on both sides. */
static inline void *space(size_t size) {
    void *start = arena + arena_used + GAP;
    arena_used += GAP + roundup(size, 16);
    assert_true(arena_used < ARENA_SIZE - PAGE);
    return start;
}

/* Poisoned memory that ends where the arena does. */
static inline void *space_at_end(size_t size) {
    return memset(arena + ARENA_SIZE - size, POISON, size);
}

#define NEW(type) ((__typeof__(type) *)space(sizeof(type)))
#define COPY(type, ...)                                                                            \
    ((__typeof__(type) *)memcpy(space(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))
#define UNMAPPED ((void *)(arena + ARENA_SIZE))

static inline int64_t run_raw(const struct syscall_call *call) {
    const uint64_t *a = call->arguments;
    long result = syscall((long)call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
    return result == -1 ? -errno : result;
}

static inline bool can_move(void) {
    size_t total = 0;
    vec_each (buffer, &plan.buffers) {
        uint64_t offset = buffer->address - (uintptr_t)arena;
        total += roundup(buffer->capacity, 16);
        if (buffer->in_place || offset > ARENA_SIZE || buffer->capacity > ARENA_SIZE - offset)
            return false;
    }
    return moves_buffers && plan.blocks && total <= sizeof scratch;
}

static uint8_t *moved_to[MOST_BUFFERS];

static inline size_t read_moved(void *context, uint64_t address, void *bytes, size_t size) {
    for (size_t i = 0; i < plan.buffers.count; i++) {
        uint64_t offset = address - plan.buffers.items[i].address;
        if (offset < plan.buffers.items[i].capacity)
            return read_own(NULL, (uintptr_t)moved_to[i] + offset, bytes, size);
    }
    return read_own(NULL, address, bytes, size);
}

static inline void run_moved(struct syscall_call *call) {
    struct syscall_call moved = *call;
    const struct syscall_buffer *buffers = plan.buffers.items;
    uint8_t *next = scratch;
    assert_true(plan.buffers.count <= MOST_BUFFERS);
    for (size_t i = 0; i < plan.buffers.count; i++) {
        moved_to[i] = memset(next, POISON, buffers[i].capacity);
        if (buffers[i].is_read)
            memcpy(next, (void *)buffers[i].address, buffers[i].capacity);
        void *slot = buffers[i].parent < 0 ? (void *)&moved.arguments[buffers[i].pointer]
                                           : moved_to[buffers[i].parent] + buffers[i].pointer;
        assert_memory_equal(slot, &buffers[i].address, sizeof(uint64_t));
        memcpy(slot, &(uint64_t){(uintptr_t)next}, sizeof(uint64_t));
        next += roundup(buffers[i].capacity, 16);
    }
    call->result = run_raw(&moved);
    syscall_plan_finish(&plan, call, &(struct syscall_memory){.read = read_moved});
    for (size_t i = plan.buffers.count; i-- > 0;) {
        memcpy((void *)buffers[i].address, moved_to[i], buffers[i].written);
        if (buffers[i].parent >= 0)
            memcpy(moved_to[buffers[i].parent] + buffers[i].pointer, &buffers[i].address,
                   sizeof(uint64_t));
    }
}

static inline void check_claims(const struct syscall_call *call, int line) {
    /* Data can equal the poison by chance, but hardly five bytes in a row. */
    static const uint8_t untouched[] = {POISON, POISON, POISON, POISON, POISON};
    vec_each (buffer, &plan.buffers) {
        uint64_t offset = buffer->address - (uintptr_t)arena;
        assert_true(buffer->written <= buffer->capacity);
        if (offset >= ARENA_SIZE)
            continue;
        size_t size = MIN(buffer->written, ARENA_SIZE - offset);
        bool is_exact = !buffer->is_read && call->result != -EFAULT;
        bool is_poison_word = size == 4 && memcmp(arena + offset, untouched, 4) == 0;
        if (is_exact &&
            (is_poison_word || memmem(arena + offset, size, untouched, sizeof untouched)))
            fail_msg("line %d: %s did not write all %zu bytes", line, plan.row->name, size);
        memcpy(arena_before + offset, arena + offset, size);
    }
    for (size_t i = 0; i < ARENA_SIZE; i++)
        if (arena[i] != arena_before[i])
            fail_msg("line %d: %s = %ld wrote to %p, outside its plan", line, plan.row->name,
                     call->result, (void *)(arena + i));
}

static inline int64_t checked_call(struct syscall_call call, int line) {
    syscall_plan_make(&plan, &call, &own_memory);
    assert_int_equal(plan.refusal, 0);
    memcpy(arena_before, arena, ARENA_SIZE);
    if (can_move()) {
        run_moved(&call);
    } else {
        call.result = run_raw(&call);
        syscall_plan_finish(&plan, &call, &own_memory);
    }
    check_claims(&call, line);
    return call.result;
}

static inline int succeeded(int64_t result, int line) {
    if (result < 0)
        fail_msg("line %d: %s failed: %s", line, plan.row->name, strerror((int)-result));
    return (int)result;
}

#define SIX_WORDS(a, b, c, d, e, f, ...)                                                           \
    { (uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d), (uint64_t)(e), (uint64_t)(f) }
#define CALL_OF(name, ...)                                                                         \
    ((struct syscall_call){.number = __NR_##name,                                                  \
                           .arguments = SIX_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0)})

/* For a call that some kernels, file systems or sandboxes lack. The claims must hold either way. */
#define MAY_FAIL(name, ...) checked_call(CALL_OF(name, __VA_ARGS__), __LINE__)
#define WORKS(name, ...) succeeded(checked_call(CALL_OF(name, __VA_ARGS__), __LINE__), __LINE__)
#define GIVES(result, name, ...)                                                                   \
    assert_int_equal(checked_call(CALL_OF(name, __VA_ARGS__), __LINE__), result)

/* What the last call's plan says that it wrote at `address`. */
static inline uint64_t written_at(const void *address) {
    uint64_t written = 0;
    vec_each (buffer, &plan.buffers)
        if (buffer->address == (uintptr_t)address)
            written = MAX(written, buffer->written);
    return written;
}

static inline void do_nothing(int signal) {
}

/* Until the test ends, any call that sleeps is interrupted. */
static inline void keep_interrupting(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
}

static inline int start_in_place(void **state) {
    arena =
        mmap(NULL, ARENA_SIZE + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (arena == MAP_FAILED || mprotect(UNMAPPED, PAGE, PROT_NONE) != 0)
        return -1;
    memset(arena, POISON, ARENA_SIZE);
    arena_used = 0;
    moves_buffers = false;
    return enter_folder(state);
}

static inline int start_moving(void **state) {
    int status = start_in_place(state);
    moves_buffers = true;
    return status;
}

static inline int finish_calls(void **state) {
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    syscall_plan_free(&plan);
    return munmap(arena, ARENA_SIZE + PAGE) || leave_folder(state);
}

#define TEST_OF_CALLS(test)                                                                        \
    cmocka_unit_test_setup_teardown(test, start_in_place, finish_calls),                           \
        cmocka_unit_test_setup_teardown(test, start_moving, finish_calls)
