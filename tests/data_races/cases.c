// Usage: cases [NAME racy|twin]
// Each case has a data race, on the lines that say RACE, and a twin that has none.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PUBLISH(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define PUT __atomic_store_n
#define GET __atomic_load_n
#define SET_WORD PUBLISH(channel->word, 4)
#define FINISH SET_WORD
#define TRACED(statement) (statement)

/* Not static, so that the compiler keeps them. */
bool racy;
long data, seen[8];
char text[64];
size_t text_bytes = 40;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef void *body(void *);

static pthread_t start(body *run, void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        abort();
    return thread;
}

static void run_both(body *first, body *second, void *argument) {
    pthread_t a = start(first, argument), b = start(second, argument);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
}

static void lock_in_twin(void) {
    if (!racy)
        pthread_mutex_lock(&lock);
}

static void unlock_in_twin(void) {
    if (!racy)
        pthread_mutex_unlock(&lock);
}

static void *add(void *word) {
    lock_in_twin();
    ++*(long *)word; // RACE
    unlock_in_twin();
    return NULL;
}

static void global(void) {
    run_both(add, add, &data);
}

static void heap(void) {
    long *block = calloc(8, sizeof *block); // The block.
    run_both(add, add, block + 3);
    free(block);
}

static void stack(void) {
    long local = 0;
    run_both(add, add, &local);
}

static void *add_under(void *own) {
    pthread_mutex_lock(own);
    data++; // RACE
    pthread_mutex_unlock(own);
    return NULL;
}

static void wrong_lock(void) {
    static pthread_mutex_t other = PTHREAD_MUTEX_INITIALIZER;
    pthread_t a = start(add_under, &lock), b = start(add_under, racy ? &other : &lock);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
}

static void *store(void *unused) {
    data = 1; // RACE
    return unused;
}

static void sleep_for_join(void) {
    pthread_t thread = start(store, NULL);
    if (racy)
        usleep(20000);
    else
        pthread_join(thread, NULL);
    seen[0] = data; // RACE
    if (racy)
        pthread_join(thread, NULL);
}

static void *print_and_add(void *word) {
    puts("before");
    free(strdup(text));
    add(word);
    puts("after");
    return NULL;
}

static void library_locks(void) {
    run_both(print_and_add, print_and_add, &data);
}

static void *add_in_rwlock(void *rwlock) {
    (racy ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(rwlock);
    data++; // RACE
    pthread_rwlock_unlock(rwlock);
    pthread_rwlock_rdlock(rwlock);
    volatile long copy = data; // RACE
    pthread_rwlock_unlock(rwlock);
    return (void *)copy;
}

static void read_lock(void) {
    static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    run_both(add_in_rwlock, add_in_rwlock, &rwlock);
}

/* In these the writer signals, and the racy one only then stores. */
struct channel {
    atomic_int flag;
    int word, pipe[2];
    sem_t semaphore;
    pthread_cond_t condition;
    pthread_barrier_t barrier;
    pthread_t receiver;
    void (*send)(struct channel *), (*receive)(struct channel *);
};

static void *send_data(void *context) {
    struct channel *channel = context;
    if (!racy)
        data = 1;
    channel->send(channel);
    if (racy)
        data = 2; // RACE
    return NULL;
}

static void *receive_data(void *context) {
    struct channel *channel = context;
    channel->receive(channel);
    seen[0] = data; // RACE
    return NULL;
}

static void pass(void (*send)(struct channel *), void (*receive)(struct channel *)) {
    struct channel *channel = calloc(1, sizeof *channel);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    sem_init(&channel->semaphore, 0, 0);
    pthread_cond_init(&channel->condition, NULL);
    pthread_barrier_init(&channel->barrier, NULL, 2);
    channel->send = send;
    channel->receive = receive;
    if (pipe(channel->pipe) != 0)
        abort();
    run_both(send_data, receive_data, channel);
    free(channel);
}

static void set_flag(struct channel *channel) {
    atomic_store_explicit(&channel->flag, 1, memory_order_release);
}

static void await_flag(struct channel *channel) {
    while (!atomic_load_explicit(&channel->flag, memory_order_acquire))
        continue;
}

static void c11_flag(void) {
    pass(set_flag, await_flag);
}

static void set_word(struct channel *channel) {
    PUBLISH(channel->word, 1);
}

static void await_word(struct channel *channel) {
    while (!__atomic_load_n(&channel->word, __ATOMIC_ACQUIRE))
        continue;
}

static void builtin_flag(void) {
    pass(set_word, await_word);
}

static void put_word(struct channel *channel) {
    PUT(&channel->word, 2, __ATOMIC_RELEASE);
}

static void get_word(struct channel *channel) {
    while (!GET(&channel->word, __ATOMIC_ACQUIRE))
        continue;
}

static void renamed_builtin(void) {
    pass(put_word, get_word);
}

static void set_finished(struct channel *channel) {
    FINISH;
}

static void nested_macro(void) {
    pass(set_finished, get_word);
}

static void set_traced(struct channel *channel) {
    TRACED(PUBLISH(channel->word, 3));
}

static void macro_argument(void) {
    pass(set_traced, get_word);
}

static void post(struct channel *channel) {
    sem_post(&channel->semaphore);
}

static void await_post(struct channel *channel) {
    sem_wait(&channel->semaphore);
}

static void semaphore(void) {
    pass(post, await_post);
}

static void notify(struct channel *channel) {
    pthread_mutex_lock(&lock);
    channel->word = 1;
    pthread_cond_signal(&channel->condition);
    pthread_mutex_unlock(&lock);
}

static void await_notice(struct channel *channel) {
    pthread_mutex_lock(&lock);
    while (!channel->word)
        pthread_cond_wait(&channel->condition, &lock);
    pthread_mutex_unlock(&lock);
}

static void condition(void) {
    pass(notify, await_notice);
}

static void meet(struct channel *channel) {
    pthread_barrier_wait(&channel->barrier);
}

static void barrier(void) {
    pass(meet, meet);
}

static void write_byte(struct channel *channel) {
    if (write(channel->pipe[1], "", 1) != 1)
        abort();
}

static void read_byte(struct channel *channel) {
    char byte;
    if (read(channel->pipe[0], &byte, 1) != 1)
        abort();
}

static void through_pipe(void) {
    pass(write_byte, read_byte);
}

static void write_late(struct channel *channel) {
    usleep(20000);
    if (!racy)
        data++;
    write_byte(channel);
}

static void late_pipe(void) {
    pass(write_late, read_byte);
}

static void send_signal(struct channel *channel) {
    (void)channel;
    kill(getpid(), SIGUSR1);
}

static void await_signal(struct channel *channel) {
    (void)channel;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigwaitinfo(&signals, NULL);
}

static void through_signal(void) {
    pass(send_signal, await_signal);
}

static void *add_under_futex(void *context) {
    atomic_int *word = context;
    while (atomic_exchange(word, 1))
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 1, NULL);
    if (!racy)
        data++;
    usleep(1000);
    atomic_store_explicit(word, 0, memory_order_release);
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
    usleep(5000);
    if (racy)
        data++; // RACE
    return NULL;
}

