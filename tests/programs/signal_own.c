// counters: soft
// A signal that a thread sends to itself looks like one that is queued, and a handler's changes to
// its context take effect. A timer lands in the middle of all that.
#include <setjmp.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <xmmintrin.h>

#include "support.h"

enum { ROUNDS = 3000, INITIAL_MXCSR = 0x1f80, OWN_MXCSR = 0x7f80, DIRECTION_FLAG = 0x400 };

static struct sight {
    void *context, *info, *vectors;
    uint64_t mask, saved_mask, stack_size, vector_bytes;
    long pid, uid, saved_mxcsr;
} seen;
static volatile int code, ticks, depth;
static char alternate[1 << 17];
static sigjmp_buf way_out;

static uint64_t present_mask(void) {
    uint64_t mask;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask) == 0);
    return mask;
}

static void look(int number, siginfo_t *info, void *data) {
    ucontext_t *context = data;
    struct _libc_fpstate *vectors = context->uc_mcontext.fpregs;
    CHECK(number == SIGUSR1 && info->si_signo == number && _mm_getcsr() == INITIAL_MXCSR);
    CHECK(!(__builtin_ia32_readeflags_u64() & DIRECTION_FLAG));
    code = info->si_code;
    seen = (struct sight){context,
                          info,
                          vectors,
                          present_mask(),
                          context->uc_sigmask.__val[0],
                          context->uc_stack.ss_size,
                          ((uint32_t *)vectors)[468 / 4],
                          info->si_pid,
                          info->si_uid,
                          vectors->mxcsr};
    context->uc_mcontext.gregs[REG_RBX]++;
    vectors->_xmm[5].element[0]++;
}

__attribute__((noinline)) static struct sight send(long number, long first, long second, long third,
                                                   siginfo_t *info) {
    register siginfo_t *fourth __asm__("r10") = info;
    long kept = 41, flags;
    __asm__ volatile("movq %%rbx, %%xmm5; std; syscall; lea -128(%%rsp), %%rsp; pushfq; pop %%rcx\n"
                     "lea 128(%%rsp), %%rsp; cld; movq %%xmm5, %%r11; add %%r11, %%rbx"
                     : "+a"(number), "+b"(kept), "=&c"(flags)
                     : "D"(first), "S"(second), "d"(third), "r"(fourth)
                     : "r11", "xmm5", "memory", "cc");
    CHECK(number == 0 && kept == 2 * 42 && (flags & DIRECTION_FLAG) && _mm_getcsr() == OWN_MXCSR);
    return seen;
}

static void compare_senders(int flags) {
    struct sigaction action = {.sa_sigaction = look, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGHUP);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    pid_t self = getpid();
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_QUEUE};
    info.si_pid = self;
    info.si_uid = getuid();
    uint64_t mask = present_mask();
    struct sight queued = send(SYS_rt_tgsigqueueinfo, self, self, SIGUSR1, &info);
    for (int i = 0; i < ROUNDS; i++) {
        struct sight own = i % 2 ? send(SYS_kill, self, SIGUSR1, 0, NULL)
                                 : send(SYS_tgkill, self, self, SIGUSR1, NULL);
        CHECK(memcmp(&own, &queued, sizeof own) == 0 && code == (i % 2 ? SI_USER : SI_TKILL));
        CHECK(present_mask() == mask);
    }
}

static void count_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    ticks++;
}

static void nest(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    int before = ++depth;
    if (before < 3)
        CHECK(raise(number) == 0 && depth == before);
}

static void block_on_return(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR2);
}

static void escape(int number, siginfo_t *info, void *context) {
    (void)info, (void)context;
    siglongjmp(way_out, number);
}

static void check_special_handlers(void) {
    handle(SIGUSR1, nest, 0);
    CHECK(raise(SIGUSR1) == 0 && depth == 3);
    CHECK_FAILS(syscall(SYS_tgkill, getppid(), getpid(), SIGUSR1), ESRCH);
    handle(SIGUSR1, block_on_return, SA_RESETHAND);
    CHECK(raise(SIGUSR1) == 0 && present_mask() >> (SIGUSR2 - 1) & 1);
    CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL && raise(SIGUSR1) == 0);

    // With no room for the frame, the signal becomes a fault.
    handle(SIGSEGV, escape, 0);
    handle(SIGUSR1, escape, SA_ONSTACK);
    stack_t bad = {.ss_sp = map(sizeof alternate, PROT_NONE, MAP_PRIVATE, -1),
                   .ss_size = sizeof alternate};
    CHECK(sigaltstack(&bad, NULL) == 0);
    int number = sigsetjmp(way_out, 1);
    if (!number)
        raise(SIGUSR1);
    CHECK(number == SIGSEGV);
}

int main(int argc, char **argv) {
    (void)argv; // Any argument turns the timer off.
    handle(SIGALRM, count_tick, SA_RESTART);
    struct timeval period = {.tv_usec = argc > 1 ? 0 : 2000};
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
    _mm_setcsr(OWN_MXCSR);
    mask_signal(SIG_BLOCK, SIGTERM);
    compare_senders(0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL) == 0);
    compare_senders(SA_NODEFER);
    compare_senders(SA_ONSTACK);
    check_special_handlers();
    printf("%d ticks\n", ticks);
}
