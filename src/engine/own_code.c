#include "engine/own_code.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/tally.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "translate/assemble.h"

enum block_state { BLOCK_IN_USE, BLOCK_SUSPENDED, BLOCK_DROPPED };

struct own_block {
    tracee_address pc;
    size_t bytes; /* Where its source is in the ledger's. */
    uint32_t size, spot, way_out;
    enum block_state state;
    bool can_change;            /* So it checks itself, or a seal checks it. */
    uint8_t hidden[JUMP_BYTES]; /* What the jump to its way out has replaced. */
};

struct own_page {
    tracee_address address;
    VEC(uint32_t) blocks;
    bool has_in_use, has_suspended; /* Each may be true with no such block left. */
    uint8_t credit;                 /* How many more times it is put back along with another. */
};

/* Putting a page back costs about this fraction of a stop for it. */
enum { FULL_CREDIT = 8 };

/* It goes with the unit's code. */
struct ledger {
    VEC(struct own_block) blocks;
    VEC(uint8_t) bytes;
    VEC(struct own_page) pages;   /* In address order. */
    VEC(struct range) settled;    /* The mappings whose blocks are not noted. */
    VEC(tracee_address) expected; /* Suspended pages that have been entered of late. */
    size_t dropped;               /* Of the blocks. */
};

static void release_ledger(void *state) {
    struct ledger *ledger = state;
    vec_each (page, &ledger->pages)
        vec_free(&page->blocks);
    vec_free(&ledger->pages);
    vec_free(&ledger->settled);
    vec_free(&ledger->expected);
    vec_free(&ledger->blocks);
    vec_free(&ledger->bytes);
}

static struct ledger *ledger_of(const struct own_code *code) {
    static const struct attachment_kind kind = {sizeof(struct ledger), release_ledger};
    return unit_attachment(code->unit, &kind);
}

void own_code_free(struct own_code *code) {
    unit_destroy(code->unit);
    vec_free(&code->ranges);
    map_free(&code->rewrites);
}

bool own_code_can_change(const struct mapping *mapping) {
    return (mapping->protection & PROT_WRITE) || mapping->shared ||
           (mapping->object && mapping->object->is_mutable);
}

bool own_code_is_settled(const struct mapping *mapping) {
    return mapping->object && !mapping->altered && !own_code_can_change(mapping);
}

static size_t first_page_from(const struct ledger *ledger, tracee_address address) {
    return vec_count_leading(page, &ledger->pages, page->address < page_floor(address));
}

static struct own_page *find_page(const struct ledger *ledger, tracee_address address) {
    size_t index = first_page_from(ledger, address);
    return index < ledger->pages.count && ledger->pages.items[index].address == page_floor(address)
               ? &ledger->pages.items[index]
               : NULL;
}

void own_code_note_block(struct own_code *code, struct task *task, const struct block *block,
                         uint32_t way_out) {
    struct ledger *ledger = ledger_of(code);
    tracee_address pc = block->instructions->pc, end = instruction_end(block_last(block));
    for (tracee_address address = page_floor(pc); address < MAX(end, pc + 1);
         address += PAGE_BYTES) {
        struct own_page *page = find_page(ledger, address);
        if (!page)
            *(page = vec_make_room(&ledger->pages, first_page_from(ledger, address), 1)) =
                (struct own_page){.address = address};
        vec_push(&page->blocks, (uint32_t)ledger->blocks.count);
        page->has_in_use = true;
        page->credit = FULL_CREDIT;
    }
    vec_push(&ledger->blocks, (struct own_block){
                                  .pc = pc,
                                  .bytes = ledger->bytes.count,
                                  .size = end - pc,
                                  .spot = code->unit->spots.count - 1,
                                  .way_out = way_out,
                                  .can_change = block->instructions->is_checked ||
                                                own_code_can_change(space_find(task->space, pc)),
                              });
    for (const struct instruction *next = block->instructions; next <= block_last(block); next++)
        if (next->length)
            memcpy(vec_extend(&ledger->bytes, next->length), next->bytes, next->length);
}

