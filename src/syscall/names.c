#include "syscall/names.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "syscall/table.h"

/* Applies when the bits of `mask` hold `value`, and uses those bits up. */
struct name {
    const char *text;
    uint32_t value, mask;
};

// clang-format off
#define FLAG(constant) {#constant, constant, constant}
#define CHOICE(constant) {#constant, constant, UINT32_MAX}
#define PART(constant, mask) {#constant, constant, mask}
#define NAMES(...) (const struct name[]){__VA_ARGS__, {NULL, 0, 0}}

static const struct name *const names_by_kind[SYSCALL_KINDS] = {
    [ACCESS_MODE] = NAMES(CHOICE(F_OK), FLAG(R_OK), FLAG(W_OK), FLAG(X_OK)),
    [ADVICE] = NAMES(
        CHOICE(MADV_NORMAL), CHOICE(MADV_RANDOM), CHOICE(MADV_SEQUENTIAL), CHOICE(MADV_WILLNEED),
        CHOICE(MADV_DONTNEED), CHOICE(MADV_FREE), CHOICE(MADV_REMOVE), CHOICE(MADV_DONTFORK),
        CHOICE(MADV_DOFORK), CHOICE(MADV_MERGEABLE), CHOICE(MADV_UNMERGEABLE),
        CHOICE(MADV_HUGEPAGE), CHOICE(MADV_NOHUGEPAGE), CHOICE(MADV_DONTDUMP), CHOICE(MADV_DODUMP),
        CHOICE(MADV_WIPEONFORK), CHOICE(MADV_KEEPONFORK), CHOICE(MADV_COLD), CHOICE(MADV_PAGEOUT),
        CHOICE(MADV_POPULATE_READ), CHOICE(MADV_POPULATE_WRITE), CHOICE(MADV_DONTNEED_LOCKED)),
    [AT_FLAGS] = NAMES(
        FLAG(AT_SYMLINK_NOFOLLOW), FLAG(AT_EACCESS), FLAG(AT_SYMLINK_FOLLOW), FLAG(AT_NO_AUTOMOUNT),
        FLAG(AT_EMPTY_PATH), FLAG(AT_STATX_FORCE_SYNC), FLAG(AT_STATX_DONT_SYNC),
        FLAG(AT_RECURSIVE)),
    [CLOCK] = NAMES(
        CHOICE(CLOCK_REALTIME), CHOICE(CLOCK_MONOTONIC), CHOICE(CLOCK_PROCESS_CPUTIME_ID),
        CHOICE(CLOCK_THREAD_CPUTIME_ID), CHOICE(CLOCK_MONOTONIC_RAW), CHOICE(CLOCK_REALTIME_COARSE),
        CHOICE(CLOCK_MONOTONIC_COARSE), CHOICE(CLOCK_BOOTTIME), CHOICE(CLOCK_TAI)),
    [CLONE_FLAGS] = NAMES(
        FLAG(CLONE_VM), FLAG(CLONE_FS), FLAG(CLONE_FILES), FLAG(CLONE_SIGHAND), FLAG(CLONE_PIDFD),
        FLAG(CLONE_PTRACE), FLAG(CLONE_VFORK), FLAG(CLONE_PARENT), FLAG(CLONE_THREAD),
        FLAG(CLONE_NEWNS), FLAG(CLONE_SYSVSEM), FLAG(CLONE_SETTLS), FLAG(CLONE_PARENT_SETTID),
        FLAG(CLONE_CHILD_CLEARTID), FLAG(CLONE_UNTRACED), FLAG(CLONE_CHILD_SETTID),
        FLAG(CLONE_NEWCGROUP), FLAG(CLONE_NEWUTS), FLAG(CLONE_NEWIPC), FLAG(CLONE_NEWUSER),
        FLAG(CLONE_NEWPID), FLAG(CLONE_NEWNET), FLAG(CLONE_IO), PART(SIGCHLD, CSIGNAL)),
    [EPOLL_CHANGE] = NAMES(CHOICE(EPOLL_CTL_ADD), CHOICE(EPOLL_CTL_DEL), CHOICE(EPOLL_CTL_MOD)),
    [FD_FLAGS] = NAMES(FLAG(O_NONBLOCK), FLAG(O_CLOEXEC), FLAG(O_DIRECT)),
    [LOCK_FLAGS] = NAMES(FLAG(LOCK_SH), FLAG(LOCK_EX), FLAG(LOCK_UN), FLAG(LOCK_NB)),
    [MAP_FLAGS] = NAMES(
        PART(MAP_SHARED, MAP_TYPE), PART(MAP_PRIVATE, MAP_TYPE),
        PART(MAP_SHARED_VALIDATE, MAP_TYPE), FLAG(MAP_FIXED), FLAG(MAP_ANONYMOUS), FLAG(MAP_32BIT),
        FLAG(MAP_GROWSDOWN), FLAG(MAP_DENYWRITE), FLAG(MAP_LOCKED), FLAG(MAP_NORESERVE),
        FLAG(MAP_POPULATE), FLAG(MAP_STACK), FLAG(MAP_HUGETLB), FLAG(MAP_FIXED_NOREPLACE)),
    [MASK_CHANGE] = NAMES(CHOICE(SIG_BLOCK), CHOICE(SIG_UNBLOCK), CHOICE(SIG_SETMASK)),
    [MESSAGE_FLAGS] = NAMES(
        FLAG(MSG_OOB), FLAG(MSG_PEEK), FLAG(MSG_TRUNC), FLAG(MSG_DONTWAIT), FLAG(MSG_EOR),
        FLAG(MSG_WAITALL), FLAG(MSG_ERRQUEUE), FLAG(MSG_NOSIGNAL), FLAG(MSG_MORE),
        FLAG(MSG_WAITFORONE), FLAG(MSG_CMSG_CLOEXEC)),
    /* O_SYNC includes O_DSYNC, and O_TMPFILE includes O_DIRECTORY. libc's O_LARGEFILE is 0. */
    [OPEN_FLAGS] = NAMES(
        PART(O_RDONLY, O_ACCMODE), PART(O_WRONLY, O_ACCMODE), PART(O_RDWR, O_ACCMODE),
        FLAG(O_CREAT), FLAG(O_EXCL), FLAG(O_NOCTTY), FLAG(O_TRUNC), FLAG(O_APPEND),
        FLAG(O_NONBLOCK), FLAG(O_SYNC), FLAG(O_DSYNC), FLAG(O_ASYNC), FLAG(O_DIRECT),
        {"O_LARGEFILE", 0100000, 0100000}, FLAG(O_TMPFILE), FLAG(O_DIRECTORY), FLAG(O_NOFOLLOW),
        FLAG(O_NOATIME), FLAG(O_CLOEXEC), FLAG(O_PATH)),
    [PROTECTION] = NAMES(
        CHOICE(PROT_NONE), FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC),
        FLAG(PROT_GROWSDOWN)),
    [REMAP_FLAGS] = NAMES(FLAG(MREMAP_MAYMOVE), FLAG(MREMAP_FIXED), FLAG(MREMAP_DONTUNMAP)),
    [RESOURCE] = NAMES(
        CHOICE(RLIMIT_CPU), CHOICE(RLIMIT_FSIZE), CHOICE(RLIMIT_DATA), CHOICE(RLIMIT_STACK),
        CHOICE(RLIMIT_CORE), CHOICE(RLIMIT_RSS), CHOICE(RLIMIT_NPROC), CHOICE(RLIMIT_NOFILE),
        CHOICE(RLIMIT_MEMLOCK), CHOICE(RLIMIT_AS), CHOICE(RLIMIT_LOCKS), CHOICE(RLIMIT_SIGPENDING),
        CHOICE(RLIMIT_MSGQUEUE), CHOICE(RLIMIT_NICE), CHOICE(RLIMIT_RTPRIO), CHOICE(RLIMIT_RTTIME)),
    [SOCKET_DOMAIN] = NAMES(
        CHOICE(AF_UNSPEC), CHOICE(AF_UNIX), CHOICE(AF_INET), CHOICE(AF_INET6), CHOICE(AF_NETLINK),
        CHOICE(AF_PACKET), CHOICE(AF_ALG), CHOICE(AF_VSOCK)),
    [SOCKET_TYPE] = NAMES(
        PART(SOCK_STREAM, 0xf), PART(SOCK_DGRAM, 0xf), PART(SOCK_RAW, 0xf),
        PART(SOCK_SEQPACKET, 0xf), FLAG(SOCK_NONBLOCK), FLAG(SOCK_CLOEXEC)),
    [UNLINK_FLAGS] = NAMES(FLAG(AT_REMOVEDIR)),
    [WAIT_FLAGS] = NAMES(
        FLAG(WNOHANG), FLAG(WUNTRACED), FLAG(WEXITED), FLAG(WCONTINUED), FLAG(WNOWAIT),
        FLAG(__WNOTHREAD), FLAG(__WALL), FLAG(__WCLONE)),
    [WHENCE] = NAMES(
        CHOICE(SEEK_SET), CHOICE(SEEK_CUR), CHOICE(SEEK_END), CHOICE(SEEK_DATA), CHOICE(SEEK_HOLE)),
};
// clang-format on

