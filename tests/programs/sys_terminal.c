// Drives a job on a pseudo-terminal: modes, size, input, and the signals of keys and a hangup.
#include <pty.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <utmp.h>

#include "support.h"

static int master, slave;

static void be_job(void) {
    sigset_t set;
    sigfillset(&set);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && close(master) == 0);
    CHECK(setsid() > 0 && ioctl(slave, TIOCSCTTY, 0) == 0 && tcgetpgrp(slave) == getpid());
    static const int expected[] = {SIGWINCH, SIGINT, SIGTSTP, SIGHUP};
    struct winsize size;
    char line[16];
    CHECK(read(slave, line, sizeof line) == 3 && memcmp(line, "ac\n", 3) == 0);
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        CHECK(ioctl(slave, TIOCGWINSZ, &size) == 0 && size.ws_col == (i ? 100 : 80));
        CHECK(write(slave, ".", 1) == 1 && sigwaitinfo(&set, NULL) == expected[i]);
    }
    printf("%d\n", getpid());
}

static void await_job(void) {
    char byte;
    CHECK(read(master, &byte, 1) == 1 && byte == '.');
}

int main(void) {
    struct termios modes;
    CHECK(openpty(&master, &slave, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 80}) == 0);
    CHECK(tcgetattr(slave, &modes) == 0 && (modes.c_lflag & ECHO));
    modes.c_lflag = (modes.c_lflag & ~ECHO) | NOFLSH;
    CHECK(tcsetattr(slave, TCSADRAIN, &modes) == 0);
    pid_t job = start_child(be_job);
    CHECK(write(master, "ab\177c\n", 5) == 5);
    await_job();
    CHECK(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 30, .ws_col = 100}) == 0);
    await_job();
    CHECK(write(master, &modes.c_cc[VINTR], 1) == 1);
    await_job();
    CHECK(write(master, &modes.c_cc[VSUSP], 1) == 1);
    await_job();
    CHECK(close(master) == 0 && wait_status(job) == 0);
}
