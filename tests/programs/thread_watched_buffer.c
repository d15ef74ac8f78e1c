// Spins on the buffers of calls in which another thread is blocked, and counts until they change.
// counters: soft pmu
#include <sys/socket.h>

#include "support.h"

static int ends[2];
static volatile char buffer[64];
static volatile pid_t reader;

static void *receive(void *with_message) {
    struct iovec pieces[] = {{(char *)buffer, 2}, {(char *)buffer + 32, 32}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 2};
    reader = gettid();
    CHECK((with_message ? recvmsg(ends[0], &message, 0) : read(ends[0], (char *)buffer, 64)) == 3);
    CHECK(message.msg_iov == pieces && pieces[0].iov_base == buffer);
    return NULL;
}

int main(void) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (uintptr_t round = 0; round < 6; round++) {
        memset((char *)buffer, '-', sizeof buffer);
        reader = 0;
        pthread_t thread = start_thread(receive, (void *)(round % 2));
        while (!reader)
            sched_yield();
        await_state(reader, 'S');
        buffer[40] = 'k'; /* The call must leave the rest of its buffer alone. */
        CHECK(write(ends[1], "abc", 3) == 3);
        unsigned long spins = 0;
        while (buffer[0] != 'a')
            spins++;
        join_thread(thread);
        CHECK(buffer[round % 2 ? 32 : 2] == 'c' && buffer[40] == 'k');
        printf("%lu\n", spins);
    }
}