static void futex_lock(void) {
    static atomic_int word;
    run_both(add_under_futex, add_under_futex, &word);
}

static void *add_under_spin_lock(void *spin_lock) {
    usleep(10000);
    pthread_spin_lock(spin_lock);
    data++; // RACE
    pthread_spin_unlock(spin_lock);
    return NULL;
}

/* It is taken while there is only one thread, and a plain store lets it go. */
static void early_spin_lock(void) {
    static pthread_spinlock_t spin_lock;
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&spin_lock);
    pthread_t thread = start(add_under_spin_lock, (void *)&spin_lock);
    seen[0] = ++data;
    pthread_spin_unlock(&spin_lock);
    if (racy)
        data++; // RACE
    pthread_join(thread, NULL);
}

static void set_up(void) {
    data = 7; // RACE
}

static void *use_after_setup(void *unused) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!racy)
        pthread_once(&once, set_up);
    else if (!data) // RACE
        set_up();
    return data ? unused : seen; // RACE
}

static void lazy_setup(void) {
    run_both(use_after_setup, use_after_setup, NULL);
}

static void *fill_first(void *unused) {
    memset(text, 'a', text_bytes - 3); // RACE
    return unused;
}

static void *copy_rest(void *copy) {
    memcpy(copy, text + text_bytes - (racy ? 4 : 3), text_bytes / 2); // RACE
    return NULL;
}

static void overlapping_copy(void) {
    run_both(fill_first, copy_rest, seen);
}

static void *measure(void *unused) {
    seen[0] = (long)strlen(text); // RACE
    return unused;
}

static void *change_letter(void *unused) {
    text[racy ? 2 : 6] = 'x'; // RACE
    return unused;
}

static void string(void) {
    strcpy(text, "hello");
    run_both(change_letter, measure, NULL);
}

struct fields {
    unsigned first : 4, second : 4;
    char apart;
};

static void *set_first(void *fields) {
    ((struct fields *)fields)->first = 1; // RACE
    return NULL;
}

static void *set_other(void *context) {
    struct fields *fields = context;
    if (racy)
        fields->second = 1; // RACE
    else
        fields->apart = 1;
    return NULL;
}

static void bit_fields(void) {
    static struct fields fields;
    run_both(set_first, set_other, &fields);
}

static void *read_block(void *block) {
    seen[0] = *(long *)block; // RACE
    return NULL;
}

static void early_free(void) {
    long *block = calloc(8, sizeof *block);
    pthread_t thread = start(read_block, block + 4);
    if (racy)
        usleep(20000);
    else
        pthread_join(thread, NULL);
    free(block); // RACE
    if (racy)
        pthread_join(thread, NULL);
}

