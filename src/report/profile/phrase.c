#include "report/profile/phrase.h"

#include <string.h>
#include <xxhash.h>

#include "base/alloc.h"

enum {
    LONGEST = 32,
    SHORTEST = LONGEST / 2,
    SLOT_BITS = 15,
    ROOM = 8 << 20,
    READ_AHEAD = 256,
};

/* The book keeps an account of what it saves, in units of one note followed plainly. When its
 * credit is spent, as by branches that depend on data, it rests for some notes. */
enum {
    STACK_NOTE_COST = 4, /* Beyond another note's. */
    GUESS_COST = 12,
    SEARCH_COST = 80,
    MISS_COST = 20,
    FIRST_CREDIT = 1 << 20,
    MOST_CREDIT = 1 << 17, /* That savings can bring it to. */
    TRIAL_CREDIT = 1 << 14,
    REST = 1 << 18,
};

/* It is followed by its arrays, in the order of the functions below. */
struct phrase {
    struct phrase *successor; /* The last time. */
    uint64_t uses;
    uint64_t dialect;
    struct call_node *node, *next_node;
    struct passage *pending, *next_pending;
    tracee_address pending_stack;
    uint8_t length, stack_count;
    uint8_t frames_read, frames_left; /* Both start at the same depth. */
    uint8_t stack_notes[LONGEST];     /* Those whose rsp matters. */
    uint32_t ids[LONGEST];            /* Also those beyond its length, which chose that. */
};

static uint64_t *stacks_of(const struct phrase *phrase) {
    return (uint64_t *)(phrase + 1);
}

static struct frame *frames_read_by(const struct phrase *phrase) {
    return (struct frame *)(stacks_of(phrase) + phrase->stack_count);
}

static struct frame *frames_left_by(const struct phrase *phrase) {
    return frames_read_by(phrase) + phrase->frames_read;
}

static struct passage **passages_of(const struct phrase *phrase) {
    return (struct passage **)(frames_left_by(phrase) + phrase->frames_left);
}

static struct phrase *end_of(const struct phrase *phrase) {
    return (struct phrase *)(passages_of(phrase) + phrase->length);
}

enum {
    LARGEST = sizeof(struct phrase) + LONGEST * (sizeof(uint64_t) + sizeof(struct passage *)) +
              (LONGEST + 2) * sizeof(struct frame),
};

struct slot {
    uint32_t hash;
    uint32_t place; /* In `room`, plus one. It is 0 for notes that were seen only once. */
};

struct phrase_book {
    struct call_stack spare;
    int credit;
    size_t rest; /* In notes. */
    size_t used;
    struct slot slots[1 << SLOT_BITS];
    _Alignas(struct phrase) char room[ROOM];
};

struct phrase_book *phrase_book_create(struct call_tree *tree, bool counts_transfers) {
    struct phrase_book *book = alloc_zeroed(sizeof *book);
    book->spare = (struct call_stack){.tree = tree, .counts_transfers = counts_transfers};
    book->credit = FIRST_CREDIT;
    return book;
}

static void settle(struct call_stack *stack, const struct phrase *phrase) {
    stack->weight = phrase->uses;
    stack->node = phrase->node;
    stack->pending = phrase->pending;
    stack->pending_stack = phrase->pending_stack;
    stack->frames.count = 0;
    memcpy(vec_extend(&stack->frames, phrase->frames_read), frames_read_by(phrase),
           phrase->frames_read * sizeof(struct frame));
    tracee_address stacks[LONGEST] = {0};
    for (size_t i = 0; i < phrase->stack_count; i++)
        stacks[phrase->stack_notes[i]] = stacks_of(phrase)[i];
    for (size_t i = 0; i < phrase->length; i++)
        call_stack_take(stack, passages_of(phrase)[i], stacks[i]);
}

static void settle_all(struct phrase_book *book) {
    for (const struct phrase *phrase = (void *)book->room; (char *)phrase < book->room + book->used;
         phrase = end_of(phrase))
        if (phrase->uses > 0)
            settle(&book->spare, phrase);
    book->used = 0;
    memset(book->slots, 0, sizeof book->slots);
}

void phrase_book_close(struct phrase_book *book) {
    settle_all(book);
    call_stack_free(&book->spare);
    free(book);
}

