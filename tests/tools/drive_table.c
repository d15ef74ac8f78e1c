/* Usage: drive_table private|shared [CALL]
 * Makes every call and operation of the table between the markers of audit.h. For each it searches
 * for arguments that work, by their kinds. Then it spoils each of their buffers in turn. It prints
 * the rows that it could not drive. Shared buffers make the recorder use scratch memory, which
 * matters only to rows with outputs.
 *
 * The calls run with no capabilities, in new namespaces and a new session, and never as root. */
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "../audit.h"
#include "base/alloc.h"
#include "drive_world.h"
#include "syscall/kinds.h"
#include "syscall/table.h"

/* A place is a buffer: one for each argument, and those that a structure points to. Each has two
 * pages, of which the second can be taken away. */
enum { IOVECS = SYSCALL_ARGUMENTS, FIRST_DATA, SECOND_DATA, NAME, CONTROL, PLACES, NO_PLACE = -1 };
enum { SLOT = 2 * PAGE, ARENA_BYTES = PLACES * SLOT, POISON = 0x5a, USUAL_LENGTH = 512 };

enum flaw { ABSENT, UNMAPPED, READ_ONLY };
static struct spoiling {
    int place;
    enum flaw flaw;
    size_t room;   /* The bytes ahead of the bad page. */
    size_t length; /* For every length that the call has. */
} spoiling;

static const struct spoiling UNSPOILED = {.place = NO_PLACE, .length = USUAL_LENGTH};

static uint8_t *arena;
static int sharing;
static unsigned used_places;

static void *place(int index) {
    used_places |= 1U << index;
    bool is_moved = index == spoiling.place && spoiling.flaw != ABSENT;
    return arena + index * SLOT + (is_moved ? PAGE - spoiling.room : 0);
}

static void *pointer_to(int index) {
    void *start = place(index);
    return index == spoiling.place && spoiling.flaw == ABSENT ? NULL : start;
}

static uint64_t filled(int index, const void *bytes, size_t size) {
    memcpy(place(index), bytes, size);
    return (uintptr_t)pointer_to(index);
}

static uint64_t vector(int index) {
    struct iovec pieces[] = {{pointer_to(FIRST_DATA), MIN(spoiling.length, PIECE + 8)},
                             {pointer_to(SECOND_DATA), spoiling.length}};
    return filled(index, pieces, sizeof pieces);
}

static uint64_t messages(int index, bool receives) {
    struct mmsghdr entry = {.msg_hdr = {.msg_iov = (void *)vector(IOVECS), .msg_iovlen = 2}};
    entry.msg_hdr.msg_flags = (int)(entry.msg_len = POISON);
    if (receives) {
        entry.msg_hdr.msg_name = pointer_to(NAME);
        entry.msg_hdr.msg_control = pointer_to(CONTROL);
        entry.msg_hdr.msg_controllen = entry.msg_hdr.msg_namelen = spoiling.length;
    }
    return filled(index, (struct mmsghdr[]){entry, entry}, 2 * sizeof entry);
}

/* Takes one of `count` choices out of a number that stands for a whole combination. */
static uint64_t combination, combinations;

static size_t choose(size_t count) {
    size_t choice = combination % count;
    combination /= count;
    combinations *= count;
    return choice;
}

#define ONE_OF(...)                                                                                \
    ((const uint64_t[]){__VA_ARGS__})[choose(ARRAY_LENGTH(((const uint64_t[]){__VA_ARGS__})))]

static uint64_t any_structure(int index) {
    static const uint64_t zeros[32];
    switch (choose(8)) {
    case 0:
        return (uintptr_t)pointer_to(index);
    case 1:
        return filled(index, zeros, sizeof zeros);
    case 2: /* A time of 2 s, a set with SIGINT, a small count, or no process's id. */
        return filled(index, (uint64_t[]){2, 0}, 2 * sizeof(uint64_t));
    case 3:
        return filled(index, "lo", 3);
    case 4:
        return filled(index, &(struct pollfd){PIPE_FEEDER, POLLOUT, POISON}, sizeof(struct pollfd));
    case 5:
        return filled(index, &(struct iovec){(void *)payload, PIECE}, sizeof(struct iovec));
    case 6:
        return filled(index, (uint32_t[]){_LINUX_CAPABILITY_VERSION_3, 0}, 2 * sizeof(uint32_t));
    default:
        return 0;
    }
}

static int chosen_fd;

