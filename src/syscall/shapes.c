#include "syscall/shapes.h"

#include <limits.h>
#include <linux/ioctl.h>
#include <sys/param.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "syscall/kinds.h"

enum {
    PAGE_BYTES = 4096,
    LARGEST_TRANSFER = 0x7ffff000, /* The kernel's MAX_RW_COUNT. */
    MOST_MESSAGES = 1 << 16,       /* The kernel gives recvmmsg no limit. */
    REQUEST_WINDOW = 4096,
    SEARCHED_WORDS = 32,
    POINTED_WINDOW = 64 << 10,
};

/* With five levels of page tables. */
static const uint64_t USER_SPACE_END = UINT64_C(1) << 56;

/* Where a pointer was found, and its value. */
struct place {
    int parent;
    uint32_t pointer;
    tracee_address address;
};

static struct place in_argument(const struct syscall_planner *planner, unsigned index) {
    return (struct place){-1, index, planner->call->arguments[index]};
}

static struct place in_buffer(int parent, size_t offset, const void *address) {
    return (struct place){parent, (uint32_t)offset, (uintptr_t)address};
}

/* The kernel ignores the upper half of an int's register, and rejects negative counts. */
static uint64_t count_in(const struct syscall_planner *planner, unsigned index) {
    uint64_t value = planner->call->arguments[index];
    if (planner->form->arguments[index] == INT)
        return (int32_t)value < 0 ? 0 : (uint32_t)value;
    return planner->form->arguments[index] == UINT ? (uint32_t)value : value;
}

static uint64_t array_size(uint64_t header, uint64_t count, uint64_t unit) {
    return header + MIN(count, (uint64_t)UINT32_MAX) * unit;
}

/* Returns the buffer's index, or -1 if the kernel could write nothing there. */
static int add_buffer(struct syscall_planner *planner, struct place place, uint64_t capacity,
                      struct syscall_sizing sizing) {
    if (place.address == 0 || place.address >= USER_SPACE_END || capacity == 0)
        return -1;
    if (capacity > LARGEST_TRANSFER) {
        capacity = LARGEST_TRANSFER;
        planner->pinned = true;
    }
    sizing.traits |= planner->extra_traits;
    if (sizing.traits & OUTPUT_IN_PLACE)
        planner->pinned = true;
    if (sizing.traits & OUTPUT_IF_POSITIVE)
        sizing.least_result = 1;
    vec_push(&planner->plan->buffers, (struct syscall_buffer){
                                          .address = place.address,
                                          .capacity = capacity,
                                          .parent = place.parent,
                                          .pointer = place.pointer,
                                          .is_read = sizing.traits & OUTPUT_IS_READ,
                                          .sizing = sizing,
                                      });
    return (int)planner->plan->buffers.count - 1;
}

/* Reads a structure that describes other buffers. If that fails the call will fail too, provided
 * that the kernel gets the same bad address. */
static bool fetch(struct syscall_planner *planner, tracee_address address, void *bytes,
                  size_t size) {
    if (address != 0 && address < USER_SPACE_END &&
        syscall_memory_get(planner->memory, address, bytes, size))
        return true;
    planner->pinned = planner->plan->has_bad_pointer = true;
    return false;
}

static const struct syscall_sizing ONLY_READ = {.traits = OUTPUT_IS_READ};

static void add_counted(struct syscall_planner *planner, const struct syscall_output *output,
                        uint64_t count, uint32_t unit) {
    struct syscall_sizing sizing = {
        .traits = output->traits, .header = output->size, .unit = unit, .members = output->members};
    add_buffer(planner, in_argument(planner, output->argument),
               array_size(output->size, count, unit), sizing);
}

static void plan_fixed(struct syscall_planner *planner, const struct syscall_output *output) {
    add_counted(planner, output, 0, 0);
}

static void plan_array(struct syscall_planner *planner, const struct syscall_output *output) {
    add_counted(planner, output, count_in(planner, output->count), output->unit);
}

static uint64_t divide_up(uint64_t value, uint64_t divisor) {
    return value / divisor + (value % divisor != 0);
}

static void plan_bitmap(struct syscall_planner *planner, const struct syscall_output *output) {
    uint64_t bits = count_in(planner, output->count);
    /* select stops at the end of the descriptor table, so programs get away with a count that is
     * larger than their sets. Copying the excess back would undo other threads' stores. */
    if (bits > FD_SETSIZE)
        planner->pinned = true;
    add_counted(planner, output, divide_up(bits, 64), sizeof(uint64_t));
}

static void plan_pages(struct syscall_planner *planner, const struct syscall_output *output) {
    add_counted(planner, output, divide_up(count_in(planner, output->count), PAGE_BYTES), 1);
}