/* The ids choose where a phrase ends, so that a loop is cut at the same places on every pass. */
static size_t choose_length(const uint32_t *ids) {
    uint32_t best = 0;
    for (uint32_t length = SHORTEST + 1; length <= LONGEST; length++) {
        uint32_t rank = (ids[length - 1] * 0x9e3779b1 & ~0xffU) | length;
        best = rank > best ? rank : best;
    }
    return best & 0xff;
}

static bool has_pending_stack(const struct call_stack *stack) {
    return stack->pending && stretch_exit_has_stack(stack->pending->exit);
}

static uint64_t pending_stack_of(const struct call_stack *stack) {
    return has_pending_stack(stack) ? stack->pending_stack : 0;
}

static bool are_same_frames(const struct frame *a, const struct frame *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i].slot != b[i].slot || a[i].call != b[i].call || a[i].node != b[i].node)
            return false;
    return true;
}

static inline bool recurs(const struct phrase *phrase, const struct call_stack *stack,
                          const struct trail_notes *notes, size_t first) {
    if (memcmp(phrase->ids, notes->ids + first, sizeof phrase->ids) != 0 ||
        phrase->node != stack->node || phrase->pending != stack->pending ||
        phrase->dialect != notes->dialect || phrase->frames_read > stack->frames.count)
        return false;
    uint64_t difference = phrase->pending_stack ^ pending_stack_of(stack);
    for (size_t i = 0; i < phrase->stack_count; i++)
        difference |= stacks_of(phrase)[i] ^ notes->stacks[first + phrase->stack_notes[i]];
    return !difference &&
           are_same_frames(frames_read_by(phrase),
                           stack->frames.items + stack->frames.count - phrase->frames_read,
                           phrase->frames_read);
}

static void repeat(struct phrase *phrase, struct call_stack *stack, const tracee_address *stacks) {
    phrase->uses += stack->weight;
    stack->frames.count -= phrase->frames_read - 1; /* The lowest never changes. */
    for (size_t i = 1; i < phrase->frames_left; i++)
        vec_push(&stack->frames, frames_left_by(phrase)[i]);
    stack->node = phrase->next_node;
    stack->pending = phrase->next_pending;
    stack->pending_stack = stacks[phrase->length - 1];
}

/* Follows notes for as long as they are described and ordinary, and makes a phrase of them. */
static struct phrase *learn(struct phrase_book *book, struct call_stack *stack,
                            const struct trail_notes *notes, size_t first) {
    struct phrase *phrase = (void *)(book->room + book->used);
    *phrase = (struct phrase){.dialect = notes->dialect,
                              .node = stack->node,
                              .pending = stack->pending,
                              .pending_stack = pending_stack_of(stack)};
    memcpy(phrase->ids, notes->ids + first, sizeof phrase->ids);
    size_t depth = stack->frames.count, lowest = depth;
    struct frame read[LONGEST + 1] = {stack->frames.items[depth - 1]}; /* From the top down. */
    struct passage *passages[LONGEST];
    for (size_t i = 0, length = choose_length(phrase->ids); i < length; phrase->length = ++i) {
        passages[i] = trail_look_up(notes->tables, phrase->ids[i]);
        if (!passages[i] || !call_stack_is_ordinary(stack, passages[i]))
            break;
        if (i > 0 && has_pending_stack(stack)) {
            stacks_of(phrase)[phrase->stack_count] = stack->pending_stack;
            phrase->stack_notes[phrase->stack_count++] = i - 1;
        }
        call_stack_take(stack, passages[i], notes->stacks[first + i]);
        if (stack->frames.count < lowest) {
            lowest--;
            read[depth - lowest] = stack->frames.items[lowest - 1];
        }
    }
    if (phrase->length == 0)
        return NULL;
    phrase->next_node = stack->node;
    phrase->next_pending = stack->pending;
    phrase->frames_read = depth - lowest + 1;
    phrase->frames_left = stack->frames.count - lowest + 1;
    for (size_t i = 0; i < phrase->frames_read; i++)
        frames_read_by(phrase)[i] = read[phrase->frames_read - 1 - i];
    memcpy(frames_left_by(phrase), stack->frames.items + lowest - 1,
           phrase->frames_left * sizeof(struct frame));
    memcpy(passages_of(phrase), passages, phrase->length * sizeof(struct passage *));
    book->used = (char *)end_of(phrase) - book->room;
    return phrase;
}