/* Blocks and stacks pass from thread to thread with nothing but the library to order that. */
static void *churn(void *word) {
    volatile long local[64];
    for (int i = 0; i < 64; i++) {
        void *block = NULL;
        if (i % 2 || posix_memalign(&block, 64, 2000) != 0)
            block = realloc(malloc(100), i % 4 == 1 ? 2000 : 200000);
        local[i] = ((volatile long *)block)[i] = i;
        free(block);
    }
    (void)local;
    return racy ? add(word) : NULL;
}

static void reused_memory(void) {
    for (int i = 0; i < 4; i++) {
        pthread_detach(start(churn, &data));
        usleep(10000);
    }
}

/* More writers to one word than the shadow has cells for. */
static atomic_bool is_done[8];

static void *finish(void *number) {
    seen[(long)number] = 1; // RACE
    atomic_store_explicit(&is_done[(long)number], true, memory_order_release);
    return NULL;
}

static void many_flags(void) {
    pthread_t threads[8];
    for (long i = 0; i < 8; i++)
        threads[i] = start(finish, (void *)i);
    usleep(20000);
    for (int i = 0; i < 8; i++) {
        while (!racy && !atomic_load_explicit(&is_done[i], memory_order_acquire))
            continue;
        data += seen[i]; // RACE
    }
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

static atomic_size_t head, tail;

static void *produce(void *unused) {
    for (size_t i = 0; i < 200; i++) {
        while (i - atomic_load_explicit(&tail, memory_order_acquire) == sizeof text)
            sched_yield();
        text[i % sizeof text] = (char)i;
        atomic_store_explicit(&head, i + 1, memory_order_release);
        if (racy && i == 199)
            text[i % sizeof text] = 0; // RACE
    }
    return unused;
}

static void *consume(void *unused) {
    for (size_t i = 0; i < 200; i++) {
        while (atomic_load_explicit(&head, memory_order_acquire) == i)
            sched_yield();
        data += text[i % sizeof text]; // RACE
        atomic_store_explicit(&tail, i + 1, memory_order_release);
    }
    return unused;
}

static void ring(void) {
    run_both(produce, consume, NULL);
}

/* An optimiser loads the variable ahead of the loop, whether or not that comes to need it. */
static void *add_late_ones(void *unused) {
    long sum = 0;
    for (long i = 0, count = (long)text_bytes * (racy ? 2 : 1); i < count; i++)
        sum += i > 60 ? data : i * i; // RACE
    seen[0] = sum;
    return unused;
}

static void hoisted_load(void) {
    run_both(store, add_late_ones, NULL);
}

/* ThreadSanitizer sees only one process. */
static void processes(void) {
    struct {
        pthread_mutex_t lock;
        long count;
    } *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->lock, &attributes);
    shared->count = 1;
    pid_t child = fork();
    if (!racy)
        pthread_mutex_lock(&shared->lock);
    shared->count++; // RACE
    if (!racy)
        pthread_mutex_unlock(&shared->lock);
    data++;
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
    data = shared->count;
}

static void *format(void *unused) {
    int length = snprintf(text, 0, "%zu", text_bytes);
    lock_in_twin();
    snprintf(text, length + 1, "%zu", text_bytes); // RACE
    unlock_in_twin();
    return unused;
}

static void formatted(void) {
    run_both(format, format, NULL);
}

/* Each child's first output asks the kernel about the file, and its end may interrupt the sleep. */
static void printing_children(void) {
    long *count = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            puts("child");
            add(count + (racy ? 0 : i));
            exit(0);
        }
        usleep(10000);
    }
    while (wait(NULL) > 0)
        continue;
}

#define CASE(name)                                                                                 \
    { #name, name }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        CASE(global),
        CASE(heap),
        CASE(stack),
        CASE(wrong_lock),
        CASE(sleep_for_join),
        CASE(library_locks),
        CASE(read_lock),
        CASE(c11_flag),
        CASE(builtin_flag),
        CASE(semaphore),
        CASE(condition),
        CASE(barrier),
        CASE(through_pipe),
        CASE(through_signal),
        CASE(futex_lock),
        CASE(lazy_setup),
        CASE(string),
        CASE(overlapping_copy),
        CASE(bit_fields),
        CASE(early_free),
        CASE(reused_memory),
        CASE(many_flags),
        CASE(ring),
        CASE(processes),
        CASE(hoisted_load),
        CASE(late_pipe),
        CASE(early_spin_lock),
        CASE(renamed_builtin),
        CASE(nested_macro),
        CASE(macro_argument),
        CASE(formatted),
        CASE(printing_children),
    };
    racy = argc > 2 && strcmp(argv[2], "racy") == 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (argc == 1)
            puts(cases[i].name);
        else if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    }
}
