// Reads with O_DIRECT, set at open and later, in a thread: the buffer must keep its alignment.
#include "support.h"

static void *read_directly(void *unused) {
    char *buffer = map(2 * PAGE, READ_WRITE, MAP_PRIVATE, -1);
    int late = create_file("data", 'd', 2 * PAGE), early = open("data", O_RDONLY | O_DIRECT);
    if (early < 0)
        skip("the file system has no O_DIRECT");
    CHECK(pread(late, buffer + 1, 1, 0) == 1 && fcntl(late, F_SETFL, O_DIRECT) == 0);
    CHECK(read(early, buffer, PAGE) == PAGE && pread(late, buffer + PAGE, PAGE, PAGE) == PAGE);
    CHECK(write(STDOUT_FILENO, buffer + PAGE - 4, 8) == 8 && buffer[2 * PAGE - 1] == 'd');
    return unused;
}

int main(void) {
    join_thread(start_thread(read_directly, NULL));
}
