// Usage: lookalikes NAME
// Correct code that an optimiser makes look racy, and races that look like each other.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1024 };

/* Not static, so that the compiler keeps them. */
struct {
    _Alignas(4) char a;
    char b, c, d;
} letters = {1, 0, 2, 3};
struct {
    unsigned low : 12, high : 12;
    char apart;
} fields;
struct {
    int x, y;
} points[COUNT];
int numbers[COUNT], seen[4];

static void *read_widely(void *unused) {
    int x = 0, sum = 0;
    if (letters.a == 1 && letters.c == 2)
        seen[0] = 1;
    seen[1] = fields.high;
    for (int i = 0; i < COUNT; i++)
        x += points[i].x;
    for (int i = 0; i < COUNT; i++)
        sum += numbers[i];
    seen[2] = x;
    seen[3] = sum;
    return unused;
}

static void *write_neighbours(void *unused) {
    letters.b = fields.apart = 1;
    for (int i = 0; i < COUNT; i++)
        points[i].y = i;
    return unused;
}

static void *write_parts(void *unused) {
    letters.c = 2;
    fields.high |= 16;
    numbers[7] = 1;
    return unused;
}

int statistics, balance, *blocks[2];
volatile long words[COUNT];

static __attribute__((noinline, used)) void increment(int *word) {
    ++*word;
}

static void *count_each(void *unused) {
    increment(&statistics);
    increment(&balance);
    increment(blocks[0]);
    increment(blocks[1]);
    return unused;
}

static __attribute__((noinline, used)) void allocate_counter(void) {
    blocks[0] = calloc(1, sizeof(int));
}

#define TEN(text) text text text text text text text text text text

static void *count_much(void *unused) {
    TEN(TEN(words[__COUNTER__] = 1; words[__COUNTER__] = 1; words[__COUNTER__] = 1;))
    increment(&balance);
    return unused;
}

static void *fill(void *unused) {
    for (int i = 0; i < COUNT; i++)
        words[i] = i;
    return unused;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void *(*bodies[2])(void *);
    } cases[] = {
        {"neighbours", {read_widely, write_neighbours}},
        {"parts", {read_widely, write_parts}},
        {"each", {count_each, count_each}},
        {"much", {count_much, count_much}},
        {"late_atomics", {fill, fill}},
    };
    allocate_counter();
    blocks[1] = calloc(1, sizeof(int));
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++) {
        pthread_t threads[2];
        if (strcmp(argv[1], cases[i].name) != 0)
            continue;
        for (int j = 0; j < 2; j++)
            pthread_create(&threads[j], NULL, cases[i].bodies[j], NULL);
        for (int j = 0; j < 2; j++)
            pthread_join(threads[j], NULL);
        for (int j = 0; cases[i].bodies[0] == fill && j < COUNT; j++)
            __atomic_fetch_add(&words[j], 1, __ATOMIC_SEQ_CST);
    }
}