static uint64_t by_kind(enum syscall_kind kind, int index) {
    static const char *const strings[] = {"file", "link", "user.name"};
    const char *text;
    switch (kind) {
    case FD:
        return chosen_fd < 0 ? (uint64_t)(chosen_fd = (int)choose(DESCRIPTORS))
                             : ONE_OF(A_FILE, PIPE_FEEDER);
    case DIRECTORY:
        return A_FOLDER;
    case STRING:
        text = strings[choose(ARRAY_LENGTH(strings))];
        return filled(index, text, strlen(text) + 1);
    case INT:
        return ONE_OF(0, 1, getpid(), ids.queue, ids.semaphores, ids.segment, ids.key);
    case UINT:
        return ONE_OF(2, 0);
    case SIZE:
        return ONE_OF(spoiling.length, sizeof(uint64_t), 1);
    case HEX:
        return ONE_OF(0, 1);
    case SIGNAL:
        return SIGINT;
    case TIMEOUT_MS:
        return 1;
    case RESOURCE:
        return ONE_OF(RLIMIT_CORE, RLIMIT_NOFILE);
    case SOCKET_DOMAIN:
        return AF_UNIX;
    case SOCKET_TYPE:
        return SOCK_STREAM;
    case WAIT_FLAGS:
        return ONE_OF(0, WEXITED);
    case MESSAGE_FLAGS:
        return ONE_OF(0, MSG_TRUNC);
    case MAP_FLAGS:
        return MAP_PRIVATE;
    case OPERATION: /* One that has no row of its own. */
        return ONE_OF(1, 2, 3, 11, 17);
    case VECTOR_IN:
    case VECTOR_OUT:
        return vector(index);
    case MESSAGE_IN:
    case MESSAGE_OUT:
        return messages(index, kind == MESSAGE_OUT);
    case POINTER:
    case TIME_IN:
        return any_structure(index);
    default:
        return kind >= DATA_IN && kind <= STATUS_OUT ? (uintptr_t)pointer_to(index) : 0;
    }
}

/* The rows from a call down to one of its operations. */
struct path {
    const struct syscall_row *rows[SYSCALL_DEPTH];
    size_t depth;
};

static struct syscall_call call;
static unsigned given; /* A bit for each argument that has its value. */

static void give(unsigned index, uint64_t value) {
    call.arguments[index] = value;
    given |= 1U << index;
}

static void give_header(const struct syscall_output *output) {
    uint8_t *header = memset(place(output->argument), 0, output->size);
    uint64_t count = spoiling.length / output->unit;
    memcpy(header + output->field.offset, &count, output->field.width);
    if (output->shape == SHAPE_INDIRECT)
        memcpy(header + output->pointer, &(void *){pointer_to(FIRST_DATA)}, sizeof(void *));
    give(output->argument, (uintptr_t)pointer_to(output->argument));
}

/* Gives the arguments that an output's shape asks for. */
static void give_output(const struct syscall_output *output) {
    int index = output->argument;
    uint32_t count = (uint32_t)spoiling.length / MAX(output->unit, 1);
    if (output->shape == SHAPE_HEADED || output->shape == SHAPE_INDIRECT)
        give_header(output);
    else if (output->shape == SHAPE_MESSAGES || output->unit == sizeof(struct mmsghdr))
        give(index, messages(index, output->shape == SHAPE_MESSAGES));
    else if (!(output->traits & OUTPUT_IS_READ) && output->shape <= SHAPE_ADDRESS)
        give(index, (uintptr_t)pointer_to(index));
    if (output->shape == SHAPE_MEASURED || output->shape == SHAPE_ADDRESS)
        give(output->count, filled(output->count, &count, sizeof count));
    else if (output->shape == SHAPE_ARRAY)
        give(output->count,
             output->traits & OUTPUT_BY_RESULT ? count : ONE_OF(count, MIN(count, 2)));
}

static bool has_outputs(const struct path *path) {
    for (size_t level = 0; level < path->depth; level++)
        if (path->rows[level]->outputs[0].shape)
            return true;
    return false;
}

static void leave_a_zombie(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT);
}

static void build_call(const struct path *path, uint64_t number) {
    combination = number;
    combinations = 1;
    used_places = given = 0;
    chosen_fd = -1;
    memset(arena, POISON, ARENA_BYTES);
    call = (struct syscall_call){.number = path->rows[0]->key};
    for (size_t level = 1; level < path->depth; level++)
        give(path->rows[level - 1]->operations->argument, path->rows[level]->key);
    struct syscall_form form;
    syscall_form_find(&form, &call);
    for (size_t level = 0; level < path->depth; level++)
        for (size_t i = 0; i < SYSCALL_OUTPUTS && path->rows[level]->outputs[i].shape; i++)
            give_output(&path->rows[level]->outputs[i]);
    for (size_t i = 0; i < form.argument_count; i++)
        if (!(given >> i & 1))
            give(i, by_kind(form.arguments[i], (int)i));
    if (!has_outputs(path))
        return;
    if (memchr(form.arguments, WAIT_FLAGS, form.argument_count))
        leave_a_zombie();
    if (chosen_fd >= 0)
        feed(chosen_fd);
    if (chosen_fd < 0 || chosen_fd == A_SIGNAL_READER)
        feed_process();
}

