/* A small instrument that the translator has never heard of. Its code runs in this process. */
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "runtime/runtime.h"
#include "translate/emitter.h"
#include "translate/translate.h"

enum { UNIT_BYTES = 4 << 20, MOST_SIGHTS = 32 };

/* Each site that the instrument meets has a word here, for the address that it saw. */
#define SEEN(site) LOW(RUNTIME_BUFFER.usual + sizeof(uint64_t) * (site))

__asm__(".pushsection .text\n"
        "program_start:\n"
        "leaf:\n"
        "    mov %fs:0, %rax\n"
        "    ret\n"
        "caller:\n"
        "    mov %rdi, %r11\n"
        "    mov $3, %ecx\n"
        "    mov $2, %r10d\n"
        "    cmp %rcx, %r10\n"
        "    movw %cx, 2(%r11,%rcx,2)\n"
        "    mov (%r11,%r10,8), %r10b\n"
        "    setb 24(%rdi)\n"
        "    lock incl 28(%r11)\n"
        "    lea 64(%rdi), %rdx\n"
        "    xchg %r10b, (%rdi)\n"
        "    mov program_end(%rip), %dl\n"
        "    call leaf\n"
        "after_call:\n"
        "    ret\n"
        "program_end:\n"
        "    int3\n"
        ".popsection\n");
extern const uint8_t program_start[], leaf[], caller[], after_call[], program_end[];

static struct memory_access sites[MOST_SIGHTS];
static size_t site_count;
static enum instruction_kind transfers[MOST_SIGHTS];
static size_t transfer_count;

static void log_accesses(struct emitter *emitter, const struct instruction *instruction,
                         const struct memory_accesses *accesses) {
    vec_each (access, accesses) {
        emit_address(emitter, instruction, access);
        put_store(emitter->hot, R11, SEEN(site_count));
        sites[site_count++] = *access;
    }
}

static void log_transfer(struct emitter *emitter, const struct instruction *instruction) {
    put_store(emitter->hot, RSP, SEEN(MOST_SIGHTS + transfer_count));
    transfers[transfer_count++] = instruction->kind;
}

static const struct instrument logger = {"log", .access = log_accesses, .transfer = log_transfer};

static size_t read_code(void *context, uint64_t address, void *bytes, size_t size) {
    (void)context;
    memcpy(bytes, (void *)address, size);
    return size;
}

static void map_at(uint64_t address, size_t size, int protection, int fd) {
    int flags = MAP_FIXED_NOREPLACE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    assert_ptr_equal(mmap((void *)address, size, protection, flags, fd, 0), address);
}

/* Stands in for the runtime: the return from `leaf` finds its pad, and any other goes native. */
static void run_caller(uint8_t *data) {
    struct unit *unit;
    struct source source = {(uintptr_t)program_start, (uintptr_t)program_end, .read = read_code};
    instruments_add(&source.instruments, &logger);
    assert_int_equal(unit_create((struct cache_address){USUAL_UNIT}, UNIT_BYTES, &unit), 0);
    map_at(USUAL_UNIT, UNIT_BYTES, PROT_READ | PROT_EXEC, unit->fd);
    map_at(USUAL_DATA, USUAL_SPARE - USUAL_DATA, PROT_READ | PROT_WRITE, -1);
    translate_entry(unit, &source, (uintptr_t)leaf, false);
    uint64_t entry = USUAL_UNIT + translate_entry(unit, &source, (uintptr_t)caller, false);

    PUT(((struct code){unit, &(uint32_t){UNIT_LOOKUP}}), 0x41, 0xff, 0xe3); /* jmp *%r11 */
    uint64_t *targets = (uint64_t *)(uintptr_t)RUNTIME_TARGETS.usual,
             slots = 1 << RUNTIME_TARGET_BITS;
    for (size_t i = 0; i < slots; i++)
        targets[i] = USUAL_UNIT + UNIT_LOOKUP;
    targets[(uintptr_t)after_call % slots] =
        USUAL_UNIT + unit_find_entry(unit, (uintptr_t)after_call)->pad;
    *(void **)(uintptr_t)RUNTIME_FS_BASE.usual = __builtin_thread_pointer();
    ((void (*)(uint8_t *))entry)(data);
    unit_destroy(unit);
}

static void a_client_sees_accesses_calls_and_returns(void **state) {
    (void)state;
    _Alignas(8) uint8_t data[32] = {[16] = 7};
    run_caller(data);
    assert_memory_equal(data, ((uint8_t[32]){7, [8] = 3, [16] = 7, [24] = 1, [28] = 1}), 32);

    const uint64_t *seen = (const uint64_t *)(uintptr_t)SEEN(0).usual, *stacks = seen + MOST_SIGHTS;
    uint64_t base = (uintptr_t)data, stack = stacks[1];
    assert_int_equal(transfer_count, 3);
    assert_int_equal(transfers[0], INSTRUCTION_RETURN);
    assert_int_equal(transfers[1], INSTRUCTION_CALL);
    assert_int_equal(transfers[2], INSTRUCTION_RETURN);
    assert_int_equal(stacks[0], stack - 8);
    assert_int_equal(stacks[2], stack);

    const struct {
        uint64_t address, size;
        bool reads, writes, is_locked;
    } expected[] = {
        {(uintptr_t)__builtin_thread_pointer(), 8, .reads = true},
        {stack - 8, 8, .reads = true}, // ret
        {base + 8, 2, .writes = true},
        {base + 16, 1, .reads = true},
        {base + 24, 1, .writes = true},
        {base + 28, 4, true, true, true},
        {base, 1, true, true, true}, // xchg
        {(uintptr_t)program_end, 1, .reads = true},
        {stack - 8, 8, .writes = true}, // call
        {stack, 8, .reads = true},      // ret
    };
    assert_int_equal(site_count, ARRAY_LENGTH(expected));
    for (size_t i = 0; i < site_count; i++) {
        assert_int_equal(seen[i], expected[i].address);
        assert_int_equal(sites[i].size, expected[i].size);
        assert_int_equal(sites[i].reads, expected[i].reads);
        assert_int_equal(sites[i].writes, expected[i].writes);
        assert_int_equal(sites[i].is_locked, expected[i].is_locked);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_client_sees_accesses_calls_and_returns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
