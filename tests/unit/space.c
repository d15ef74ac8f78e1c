#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "tracee/layout.h"
#include "tracee/space.h"

enum { RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC };

static uint64_t at(uint64_t page) {
    return 0x10000000 + page * PAGE_BYTES;
}

static void map(struct space *space, unsigned first, unsigned pages, int protection, unsigned flags,
                struct object *object) {
    struct tracefmt_effect effect = {TRACEFMT_EFFECT_MAP,
                                     .map = {at(first), pages * PAGE_BYTES, protection, flags}};
    space_apply(space, &effect, object);
}

static void apply(struct space *space, enum tracefmt_effect_kind kind, unsigned first,
                  unsigned pages, uint64_t value) {
    struct tracefmt_effect effect = {kind, .range = {at(first), pages * PAGE_BYTES, value}};
    space_apply(space, &effect, NULL);
}

static void remap(struct space *space, unsigned from, unsigned pages, unsigned to,
                  unsigned new_pages) {
    struct tracefmt_effect effect = {
        TRACEFMT_EFFECT_REMAP,
        .remap = {at(from), pages * PAGE_BYTES, at(to), new_pages * PAGE_BYTES}};
    space_apply(space, &effect, NULL);
}

/* What a page holds, in the plainest possible model. */
struct page {
    bool mapped;
    int protection;
    struct object *object;
    uint64_t offset;
};
enum { PAGES = 48, LONGEST = 8 };

static bool all_mapped(const struct page *pages, unsigned count) {
    while (count > 0 && pages[count - 1].mapped)
        count--;
    return count == 0;
}

static void change_both(struct space *space, struct page *model, struct object *file,
                        unsigned short seed[3]) {
    unsigned first = nrand48(seed) % (PAGES - LONGEST), count = 1 + nrand48(seed) % LONGEST;
    unsigned to = nrand48(seed) % (PAGES - LONGEST), choice = nrand48(seed) % 5;
    int protection = (int)(nrand48(seed) % 8);
    struct page *pages = model + first;
    if (choice < 2) {
        struct object *object = choice ? file : NULL;
        map(space, first, count, protection, 0, object);
        for (unsigned i = 0; i < count; i++)
            pages[i] = (struct page){true, protection, object, i * PAGE_BYTES};
    } else if (choice == 2) {
        apply(space, TRACEFMT_EFFECT_UNMAP, first, count, 0);
        memset(pages, 0, count * sizeof *pages);
    } else if (choice == 3 && all_mapped(pages, count)) {
        apply(space, TRACEFMT_EFFECT_PROTECT, first, count, protection);
        for (unsigned i = 0; i < count; i++)
            pages[i].protection = protection;
    } else if (all_mapped(pages, count) && (to >= first + count || first >= to + count)) {
        remap(space, first, count, to, count);
        memcpy(model + to, pages, count * sizeof *pages);
        memset(pages, 0, count * sizeof *pages);
    }
}

static void check_page(struct space *space, const struct page *model, unsigned index) {
    const struct page *page = &model[index];
    const struct mapping *mapping = space_find(space, at(index) + PAGE_BYTES - 1);
    assert_int_equal(mapping != NULL, page->mapped);
    assert_int_equal(space_is_free(space, at(index), at(index + 1)), !page->mapped);
    unsigned end = index;
    while (end < PAGES && model[end].mapped && (model[end].protection & RW) == RW)
        end++;
    assert_int_equal(space_extent(space, at(index), at(PAGES), RW), at(end));
    if (!mapping)
        return;
    assert_int_equal(mapping->protection, page->protection);
    assert_ptr_equal(mapping->object, page->object);
    if (page->object)
        assert_int_equal(mapping->offset + at(index) - mapping->start, page->offset);
}

static void random_changes_agree_with_a_model_of_pages(void **state) {
    unsigned short seed[3] = {4, 5, 6};
    struct page model[PAGES] = {0};
    struct object file = {0};
    struct space *space = space_create();
    for (int round = 0; round < 5000; round++) {
        change_both(space, model, &file, seed);
        for (unsigned i = 0; i < PAGES; i++)
            check_page(space, model, i);
        size_t views = 0;
        space_each (mapping, space)
            views += mapping->object != NULL;
        assert_int_equal(file.views, views);
    }
    space_release(space);
    assert_int_equal(file.views, 0);
}

static void a_growing_heap_stays_one_mapping(void **state) {
    struct space *space = space_create();
    for (unsigned page = 0; page < 100; page++)
        map(space, page, 1, RW, 0, NULL);
    assert_int_equal(space->mappings.count, 1);
    map(space, 100, 1, RW, TRACEFMT_MAP_SHARED, NULL);
    assert_int_equal(space->mappings.count, 2);
    space_release(space);
}