static const void *the_call; /* The address of its instruction. */

static void make_call(void) {
    register uint64_t r10 __asm__("r10") = call.arguments[3], r8 __asm__("r8") = call.arguments[4],
                          r9 __asm__("r9") = call.arguments[5];
    uint64_t result = call.number;
    __asm__ volatile(
        "lea 1f(%%rip), %%rax; mov %%rax, %[address]\n"
        "mov %[marker], %%eax; mov %[begin], %%edi; syscall\n"
        "mov %[result], %%rax; mov %[first], %%rdi; 1: syscall; mov %%rax, %[result]\n"
        "mov %[marker], %%eax; mov %[end], %%edi; syscall"
        : [result] "+&r"(result), [address] "=m"(the_call)
        : [first] "r"(call.arguments[0]), "S"(call.arguments[1]), "d"(call.arguments[2]), "r"(r10),
          "r"(r8),
          "r"(r9), [marker] "i"(SYS_getpgid), [begin] "i"(AUDIT_BEGIN), [end] "i"(AUDIT_END)
        : "rax", "rdi", "rcx", "r11", "memory");
    call.result = (int64_t)result;
}

static void renew_arena(void) {
    void *start = mmap(arena, ARENA_BYTES, READ_WRITE,
                       sharing | MAP_ANONYMOUS | (arena ? MAP_FIXED : 0), -1, 0);
    CHECK(start != MAP_FAILED);
    arena = start;
}

/* Returns whether the call changed a buffer. */
static bool try_call(const struct path *path, uint64_t number, struct spoiling how) {
    static uint8_t before[ARENA_BYTES];
    spoiling = how;
    build_call(path, number);
    bool takes_page = how.place != NO_PLACE && how.flaw != ABSENT;
    bool renews = takes_page || (path->rows[0]->hook && path->rows[0]->hook <= HOOK_SHMDT);
    if (takes_page && how.flaw == UNMAPPED)
        munmap(arena + how.place * SLOT + PAGE, PAGE);
    else if (takes_page)
        mprotect(arena + how.place * SLOT + PAGE, PAGE, PROT_READ);
    else
        memcpy(before, arena, ARENA_BYTES);
    make_call();
    if (renews)
        renew_arena();
    return !renews && memcmp(before, arena, ARENA_BYTES) != 0;
}

static void spoil_each_buffer(const struct path *path, uint64_t number) {
    static const size_t lengths[] = {0, 3, 2 * PIECE}, rooms[] = {6, 0, 20, PIECE + 20, 140};
    size_t room_count = has_outputs(path) ? ARRAY_LENGTH(rooms) : 1;
    try_call(path, number, UNSPOILED);
    unsigned places = used_places;
    for (size_t i = 0; places && has_outputs(path) && i < ARRAY_LENGTH(lengths); i++)
        try_call(path, number, (struct spoiling){.place = NO_PLACE, .length = lengths[i]});
    for (int index = 0; index < PLACES; index++) {
        if (!(places >> index & 1))
            continue;
        try_call(path, number, (struct spoiling){index, ABSENT, 0, USUAL_LENGTH});
        try_call(path, number, (struct spoiling){index, ABSENT, 0, 0});
        for (size_t i = 0; i < room_count; i++)
            for (enum flaw flaw = UNMAPPED; flaw <= READ_ONLY; flaw++)
                try_call(path, number, (struct spoiling){index, flaw, rooms[i], USUAL_LENGTH});
    }
}

enum outcome { DRIVEN, NEVER_WROTE = 2, NEVER_WORKED };

/* Drives the first arguments that work, and for a call that can block does so on each descriptor.
 */
static enum outcome drive(const struct path *path) {
    enum { STRIDE = 1000003, MOST_TRIES = 400, MOST_IDLE_TRIES = 24 };
    bool writes = has_outputs(path), blocks = path->rows[path->depth - 1]->flags & SYSCALL_BLOCKS;
    if (blocks)
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    uint64_t driven_fds = 0;
    bool has_worked = false;
    combinations = 1;
    for (uint64_t i = 0; i < MIN(combinations, writes ? MOST_TRIES : MOST_IDLE_TRIES); i++) {
        bool wrote = try_call(path, i * STRIDE, UNSPOILED);
        bool works = !syscall_failed(call.result) || call.result == -EINTR;
        has_worked |= works;
        if (!works || wrote < writes || driven_fds >> (chosen_fd + 1) & 1)
            continue;
        driven_fds |= 1UL << (chosen_fd + 1);
        spoil_each_buffer(path, i * STRIDE);
        if (!writes || !blocks || chosen_fd < 0)
            break;
    }
    if (driven_fds)
        return DRIVEN;
    spoil_each_buffer(path, 0);
    return has_worked ? NEVER_WROTE : NEVER_WORKED;
}