static uint64_t hash_of(const struct call_stack *stack, const struct trail_notes *notes,
                        size_t first) {
    uint64_t situation = (uintptr_t)stack->node + ((uintptr_t)stack->pending << 12) +
                         (stack->frames.items[stack->frames.count - 1].slot << 28) +
                         (notes->dialect << 48);
    return XXH3_64bits_withSeed(notes->ids + first, LONGEST * sizeof *notes->ids, situation);
}

/* Where the book is in a set of notes. */
struct reading {
    struct call_stack *stack;
    const struct trail_notes *notes;
    size_t done;
    struct phrase *last; /* If a phrase ended there. */
};

static void follow_plainly(struct reading *reading, size_t count) {
    size_t first = reading->done, all = reading->notes->count;
    size_t end = count < all - first ? first + count : all;
    reading->done = call_stack_follow(reading->stack, reading->notes, first, end) ? end : all;
    reading->last = NULL;
}

static void pass(struct reading *reading, struct phrase *phrase) {
    if (reading->last)
        reading->last->successor = phrase;
    reading->last = phrase;
    reading->done += phrase->length;
}

/* Notes become a phrase when they are seen for the second time. */
static void follow_unknown(struct phrase_book *book, struct reading *reading, struct slot *slot,
                           uint32_t hash) {
    if (book->used + LARGEST > ROOM) {
        settle_all(book);
        reading->last = NULL;
    }
    bool is_second = slot->hash == hash && !slot->place;
    struct phrase *phrase =
        is_second ? learn(book, reading->stack, reading->notes, reading->done) : NULL;
    *slot = (struct slot){hash, phrase ? (char *)phrase - book->room + 1 : 0};
    if (phrase)
        pass(reading, phrase);
    else
        follow_plainly(reading, choose_length(reading->notes->ids + reading->done));
    book->credit -= MISS_COST;
}

static void follow_phrase(struct phrase_book *book, struct reading *reading) {
    const struct trail_notes *notes = reading->notes;
    size_t first = reading->done;
    /* The notes come from another CPU's cache. */
    for (size_t i = 0; i < LONGEST; i += 16)
        __builtin_prefetch(notes->ids + first + READ_AHEAD + i);
    for (size_t i = 0; i < LONGEST; i += 8)
        __builtin_prefetch(notes->stacks + first + READ_AHEAD + i);
    struct phrase *phrase = reading->last ? reading->last->successor : NULL;
    if (!phrase || !recurs(phrase, reading->stack, notes, first)) {
        book->credit -= SEARCH_COST;
        uint64_t hash = hash_of(reading->stack, notes, first);
        struct slot *slot = &book->slots[hash >> (64 - SLOT_BITS)];
        bool is_known = slot->hash == (uint32_t)hash && slot->place;
        phrase = is_known ? (void *)(book->room + slot->place - 1) : NULL;
        if (!phrase || !recurs(phrase, reading->stack, notes, first)) {
            follow_unknown(book, reading, slot, hash);
            return;
        }
    }
    repeat(phrase, reading->stack, notes->stacks + first);
    pass(reading, phrase);
    if (book->credit < MOST_CREDIT)
        book->credit += phrase->length + STACK_NOTE_COST * phrase->stack_count - GUESS_COST;
}

void phrase_book_follow(struct phrase_book *book, struct call_stack *stack,
                        const struct trail_notes *notes) {
    struct reading reading = {.stack = stack, .notes = notes};
    while (reading.done < notes->count) {
        size_t left = notes->count - reading.done;
        if (book->credit < 0) {
            book->credit = TRIAL_CREDIT;
            book->rest = REST;
        } else if (book->rest > 0) {
            follow_plainly(&reading, book->rest);
            book->rest -= left < book->rest ? left : book->rest;
        } else if (left < LONGEST || stack->handler_floor) {
            follow_plainly(&reading, left);
        } else {
            follow_phrase(book, &reading);
        }
    }
}