static void remapping_grows_and_shrinks(void **state) {
    struct object file = {0};
    struct space *space = space_create();
    map(space, 0, 4, RW, 0, &file);
    remap(space, 2, 2, 10, 5);
    assert_int_equal(space_extent(space, at(10), at(20), RW), at(15));
    assert_int_equal(space_find(space, at(14))->offset, 2 * PAGE_BYTES);
    remap(space, 10, 5, 10, 1);
    assert_true(space_is_free(space, at(2), at(10)) && space_is_free(space, at(11), at(20)));
    space_release(space);
}

static void a_stack_grows_up_to_its_limit(void **state) {
    struct space *space = space_create();
    map(space, 99, 1, RW, TRACEFMT_MAP_GROWS_DOWN, NULL);
    apply(space, TRACEFMT_EFFECT_STACK_LIMIT, 0, 10, 0);
    assert_null(space_find(space, at(90) - 1));
    assert_int_equal(space_find(space, at(90) + 1)->start, at(90));
    space_release(space);
}

static void only_changes_to_code_are_reported(void **state) {
    struct object file = {0};
    struct space *space = space_create();
    map(space, 0, 4, RX, 0, &file);
    map(space, 4, 4, RW, 0, NULL);
    apply(space, TRACEFMT_EFFECT_UNMAP, 4, 1, 0);
    assert_int_equal(space->changed_code.count, 0);

    apply(space, TRACEFMT_EFFECT_PROTECT, 1, 1, RW);
    apply(space, TRACEFMT_EFFECT_PROTECT, 1, 1, RX);
    assert_int_equal(space->changed_code.items[0].start, at(1));
    assert_true(space_find(space, at(1))->altered);
    assert_false(space_find(space, at(3))->altered);

    space->changed_code.count = 0;
    struct tracefmt_effect forced = {TRACEFMT_EFFECT_WRITE, .write = {at(3)}, .size = 1};
    space_apply(space, &forced, NULL);
    assert_int_equal(space->changed_code.count, 1);
    assert_true(space_find(space, at(3))->altered);
    space_release(space);
}

static void a_fork_copies_and_a_thread_shares(void **state) {
    struct object file = {0};
    struct space *parent = space_create();
    map(parent, 0, 1, RX, 0, &file);
    struct space *thread = space_inherit(parent, true), *child = space_inherit(parent, false);
    apply(thread, TRACEFMT_EFFECT_UNMAP, 0, 1, 0);
    space_release(thread);
    assert_null(space_find(parent, at(0)));
    assert_non_null(space_find(child, at(0)));
    assert_int_equal(file.views, 1);
    space_release(parent);
    space_release(child);
    assert_int_equal(file.views, 0);
}

static void the_nearest_room_is_neither_mapped_nor_reserved(void **state) {
    const struct range all = {PAGE_BYTES, USER_SPACE_END};
    const uint64_t slot = zone_slot_start(7), module = slot + UNIT_ROOM, size = 2UL * PAGE_BYTES;
    struct space *space = space_create();
    assert_int_equal(space_find_room_near(space, module + size, size, all), module + size);
    assert_int_equal(space_find_room_near(space, slot + size, size, all), slot - size);
    assert_int_equal(space_find_room_near(space, module - size, size, all), module);
    struct tracefmt_effect effect = {TRACEFMT_EFFECT_MAP, .map = {module + PAGE_BYTES, size, RX}};
    space_apply(space, &effect, NULL);
    assert_int_equal(space_find_room_near(space, module - size, size, all),
                     module + PAGE_BYTES + size);
    assert_int_equal(space_find_room_near(space, slot, ZONE_STRIDE, all), ZONE_START - ZONE_STRIDE);
    struct range low = {PAGE_BYTES, USUAL_END + PAGE_BYTES};
    assert_int_equal(space_find_room_near(space, USUAL_END - size, size, low), USUAL_START - size);
    assert_int_equal(
        space_find_room_near(space, USUAL_START, size, (struct range){USUAL_START, USUAL_END}), 0);
    assert_int_equal(space_find_room_near(space, slot, -PAGE_BYTES, all), 0);
    space_release(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_agree_with_a_model_of_pages),
        cmocka_unit_test(a_growing_heap_stays_one_mapping),
        cmocka_unit_test(remapping_grows_and_shrinks),
        cmocka_unit_test(a_stack_grows_up_to_its_limit),
        cmocka_unit_test(only_changes_to_code_are_reported),
        cmocka_unit_test(the_nearest_room_is_neither_mapped_nor_reserved),
        cmocka_unit_test(a_fork_copies_and_a_thread_shares),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
