/* Families, times and the saved outline, on made-up events. After each event a second outline is
 * saved and loaded again, and at the end the two must agree. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "outline/saved.h"

enum { SHELL = 10, LIBRARY = 1, DATABASE = 2, HERE = 0x10000, THERE = 0x80000, LENGTH = 0x4000 };

static struct outline outline, reloaded;

static struct codec save(struct outline *saved) {
    struct codec codec = {0};
    assert_true(saved_code_outline(&codec, saved));
    assert_false(codec.has_failed);
    return codec;
}

static bool load(struct outline *loaded, const uint8_t *bytes, size_t size) {
    struct codec codec = {.is_loading = true, .next = bytes, .end = bytes + size};
    *loaded = (struct outline){.events = outline.events};
    return saved_code_outline(&codec, loaded) && !codec.has_failed;
}

static void add_plainly(struct tracefmt_event event) {
    event.number = outline.events + 1;
    outline_add(&outline, &event);
    outline_add(&reloaded, &event);
}

static uint64_t add(struct tracefmt_event event) {
    add_plainly(event);
    struct codec codec = save(&reloaded);
    outline_free(&reloaded);
    assert_true(load(&reloaded, codec.saved.items, codec.saved.count));
    vec_free(&codec.saved);
    return outline.events;
}

static uint64_t apply(uint32_t task, struct tracefmt_effect effect) {
    return add((struct tracefmt_event){.kind = TRACEFMT_EVENT_SYSCALL,
                                       .task = task,
                                       .ticks = 100,
                                       .effects = &effect,
                                       .effect_count = 1});
}

#define APPLY(task, kind, ...)                                                                     \
    apply(task, (struct tracefmt_effect){TRACEFMT_EFFECT_##kind, __VA_ARGS__})

static uint64_t fork_child(uint32_t parent, uint32_t child) {
    return APPLY(parent, SPAWN, .spawn = {child, child});
}

static uint64_t exec(uint32_t task, uint32_t process) {
    return APPLY(task, IMAGE, .image = {process}, "/bin/a\0a", sizeof "/bin/a\0a");
}

static uint64_t end(uint32_t task) {
    return add((struct tracefmt_event){.kind = TRACEFMT_EVENT_EXIT, .task = task});
}

static void declare(uint32_t task, uint64_t id, uint64_t flags) {
    APPLY(task, OBJECT, .object = {id, LENGTH, flags, {id, 0}}, "/file", 5);
}

static void map(uint32_t task, uint64_t object, uint64_t flags) {
    APPLY(task, MAP, .map = {HERE, LENGTH, PROT_READ | PROT_EXEC, flags, object});
}

static void idle(uint32_t task, unsigned count) {
    while (count-- > 0)
        add_plainly((struct tracefmt_event){.kind = TRACEFMT_EVENT_SYSCALL, .task = task});
}

static const struct outline_space *space_at(uint32_t id, uint64_t event) {
    return outline_thread_space(outline_thread_at(&outline, id, event), event);
}

static const struct family *family_of(uint32_t id) {
    return space_at(id, UINT64_MAX)->family;
}

static bool is_shells(uint32_t id) {
    return family_of(id) == family_of(SHELL);
}

static int start(void **state) {
    exec(SHELL, SHELL);
    declare(SHELL, LIBRARY, 0);
    return 0;
}

static void check_roots(const struct outline *checked) {
    vec_each (entry, &checked->families.spaces) {
        const struct outline_space *space = *entry, *eldest = space->family->eldest;
        bool is_own_fork = space->parent && space->parent->family == space->family;
        assert_true(eldest->index <= space->index);
        assert_true(space == eldest || is_own_fork || (!space->parent && !eldest->parent));
        assert_int_equal(family_next_event(space->family, space->first_event), space->first_event);
    }
}

static int finish(void **state) {
    check_roots(&outline);
    struct codec one = save(&outline), other = save(&reloaded);
    assert_int_equal(one.saved.count, other.saved.count);
    assert_memory_equal(one.saved.items, other.saved.items, one.saved.count);
    vec_free(&one.saved);
    vec_free(&other.saved);
    outline_free(&outline);
    outline_free(&reloaded);
    return 0;
}

static void a_shell_and_its_commands_stay_apart(void **state) {
    map(SHELL, LIBRARY, TRACEFMT_MAP_SHARED);
    uint64_t forked = fork_child(SHELL, 11), execed = exec(11, 11);
    map(11, LIBRARY, TRACEFMT_MAP_SHARED);
    const struct outline_space *shell = space_at(SHELL, 1), *copy = space_at(11, forked);
    assert_int_equal(outline.families.spaces.count, 3);
    assert_ptr_equal(copy->parent, shell);
    assert_int_equal(copy->last_event, execed);
    assert_ptr_not_equal(copy->family, shell->family);
    assert_ptr_not_equal(copy->family, family_of(11));
    assert_false(is_shells(11));
    assert_null(space_at(11, execed)->parent);
    assert_int_equal(space_at(11, execed)->first_ticks, 100);
}

static void a_vfork_child_is_in_its_parents_space_until_it_execs(void **state) {
    uint64_t forked = APPLY(SHELL, SPAWN, .spawn = {11, 11, TRACEFMT_SPAWN_SHARES_MEMORY});
    exec(11, 11);
    assert_ptr_equal(space_at(11, forked), space_at(SHELL, forked));
    assert_int_equal(space_at(11, forked)->process->id, SHELL);
    assert_false(is_shells(11));
    assert_int_equal(space_at(SHELL, forked)->last_event, 0);
}

static void a_fork_joins_only_while_it_inherits_shared_memory(void **state) {
    map(SHELL, 0, TRACEFMT_MAP_SHARED);
    fork_child(SHELL, 11);
    fork_child(11, 12);
    APPLY(SHELL, ADVISE, .range = {HERE, LENGTH, MADV_DONTFORK});
    fork_child(SHELL, 13);
    APPLY(SHELL, ADVISE, .range = {HERE, LENGTH / 2, MADV_DOFORK});
    fork_child(SHELL, 14);
    APPLY(SHELL, REMAP, .remap = {HERE, LENGTH, THERE, 2UL * LENGTH});
    APPLY(SHELL, UNMAP, .range = {THERE, LENGTH});
    fork_child(SHELL, 15);
    APPLY(SHELL, UNMAP, .range = {THERE + LENGTH, LENGTH});
    fork_child(SHELL, 16);
    map(12, 0, 0);
    fork_child(12, 17);
    assert_true(is_shells(11) && is_shells(12) && is_shells(14) && is_shells(15));
    assert_false(is_shells(13) || is_shells(16) || is_shells(17));
}

static void run_command(uint32_t id) {
    fork_child(SHELL, id);
    exec(id, id);
}

static void a_dormant_object_ties_those_who_never_meet(void **state) {
    run_command(11);
    declare(11, DATABASE, TRACEFMT_OBJECT_MUTABLE);
    map(11, DATABASE, TRACEFMT_MAP_SHARED);
    uint64_t between = end(11);
    run_command(12);
    map(12, DATABASE, 0);
    uint64_t forked = fork_child(12, 13);
    assert_true(family_of(11) == family_of(12) && family_of(12) == family_of(13));
    assert_false(is_shells(11));
    struct family_members members = family_members_at(family_of(12), between);
    assert_true(members.spaces.count == 0 && members.objects.count == 1);
    family_members_free(&members);
    members = family_members_at(family_of(12), forked);
    assert_int_equal(members.spaces.count, 2);
    assert_ptr_equal(members.spaces.items[1], space_at(13, forked));
    family_members_free(&members);
}

static void two_forks_that_meet_bring_their_nearest_ancestor(void **state) {
    fork_child(SHELL, 11);
    fork_child(11, 12);
    fork_child(11, 13);
    fork_child(13, 14);
    declare(12, DATABASE, TRACEFMT_OBJECT_MUTABLE);
    map(12, DATABASE, TRACEFMT_MAP_SHARED);
    assert_int_equal(family_of(12)->members, 2);
    map(14, DATABASE, TRACEFMT_MAP_SHARED);
    assert_ptr_equal(family_of(14)->eldest, space_at(11, UINT64_MAX));
    assert_int_equal(family_of(14)->members, 5);
    assert_false(is_shells(11));
    run_command(15);
    map(15, DATABASE, TRACEFMT_MAP_SHARED);
    assert_true(is_shells(11) && is_shells(15));
}

static void an_object_older_than_the_fork_brings_the_parent(void **state) {
    declare(SHELL, DATABASE, TRACEFMT_OBJECT_MUTABLE);
    fork_child(SHELL, 11);
    map(11, DATABASE, TRACEFMT_MAP_SHARED);
    assert_true(is_shells(11));
}

static void a_writer_stays_outside_but_its_events_concern_the_family(void **state) {
    run_command(11);
    map(11, LIBRARY, 0);
    idle(SHELL, 1000);
    declare(SHELL, DATABASE, TRACEFMT_OBJECT_MUTABLE);
    uint64_t events[4] = {outline.events};
    APPLY(SHELL, REBIND, .rebind = {HERE, LENGTH, DATABASE, 11});
    idle(SHELL, 1000);
    events[1] = APPLY(SHELL, OBJECT_WRITE, .change = {DATABASE});
    idle(SHELL, 1000);
    events[2] = APPLY(SHELL, WRITE, .write = {HERE, 11});
    idle(SHELL, 1000);
    events[3] = fork_child(11, 12);
    idle(SHELL, 1000);
    assert_false(is_shells(11));
    assert_ptr_equal(family_of(11), family_of(12));
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        assert_int_equal(family_next_event(family_of(11), events[i] - 900), events[i]);
    assert_int_equal(family_next_event(family_of(11), events[3] + 1), 0);
}

static void a_thread_that_execs_takes_its_ticks_to_the_leader(void **state) {
    APPLY(SHELL, SPAWN, .spawn = {11, SHELL, TRACEFMT_SPAWN_SHARES_MEMORY});
    map(11, LIBRARY, 0);
    end(SHELL);
    uint64_t execed = exec(11, SHELL);
    assert_int_equal(space_at(11, execed)->last_event, execed);
    assert_int_equal(space_at(SHELL, execed)->first_ticks, 200);
    end(SHELL);
    assert_int_equal(space_at(SHELL, execed)->last_event, outline.events);
    assert_int_equal(outline.processes.count, 1);
}

static void an_id_that_is_used_again_names_another_space(void **state) {
    uint64_t first = fork_child(SHELL, 11);
    end(11);
    uint64_t second = fork_child(SHELL, 11);
    assert_ptr_not_equal(space_at(11, first)->family, space_at(11, second)->family);
    assert_int_equal(outline_thread_at(&reloaded, 11, first)->first_event, first);
}

static void ranges_and_times_stay_few(void **state) {
    run_command(11);
    VEC(uint64_t) own = {0};
    for (unsigned turn = 0; turn < 1000; turn++) {
        idle(SHELL, 300 + turn);
        idle(11, 1);
        vec_push(&own, outline.events);
    }
    assert_in_range(family_of(11)->ranges.count, 1, 64);
    assert_in_range(outline.times.marks.count, 1, 8192);
    vec_each (event, &own)
        assert_int_equal(family_next_event(family_of(11), *event), *event);
    vec_free(&own);
}

static void random_ties_keep_the_rule_for_roots(void **state) {
    unsigned seed = 1, objects = LIBRARY;
    for (uint32_t next = SHELL + 1; next < 200;) {
        uint32_t task = SHELL + rand_r(&seed) % (next - SHELL), choice = rand_r(&seed) % 10;
        if (choice == 0)
            exec(task, task);
        else if (choice == 1)
            declare(task, ++objects, TRACEFMT_OBJECT_MUTABLE);
        else if (choice == 2)
            map(task, 1 + rand_r(&seed) % objects, TRACEFMT_MAP_SHARED);
        else
            fork_child(task, next++);
        check_roots(&outline);
    }
}

static void any_bytes_load_or_fail(void **state) {
    a_dormant_object_ties_those_who_never_meet(state);
    struct codec codec = save(&outline);
    for (size_t bit = 0; bit < 8 * codec.saved.count; bit++) {
        struct outline loaded;
        assert_false(load(&loaded, codec.saved.items, bit / 8));
        outline_free(&loaded);
        codec.saved.items[bit / 8] ^= 1 << bit % 8;
        bool is_loaded = load(&loaded, codec.saved.items, codec.saved.count);
        for (uint32_t task = SHELL; is_loaded && task <= 13; task++) {
            struct tracefmt_effect effects[] = {
                {TRACEFMT_EFFECT_MAP, .map = {HERE, LENGTH, .object = DATABASE}},
                {TRACEFMT_EFFECT_SPAWN, .spawn = {task + 10, task + 10}},
                {TRACEFMT_EFFECT_IMAGE, .image = {task}}};
            outline_add(&loaded, &(struct tracefmt_event){loaded.events + 1, TRACEFMT_EVENT_EXIT,
                                                          .task = task, .effects = effects,
                                                          .effect_count = ARRAY_LENGTH(effects)});
        }
        outline_free(&loaded);
        codec.saved.items[bit / 8] ^= 1 << bit % 8;
    }
    vec_free(&codec.saved);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_shell_and_its_commands_stay_apart),
        TEST(a_vfork_child_is_in_its_parents_space_until_it_execs),
        TEST(a_fork_joins_only_while_it_inherits_shared_memory),
        TEST(a_dormant_object_ties_those_who_never_meet),
        TEST(two_forks_that_meet_bring_their_nearest_ancestor),
        TEST(an_object_older_than_the_fork_brings_the_parent),
        TEST(a_writer_stays_outside_but_its_events_concern_the_family),
        TEST(a_thread_that_execs_takes_its_ticks_to_the_leader),
        TEST(an_id_that_is_used_again_names_another_space),
        TEST(ranges_and_times_stay_few),
        TEST(random_ties_keep_the_rule_for_roots),
        TEST(any_bytes_load_or_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
