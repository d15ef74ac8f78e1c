// Makes system calls, ioctls and other requests that do not exist and expects the kernel's errors.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

#define FAILS(call, error) CHECK((call) == -1 && errno == (error))
enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

int main(void) {
    unsigned long noise, buffer[8], original[8];
    int ends[2], pair[2], file = memfd_create("plain", 0);
    CHECK(getentropy(&noise, sizeof noise) == 0 && getentropy(buffer, sizeof buffer) == 0);
    CHECK(file >= 0 && pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    memcpy(original, buffer, sizeof buffer);

    const long numbers[] = {184, 400, 1000, 5000 + noise % 1000, 0x3fffffff, -1};
    for (int i = 0; i < 6; i++)
        FAILS(syscall(numbers[i], buffer, sizeof buffer, 0L, 0L, 0L, 0L), ENOSYS);

    const unsigned long requests[] = {_IO(0xee, 0x71), _IOR(0xee, 0x72, buffer),
                                      _IOW(0xee, 0x73, buffer), _IOWR(0xee, 0x74, buffer)};
    for (int i = 0; i < 4; i++) {
        FAILS(ioctl(ends[0], requests[i], buffer), ENOTTY);
        FAILS(ioctl(file, requests[i], buffer), ENOTTY);
        FAILS(ioctl(file, requests[i], NULL), ENOTTY);
        FAILS(ioctl(-1, requests[i], buffer), EBADF);
    }

    socklen_t length = sizeof buffer;
    FAILS(fcntl(file, 9999, buffer), EINVAL);
    FAILS(prctl(9999, buffer, 0L, 0L, 0L), EINVAL);
    FAILS(getsockopt(pair[0], SOL_SOCKET, 9999, buffer, &length), ENOPROTOOPT);
    CHECK(memcmp(buffer, original, sizeof buffer) == 0);

    unsigned long *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    *page = noise;
    FAILS(madvise(page, 4096, 9999), EINVAL);

    // Guard regions are recent: either they are refused or they discard the page.
    int guarded = madvise(page, 4096, GUARD_INSTALL) == 0;
    CHECK(guarded ? madvise(page, 4096, GUARD_REMOVE) == 0 : errno == EINVAL);
    CHECK(*page == (guarded ? 0 : noise));
    printf("call %ld refused, guard %d, buffer still %lx\n", numbers[3], guarded, buffer[0]);
    return 0;
}
