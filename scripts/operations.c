/* For `scripts/bench --operations`: `loop NAME COUNT` does one thing that many times. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096 };

static unsigned char *code;
static volatile long signals;

/* A function that returns a constant. */
static void generate(long number) {
    code[0] = 0xb8;
    memcpy(code + 1, &number, 4);
    code[5] = 0xc3;
}

static void run(void) {
    ((int (*)(void))code)();
}

static void flip(long number) {
    mprotect(code, PAGE, PROT_READ | PROT_WRITE);
    generate(number);
    mprotect(code, PAGE, PROT_READ | PROT_EXEC);
    run();
}

static void rewrite(long number) {
    generate(number);
    run();
}

/* Other instructions each time: a nop or a clc in each place. */
static void replace(long number) {
    for (int i = 0; i < 16; i++)
        code[i] = number >> i & 1 ? 0x90 : 0xf8;
    code[16] = 0xc3;
    run();
}

static void send(long number) {
    (void)number;
    raise(SIGUSR1);
}

static void fault(long number) {
    __asm__ volatile("mov (%0), %%eax" : : "d"(0L), "c"(number) : "rax");
}

static void await_timer(long number) {
    struct itimerval once = {.it_value.tv_usec = 50};
    setitimer(ITIMER_REAL, &once, NULL);
    while (signals <= number)
        continue;
}

static void handle(int signal, siginfo_t *info, void *context) {
    enum { FAULTING_BYTES = 2 };
    (void)info;
    signals++;
    if (signal == SIGSEGV)
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += FAULTING_BYTES;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*operate)(long number);
    } operations[] = {{"flip", flip},  {"rewrite", rewrite}, {"replace", replace},
                      {"raise", send}, {"fault", fault},     {"timer", await_timer}};
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; argc == 3 && i < sizeof operations / sizeof *operations; i++) {
        if (strcmp(argv[1], operations[i].name) != 0)
            continue;
        for (long number = 0, count = strtol(argv[2], NULL, 10); number < count; number++)
            operations[i].operate(number);
        return 0;
    }
    return 2;
}