static bool fetch_count(struct syscall_planner *planner, const struct syscall_output *output,
                        uint64_t *count) {
    uint64_t header = planner->call->arguments[output->argument];
    *count = output->field.width == 0;
    return output->field.width == 0 ||
           fetch(planner, header + output->field.offset, count, output->field.width);
}

static void plan_headed(struct syscall_planner *planner, const struct syscall_output *output) {
    uint64_t count;
    if (fetch_count(planner, output, &count))
        add_counted(planner, output, count, output->unit);
}

static void plan_indirect(struct syscall_planner *planner, const struct syscall_output *output) {
    struct place header = in_argument(planner, output->argument);
    uint64_t count;
    void *target;
    if (!fetch_count(planner, output, &count) ||
        !fetch(planner, header.address + output->pointer, (void *)&target, sizeof target))
        return;
    int parent = add_buffer(planner, header, output->size, ONLY_READ);
    if (parent >= 0)
        add_buffer(planner, in_buffer(parent, output->pointer, target),
                   array_size(0, count, output->unit),
                   (struct syscall_sizing){.traits = output->traits, .unit = output->unit});
}

/* Adds the length word, which the kernel reads and writes, and returns its value at entry. */
static uint32_t add_length(struct syscall_planner *planner, const struct syscall_output *output) {
    struct place place = in_argument(planner, output->count);
    int32_t length;
    if (!fetch(planner, place.address, &length, sizeof length))
        return 0;
    add_buffer(planner, place, sizeof length,
               (struct syscall_sizing){.traits = output->traits | OUTPUT_IS_READ});
    return MAX(length, 0);
}

static void plan_measured(struct syscall_planner *planner, const struct syscall_output *output) {
    add_counted(planner, output, add_length(planner, output), output->unit);
}

static void plan_address(struct syscall_planner *planner, const struct syscall_output *output) {
    struct place place = in_argument(planner, output->argument);
    /* With no buffer getsockname still stores the length, and accept needs none. */
    if (place.address == 0 && planner->call->arguments[output->count] == 0)
        return;
    uint32_t length = add_length(planner, output);
    add_buffer(planner, place, MIN(length, sizeof(struct sockaddr_storage)),
               (struct syscall_sizing){.traits = output->traits,
                                       .unit = 1,
                                       .count_address = planner->call->arguments[output->count]});
}

/* Returns whether the kernel will accept the array. */
static bool add_vector(struct syscall_planner *planner, struct place place, uint64_t count,
                       struct syscall_sizing sizing) {
    struct iovec pieces[IOV_MAX];
    if (count == 0)
        return true;
    if (count > IOV_MAX || !fetch(planner, place.address, pieces, count * sizeof *pieces))
        return false;
    int parent = add_buffer(planner, place, count * sizeof *pieces, ONLY_READ);
    sizing.unit = 1;
    for (size_t i = 0; i < count; i++) {
        struct place piece = in_buffer(parent, i * sizeof *pieces, pieces[i].iov_base);
        if (add_buffer(planner, piece, pieces[i].iov_len, sizing) < 0 && pieces[i].iov_len > 0)
            planner->pinned = planner->plan->has_bad_pointer = true;
        sizing.skipped += MIN(pieces[i].iov_len, (size_t)LARGEST_TRANSFER);
    }
    return true;
}

static void plan_vector(struct syscall_planner *planner, const struct syscall_output *output) {
    add_vector(planner, in_argument(planner, output->argument), count_in(planner, output->count),
               (struct syscall_sizing){.traits = output->traits});
}

/* Adds what the msghdr at `offset` of buffer `parent` points to. `data` sizes its iovecs. */
static bool add_message_parts(struct syscall_planner *planner, int parent, size_t offset,
                              const struct msghdr *message, struct syscall_sizing data) {
    tracee_address address = planner->plan->buffers.items[parent].address + offset;
    struct syscall_sizing part = {
        .traits = OUTPUT_ON_SUCCESS, .unit = 1, .least_result = data.least_result};

    part.count_address = address + offsetof(struct msghdr, msg_namelen);
    add_buffer(planner,
               in_buffer(parent, offset + offsetof(struct msghdr, msg_name), message->msg_name),
               MIN(message->msg_namelen, sizeof(struct sockaddr_storage)), part);

    /* The padding between control messages is skipped. A Unix socket leaves credentials even in
     * the message for which it has no data. */
    part.traits = OUTPUT_ALWAYS | OUTPUT_IS_READ;
    part.least_result--;
    part.count_address = address + offsetof(struct msghdr, msg_controllen);
    add_buffer(
        planner,
        in_buffer(parent, offset + offsetof(struct msghdr, msg_control), message->msg_control),
        message->msg_controllen, part);

    return add_vector(
        planner, in_buffer(parent, offset + offsetof(struct msghdr, msg_iov), message->msg_iov),
        message->msg_iovlen, data);
}