static void print_signal(FILE *out, int signal) {
    AUTO_FREE char *name = text_signal_name(signal);
    if (strncmp(name, "SIG", 3) == 0)
        fputs(name, out);
    else
        fprintf(out, "%d", signal);
}

bool names_print(FILE *out, enum syscall_kind kind, uint64_t value) {
    if (kind == SIGNAL) {
        print_signal(out, (int)value);
        return true;
    }
    if (!names_by_kind[kind])
        return false;
    uint32_t used = 0;
    for (const struct name *name = names_by_kind[kind]; name->text; name++) {
        if ((value & name->mask) == name->value && !(used & name->mask)) {
            fprintf(out, "%s%s", used ? "|" : "", name->text);
            used |= name->mask;
        }
    }
    uint32_t rest = (uint32_t)value & ~used;
    if (rest || !used)
        fprintf(out, "%s%#x", used ? "|" : "", rest);
    return true;
}

const char *names_of_error(int error) {
    static const struct name restarts[] = {
        {.text = "ERESTARTSYS", .value = SYSCALL_ERESTARTSYS},
        {.text = "ERESTARTNOINTR", .value = SYSCALL_ERESTARTNOINTR},
        {.text = "ERESTARTNOHAND", .value = SYSCALL_ERESTARTNOHAND},
        {.text = "ERESTART_RESTARTBLOCK", .value = SYSCALL_ERESTART_RESTARTBLOCK},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(restarts); i++)
        if (restarts[i].value == (uint32_t)error)
            return restarts[i].text;
    return strerrorname_np(error);
}