static void set_state(struct own_code *code, struct own_block *block, enum block_state state) {
    struct unit *unit = code->unit;
    struct unit_spot *spot = &unit->spots.items[block->spot];
    if (block->state == BLOCK_IN_USE && state != BLOCK_IN_USE) {
        memcpy(block->hidden, unit->memory + spot->offset, JUMP_BYTES);
        struct code start = {unit, &(uint32_t){spot->offset}};
        unit_patch(unit, put_jump(start, CONDITION_ALWAYS), block->way_out);
    } else if (block->state != BLOCK_IN_USE && state == BLOCK_IN_USE) {
        memcpy(unit->memory + spot->offset, block->hidden, JUMP_BYTES);
    }
    spot->is_withdrawn = state != BLOCK_IN_USE;
    ledger_of(code)->dropped += state == BLOCK_DROPPED && block->state != state;
    block->state = state;
}

/* Whether the program has the block's bytes. `contents` are those of one of its pages. */
static bool is_unchanged(const struct ledger *ledger, const struct own_block *block,
                         struct task *task, tracee_address page, const uint8_t *contents) {
    const uint8_t *bytes = ledger->bytes.items + block->bytes;
    if (contents && block->pc >= page && block->pc + block->size <= page + PAGE_BYTES)
        return block->size && memcmp(bytes, contents + (block->pc - page), block->size) == 0;
    AUTO_FREE uint8_t *now = alloc_zeroed(block->size + 1);
    return block->size && memory_read(task, block->pc, now, block->size) == block->size &&
           memcmp(bytes, now, block->size) == 0;
}

/* What the block's mappings allow, whatever their bytes. */
static enum block_state state_by_mappings(struct space *space, const struct own_block *block) {
    const struct mapping *mapping;
    tracee_address at = block->pc;
    do {
        if (!(mapping = space_find(space, at)))
            return BLOCK_DROPPED;
        if (!(mapping->protection & PROT_EXEC))
            return BLOCK_SUSPENDED;
        /* A block that checks its source must be able to read it. */
        if (block->can_change ? mapping->protection == PROT_EXEC : own_code_can_change(mapping))
            return BLOCK_DROPPED;
    } while ((at = mapping->end) < block->pc + block->size);
    return BLOCK_IN_USE;
}

static void note_state(struct own_page *page, const struct own_block *block) {
    page->has_in_use |= block->state == BLOCK_IN_USE;
    page->has_suspended |= block->state == BLOCK_SUSPENDED;
}

static void review_page(struct own_code *code, struct task *task, struct own_page *page) {
    struct ledger *ledger = ledger_of(code);
    uint8_t contents[PAGE_BYTES];
    size_t got = SIZE_MAX, kept = 0;
    page->has_in_use = page->has_suspended = false;
    vec_each (index, &page->blocks) {
        struct own_block *block = &ledger->blocks.items[*index];
        if (block->state == BLOCK_DROPPED)
            continue;
        enum block_state state = state_by_mappings(task->space, block);
        if (state == BLOCK_IN_USE && !block->can_change) {
            if (got == SIZE_MAX)
                got = memory_read(task, page->address, contents, PAGE_BYTES);
            if (!is_unchanged(ledger, block, task, page->address,
                              got == PAGE_BYTES ? contents : NULL))
                state = BLOCK_DROPPED;
        }
        tallies[TALLY_BLOCKS_REVIEWED]++;
        set_state(code, block, state);
        /* It is in the lists of all its pages, which lie side by side. */
        struct own_page *each = page - (page->address - page_floor(block->pc)) / PAGE_BYTES;
        for (note_state(each, block); each->address + PAGE_BYTES < block->pc + block->size;)
            note_state(++each, block);
        if (state != BLOCK_DROPPED)
            page->blocks.items[kept++] = *index;
    }
    page->blocks.count = kept;
}

/* A page with no block in use can wait until it is entered. */
static void review_range(struct own_code *code, struct task *task, struct range range) {
    struct ledger *ledger = ledger_of(code);
    for (size_t i = first_page_from(ledger, range.start);
         i < ledger->pages.count && ledger->pages.items[i].address < range.end; i++) {
        struct own_page *page = &ledger->pages.items[i];
        if (!page->has_in_use)
            continue;
        review_page(code, task, page);
        if (page->has_suspended && page->credit > 0) {
            page->credit--;
            vec_push(&ledger->expected, page->address);
        }
    }
}

void own_code_follow_change(struct own_code *code, struct task *task, struct range change) {
    if (!code->unit)
        return;
    vec_each (range, &ledger_of(code)->settled) {
        if (range->start < change.end && range->end > change.start) {
            unit_clear(code->unit);
            return;
        }
    }
    review_range(code, task, change);
}

