// Debugs a child: breakpoints, steps, debug registers and vector registers.
// counters: soft step>soft soft>step
// slow: soft>step
// flags: -static
#include <elf.h>
#include <sys/uio.h>

#include "tracing.h"

extern const char walk[], after_nop[], after_call[], after_rdtsc[];
__asm__("walk: nop\n"
        "after_nop: mov $39, %eax; syscall\n"
        "after_call: rdtsc\n"
        "after_rdtsc: movq %xmm3, %rax; ret");

static volatile long watched;

static void on_signal(int number) {
    watched = number;
}

static __attribute__((noinline)) void store(long value) {
    watched = value;
}

static void be_debugged(void) {
    long (*function)(void) = (long (*)(void))walk;
    signal(SIGUSR1, on_signal);
    function();
    raise(SIGUSR2);
    function();
    long found = function();
    store(1);
    store(1);
    for (int i = 0; i < 50; i++)
        function();
    store(2);
    function();
    function();
    raise(SIGUSR1);
    dprintf(STDOUT_FILENO, "%lx %ld\n", found, watched);
    _exit(found != 0x1234);
}

static void expect_trap(pid_t child, int request, int code, const void *pc) {
    GO(request, child, 0, SIGTRAP);
    CHECK(siginfo_of(child).si_code == code && (!pc || registers_of(child).rip == (uintptr_t)pc));
}

static long debug_status(pid_t child) {
    return ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, u_debugreg[6]), 0) & 0x400f;
}

static void break_and_step(pid_t child) {
    long word = ptrace(PTRACE_PEEKTEXT, child, walk, 0);
    REQUEST(PTRACE_POKETEXT, child, walk, (word & ~0xff) | 0xcc);
    expect_trap(child, PTRACE_CONT, SI_KERNEL, after_nop);
    REQUEST(PTRACE_POKETEXT, child, walk, word);
    SET_REGISTER(child, regs.rip, walk);
    expect_trap(child, PTRACE_SINGLESTEP, TRAP_TRACE, after_nop);
    CHECK(debug_status(child) == 0x4000 && !(registers_of(child).eflags & 0x100));
    expect_trap(child, PTRACE_SINGLESTEP, TRAP_TRACE, NULL);
    expect_trap(child, PTRACE_SINGLESTEP, TRAP_BRKPT, after_call);
    CHECK((pid_t)registers_of(child).rax == child);
    expect_trap(child, PTRACE_SINGLESTEP, TRAP_TRACE, after_rdtsc);
    expect_trap(child, PTRACE_SINGLESTEP, TRAP_TRACE, NULL);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    int fd = open(path, O_RDWR);
    CHECK(pwrite(fd, "\xcc", 1, (off_t)walk) == 1);
    expect_trap(child, PTRACE_CONT, SI_KERNEL, after_nop);
    CHECK(pwrite(fd, &word, 1, (off_t)walk) == 1);
}

static void set_vector_register(pid_t child) {
    static uint64_t area[2048];
    struct user_fpregs_struct legacy;
    struct iovec room = {area, sizeof area};
    REQUEST(PTRACE_GETFPREGS, child, 0, &legacy);
    memcpy(legacy.xmm_space + 12, &(long){0x1234}, sizeof(long));
    REQUEST(PTRACE_SETFPREGS, child, 0, &legacy);
    REQUEST(PTRACE_GETREGSET, child, NT_X86_XSTATE, &room);
    CHECK(room.iov_len < sizeof area && area[26] == 0x1234);
    REQUEST(PTRACE_SETREGSET, child, NT_X86_XSTATE, &room);
    legacy.mxcsr = ~0U;
    CHECK_FAILS(ptrace(PTRACE_SETFPREGS, child, 0, &legacy), EINVAL);
}

static void use_debug_registers(pid_t child) {
    SET_REGISTER(child, u_debugreg[1], &watched);
    SET_REGISTER(child, u_debugreg[7], 0x900004);
    CHECK_FAILS(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, u_debugreg[1]), 1), EINVAL);
    for (int i = 0; i < 3; i++) {
        expect_trap(child, PTRACE_CONT, TRAP_HWBKPT, NULL);
        CHECK(debug_status(child) == 2 && ptrace(PTRACE_PEEKDATA, child, &watched, 0) == 1 + i / 2);
    }
    SET_REGISTER(child, u_debugreg[0], after_nop);
    SET_REGISTER(child, u_debugreg[7], 1);
    for (int i = 0; i < 2; i++) {
        expect_trap(child, PTRACE_CONT, TRAP_HWBKPT, after_nop);
        CHECK(debug_status(child) == 1);
    }
}

static void push_flags(void) {
    __asm__ volatile("int3; pushf; pop %%rax" : : : "rax", "memory");
}

static void step_over_pushf(void) {
    pid_t child = start_tracee(push_flags, 0);
    GO(PTRACE_CONT, child, 0, SIGTRAP);
    GO(PTRACE_SINGLESTEP, child, 0, SIGTRAP);
    CHECK(ptrace(PTRACE_PEEKDATA, child, registers_of(child).rsp, 0) & 0x100);
    FINISH(child, 0, 0);
}

int main(void) {
    step_over_pushf();
    pid_t child = start_tracee(be_debugged, 0);
    GO(PTRACE_CONT, child, 0, SIGUSR2);
    break_and_step(child);
    set_vector_register(child);
    use_debug_registers(child);
    GO(PTRACE_CONT, child, 0, SIGUSR1);
    GO(PTRACE_SINGLESTEP, child, SIGUSR1, SIGTRAP);
    CHECK(registers_of(child).rip == (uintptr_t)on_signal);
    FINISH(child, 0, 0);
}
