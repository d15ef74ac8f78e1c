// Counts with a group of perf events.
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "support.h"

static int open_event(uint64_t which, int leader) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = which,
                                    .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID,
                                    .disabled = leader < 0,
                                    .exclude_kernel = true};
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, leader, 0);
}

int main(void) {
    enum { PAGES = 20 };
    int clock = open_event(PERF_COUNT_SW_TASK_CLOCK, -1);
    if (clock < 0 && (errno == EACCES || errno == EPERM || access("/sys/devices/software", F_OK)))
        skip("this machine does not allow perf events");
    int faults = open_event(PERF_COUNT_SW_PAGE_FAULTS, clock);
    uint64_t id;
    CHECK(faults >= 0 && ioctl(faults, PERF_EVENT_IOC_ID, &id) == 0);
    CHECK(ioctl(clock, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) == 0);
    memset(map(PAGES * PAGE, READ_WRITE, MAP_PRIVATE, -1), 1, PAGES * PAGE);
    CHECK(ioctl(clock, PERF_EVENT_IOC_DISABLE, PERF_IOC_FLAG_GROUP) == 0);
    struct {
        uint64_t count;
        struct {
            uint64_t value, id;
        } of[2];
    } group;
    CHECK(read(clock, &group, sizeof group) == sizeof group && group.count == 2);
    CHECK(group.of[0].value > 0 && group.of[1].value >= PAGES && group.of[1].id == id);
    printf("%lu ns, %lu faults, id %lu\n", group.of[0].value, group.of[1].value, id);
    CHECK(ioctl(clock, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP) == 0);
    CHECK(read(clock, &group, sizeof group) == sizeof group && group.of[1].value == 0);

    struct perf_event_attr tiny = {.type = PERF_TYPE_SOFTWARE, .size = 1};
    CHECK_FAILS(syscall(SYS_perf_event_open, &tiny, 0, -1, -1, 0), E2BIG);
    printf("%u bytes\n", tiny.size);
}