static bool cover(struct own_code *code, struct range added) {
    enum { BRIDGED_BYTES = 1 << 20 };
    struct range *nearest = NULL;
    uint64_t least = code->ranges.count < OWN_CODE_MOST_RANGES ? BRIDGED_BYTES : UINT64_MAX;
    vec_each (range, &code->ranges) {
        if (range->start <= added.start && range->end >= added.end)
            return false;
        uint64_t low = MIN(range->end, added.end),
                 gap = MAX(MAX(range->start, added.start), low) - low;
        if (gap < least) {
            least = gap;
            nearest = range;
        }
    }
    if (nearest)
        *nearest = (struct range){MIN(nearest->start, added.start), MAX(nearest->end, added.end)};
    else
        vec_push(&code->ranges, added);
    return true;
}

void own_code_revive(struct own_code *code, struct task *task, tracee_address pc) {
    struct own_page *page = find_page(ledger_of(code), pc);
    if (page && page->has_suspended)
        review_page(code, task, page);
}

/* Nobody tells of memory that becomes executable, so the first way into it does. */
bool own_code_enter(struct own_code *code, struct task *task, struct range source,
                    tracee_address pc) {
    struct ledger *ledger = ledger_of(code);
    struct own_page *page = find_page(ledger, pc);
    if (page && page->has_suspended) {
        page->credit = FULL_CREDIT;
        vec_push(&ledger->expected, page->address);
        vec_each (address, &ledger->expected)
            own_code_revive(code, task, *address);
        ledger->expected.count = 0;
    }
    return cover(code, source);
}

void own_code_note_settled(struct own_code *code, struct range mapping) {
    struct ledger *ledger = ledger_of(code);
    vec_each (range, &ledger->settled)
        if (range->start <= mapping.start && range->end >= mapping.end)
            return;
    vec_push(&ledger->settled, mapping);
}

size_t own_code_drop_page(struct own_code *code, tracee_address address) {
    struct own_page *page = code->unit ? find_page(ledger_of(code), address) : NULL;
    if (!page)
        return 0;
    size_t count = page->blocks.count;
    vec_each (index, &page->blocks)
        set_state(code, &ledger_of(code)->blocks.items[*index], BLOCK_DROPPED);
    page->blocks.count = 0;
    return count;
}

/* Many bytes at once are other code in the same place, and no patch. */
static void count_rewrites(struct own_code *code, struct task *task,
                           const struct own_block *block) {
    enum { LARGEST_PATCH = 32 };
    const uint8_t *old = ledger_of(code)->bytes.items + block->bytes;
    AUTO_FREE uint8_t *now = alloc_zeroed(block->size + 1);
    size_t size = memory_read(task, block->pc, now, block->size), changed = 0;
    for (size_t i = 0; i < size; i++)
        changed += old[i] != now[i];
    for (size_t i = 0; i < size && changed <= LARGEST_PATCH; i++)
        if (old[i] != now[i])
            map_put(&code->rewrites, block->pc + i, map_get(&code->rewrites, block->pc + i) + 1);
}

void own_code_note_stale(struct own_code *code, struct task *task, tracee_address pc,
                         uint32_t offset) {
    enum { ALWAYS_TOLERATED = 32, BLOCKS_FOR_EACH_MORE = 2 };
    struct ledger *ledger = ledger_of(code);
    struct own_page *page = find_page(ledger, pc);
    for (size_t i = page ? page->blocks.count : 0; i-- > 0;) {
        struct own_block *block = &ledger->blocks.items[page->blocks.items[i]];
        if (block->state == BLOCK_IN_USE && code->unit->spots.items[block->spot].offset == offset) {
            count_rewrites(code, task, block);
            set_state(code, block, BLOCK_DROPPED);
            vec_remove(&page->blocks, i, 1);
            break;
        }
    }
    if (ledger->dropped > ALWAYS_TOLERATED + ledger->blocks.count / BLOCKS_FOR_EACH_MORE)
        unit_clear(code->unit);
}

bool own_code_is_restless(const struct own_code *code, tracee_address address, size_t size) {
    enum { SETTLING_REWRITES = 2 };
    for (size_t i = 0; i < size && code->rewrites.count; i++)
        if (map_get(&code->rewrites, address + i) > SETTLING_REWRITES)
            return true;
    return false;
}
