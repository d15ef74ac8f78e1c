// Writes to its own code and to a child through /proc/PID/mem and process_vm_writev.
#include <sys/uio.h>

#include "support.h"

static volatile char words[2];
static int written[2];

static void show_words(void) {
    char byte;
    CHECK(read(written[0], &byte, 1) == 1 && words[0] == 'm' && words[1] == 'v');
    printf("%c%c\n", words[0], words[1]);
}

static void write_memory(pid_t process, const volatile void *address, char byte) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", process);
    CHECK(pwrite(open(path, O_RDWR), &byte, 1, (off_t)address) == 1);
}

int answer(void);
__asm__("answer: mov $1, %eax; ret");

int main(void) {
    CHECK(pipe(written) == 0);
    pid_t child = start_child(show_words);
    write_memory(child, &words[0], 'm');
    CHECK(process_vm_writev(child, &(struct iovec){"v", 1}, 1,
                            &(struct iovec){(char *)&words[1], 1}, 1, 0) == 1);
    CHECK(write(written[1], "", 1) == 1 && wait_status(child) == 0 && !words[0] && !words[1]);
    CHECK(answer() == 1);
    write_memory(getpid(), (char *)answer + 1, 2);
    CHECK(answer() == 2);
}