enum {
    MESSAGE_RESULTS = SYSCALL_MEMBER(struct msghdr, msg_namelen) |
                      SYSCALL_MEMBER(struct msghdr, msg_controllen) |
                      SYSCALL_MEMBER(struct msghdr, msg_flags),
    ENTRY_RESULTS = MESSAGE_RESULTS | SYSCALL_MEMBER(struct mmsghdr, msg_len),
};

static void plan_message(struct syscall_planner *planner, const struct syscall_output *output) {
    struct place place = in_argument(planner, output->argument);
    struct msghdr message;
    if (!fetch(planner, place.address, &message, sizeof message))
        return;
    int parent = add_buffer(planner, place, sizeof message,
                            (struct syscall_sizing){.traits = output->traits | OUTPUT_IS_READ,
                                                    .members = MESSAGE_RESULTS});
    add_message_parts(planner, parent, 0, &message,
                      (struct syscall_sizing){.traits = output->traits | OUTPUT_BY_RESULT});
}

static void plan_messages(struct syscall_planner *planner, const struct syscall_output *output) {
    struct place place = in_argument(planner, output->argument);
    uint64_t count = count_in(planner, output->count);
    struct mmsghdr entry;
    int parent = add_buffer(
        planner, place, array_size(0, MIN(count, (uint64_t)MOST_MESSAGES), sizeof entry),
        (struct syscall_sizing){.traits = output->traits | OUTPUT_IS_READ | OUTPUT_BY_RESULT,
                                .unit = sizeof entry,
                                .members = ENTRY_RESULTS});
    for (size_t i = 0; parent >= 0 && i < count; i++) {
        if (i == MOST_MESSAGES) {
            planner->pinned = planner->plan->guessed = true;
            return;
        }
        size_t offset = i * sizeof entry;
        struct syscall_sizing data = {
            .traits = output->traits,
            .count_address = place.address + offset + offsetof(struct mmsghdr, msg_len),
            .least_result = (int64_t)i + 1,
        };
        /* The kernel, too, stops at the first bad entry. */
        if (!fetch(planner, place.address + offset, &entry.msg_hdr, sizeof entry.msg_hdr) ||
            !add_message_parts(planner, parent, offset, &entry.msg_hdr, data))
            return;
    }
}

/* Any word at the start of an unknown structure that is an address may be that of an output. */
static void add_pointed_to(struct syscall_planner *planner, const struct syscall_output *output,
                           int parent, size_t size) {
    const struct syscall_memory *memory = planner->memory;
    void *words[SEARCHED_WORDS];
    size = memory->read(memory->context, planner->call->arguments[output->argument], (void *)words,
                        size ? MIN(size, sizeof words) : sizeof words / 2);
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (words[i] && syscall_memory_get(memory, (uintptr_t)words[i], &(char){0}, 1))
            add_buffer(planner, in_buffer(parent, i * sizeof *words, words[i]), POINTED_WINDOW,
                       (struct syscall_sizing){.traits = output->traits});
}

/* Old requests have no size bits, and some drivers answer through a request marked write-only. */
static void plan_request(struct syscall_planner *planner, const struct syscall_output *output) {
    uint32_t request = (uint32_t)planner->call->arguments[output->count];
    bool sized = (_IOC_DIR(request) & _IOC_READ) && _IOC_SIZE(request) > 0;
    int parent = add_buffer(planner, in_argument(planner, output->argument),
                            sized ? _IOC_SIZE(request) : REQUEST_WINDOW,
                            (struct syscall_sizing){.traits = output->traits});
    if (parent >= 0)
        add_pointed_to(planner, output, parent, _IOC_SIZE(request));
}

void syscall_planner_add(struct syscall_planner *planner, const struct syscall_output *output) {
    static void (*const shapes[SYSCALL_SHAPES])(struct syscall_planner *,
                                                const struct syscall_output *) = {
        [SHAPE_FIXED] = plan_fixed,       [SHAPE_ARRAY] = plan_array,
        [SHAPE_BITMAP] = plan_bitmap,     [SHAPE_PAGES] = plan_pages,
        [SHAPE_HEADED] = plan_headed,     [SHAPE_INDIRECT] = plan_indirect,
        [SHAPE_MEASURED] = plan_measured, [SHAPE_ADDRESS] = plan_address,
        [SHAPE_VECTOR] = plan_vector,     [SHAPE_MESSAGE] = plan_message,
        [SHAPE_MESSAGES] = plan_messages, [SHAPE_REQUEST] = plan_request,
    };
    shapes[output->shape](planner, output);
}