static const char *reason_to_leave_out(const struct path *path) {
    static const char *const reach_outside[] = {
        "sync",         "syncfs",         "Q_SYNC",      "request_key",  "TIOCSETD",
        "SIOCBRADDBR",  "SIOCBRDELBR",    "SIOCBRADDIF", "SIOCBRDELIF",  "reboot",
        "settimeofday", "clock_settime",  "init_module", "finit_module", "delete_module",
        "kexec_load",   "kexec_file_load"};
    enum syscall_hook hook = path->rows[0]->hook;
    for (size_t i = 0; i < ARRAY_LENGTH(reach_outside); i++)
        if (strcmp(path->rows[path->depth - 1]->name, reach_outside[i]) == 0)
            return "could act outside the test";
    if (hook == HOOK_CLONE || hook == HOOK_EXEC || hook == HOOK_EXIT || hook == HOOK_SIGRETURN)
        return "does not simply return";
    return NULL;
}

static const char *drive_in_child(const struct path *path) {
    static unsigned folders;
    fflush(stdout);
    char folder[16];
    snprintf(folder, sizeof folder, "%u", folders++);
    pid_t child = fork();
    if (child == 0) {
        CHECK(setsid() > 0 && mkdir(folder, 0700) == 0 && chdir(folder) == 0);
        make_world();
        renew_arena();
        _exit(drive(path));
    }
    int status = wait_status(child);
    if (status == W_EXITCODE(NEVER_WROTE, 0))
        return "never wrote";
    if (status == W_EXITCODE(NEVER_WORKED, 0))
        return has_outputs(path) ? "never wrote, and always failed" : "always failed";
    return status ? "ended its process" : NULL;
}

static void visit(struct path path, const struct syscall_row *row) {
    path.rows[path.depth++] = row;
    for (size_t i = 0; row->operations && i < row->operations->known.count; i++)
        visit(path, &row->operations->known.rows[i]);
    if (row->refusal ||
        (row->operations && row->operations->otherwise && row->operations->otherwise->refusal))
        return;
    if (sharing == MAP_SHARED && !has_outputs(&path))
        return;
    const char *problem = reason_to_leave_out(&path);
    if (!problem)
        problem = drive_in_child(&path);
    printf("%s:", problem ? problem : "driven");
    for (size_t level = 0; level < path.depth; level++)
        printf(" %s", path.rows[level]->name);
    putchar('\n');
}

/* The kernel makes some calls again whatever the handler's flags, so they could wait for ever. */
__attribute__((used)) static void give_up(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (registers[REG_RIP] == (greg_t)the_call && call.number == SYS_futex) {
        registers[REG_RIP] += 2;
        registers[REG_RAX] = -EINTR;
    }
}

/* It ends the audit before it stores anything. */
void on_alarm(int number, siginfo_t *info, void *context);
_Static_assert(SYS_getpgid == 121 && AUDIT_END == -1002, "as below");
__asm__(".text; on_alarm: mov $121, %eax; mov $-1002, %edi; syscall; jmp give_up");

static const char *only_call;

static void drive_table(void) {
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    CHECK(setsid() > 0 && ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback) == 0);
    syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
    CHECK(syscall(SYS_capset, (uint32_t[]){_LINUX_CAPABILITY_VERSION_3, 0}, (uint32_t[6]){0}) == 0);
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    handle(SIGALRM, on_alarm, 0);
    mask_signal(SIG_BLOCK, SIGPIPE);
    mask_signal(SIG_BLOCK, SIGHUP);
    for (uint64_t number = 0; number < 1024; number++) {
        const struct syscall_row *row = syscall_row(number);
        if (row && (!only_call || strcmp(row->name, only_call) == 0))
            visit((struct path){0}, row);
    }
}

/* The calls may take 1 for a process's id, so that one does nothing but wait. */
static void be_first_process(void) {
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    run_in_child(drive_table);
}

int main(int count, char **arguments) {
    enum { NOBODY = 65534 };
#ifdef __SANITIZE_ADDRESS__
    skip("AddressSanitizer has too much memory to audit");
#endif
    CHECK(count >= 2);
    sharing = strcmp(arguments[1], "shared") == 0 ? MAP_SHARED : MAP_PRIVATE;
    only_call = arguments[2];
    CHECK(mkdir(arguments[1], 0700) == 0 && chdir(arguments[1]) == 0);
    if (geteuid() == 0)
        CHECK(chown(".", NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 &&
              setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    enter_namespaces(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS);
    run_in_child(be_first_process);
}
