/* Logs what a call has written, and the inputs that are kept for display. It reads the program's
 * memory only after the kernel has, since a fault here would unblock the program's SIGSEGV. */
#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "runtime/image/image.h"
#include "syscall/display.h"
#include "syscall/kinds.h"

enum {
    MOST_LOGGED_BYTES = RUNTIME_BUFFER_BYTES / 2,
    MOST_DISPLAYED_BUFFERS = 8,
    LARGEST_MEASURED = 32, /* A longer answer may reach past the length that it reports. */
};

bool add_piece(struct buffer_record *record, enum piece_kind kind, uint64_t address,
               const void *bytes, size_t size) {
    if (size > MOST_LOGGED_BYTES || record->piece_count == MOST_PIECES ||
        DATA->cursor + record->size + piece_room(size) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    *piece = (struct buffer_piece){address, size, kind};
    copy_bytes(piece + 1, bytes, size);
    record->size += piece_room(size);
    record->piece_count++;
    return true;
}

static size_t string_length(const volatile char *text) {
    size_t length = 0;
    while (length < PATH_MAX && text[length])
        length++;
    return length;
}

static bool ends_with(const char *text, size_t length, const char *ending) {
    size_t count = string_length(ending);
    for (size_t i = 1; i <= count; i++)
        if (i > length || text[length - i] != ending[count - i])
            return false;
    return true;
}

/* The files of record/hooks/proc_views.h. */
static bool may_name_view(const char *path, size_t length) {
    return ends_with(path, length, "maps") || ends_with(path, length, "status") ||
           ends_with(path, length, "stat") || ends_with(path, length, "limits");
}

static bool add_vector_excerpt(struct buffer_record *record, unsigned index,
                               const struct iovec *buffers, size_t count) {
    char excerpt[SYSCALL_DISPLAYED_DATA];
    size_t size = 0, most = MIN((uint64_t)record->result, sizeof excerpt);
    for (size_t i = 0; i < MIN(count, (size_t)MOST_DISPLAYED_BUFFERS); i++) {
        size_t part = MIN(buffers[i].iov_len, most - size);
        copy_bytes(excerpt + size, buffers[i].iov_base, part);
        size += part;
    }
    return add_piece(record, PIECE_ARGUMENT, index, excerpt, size);
}

static bool add_input(struct buffer_record *record, const struct call_rule *rule, unsigned index) {
    const void *input = (const void *)record->words[index];
    const struct msghdr *message = input;
    uint32_t length = index < 5 ? record->words[index + 1] : 0;
    if (rule->kinds[index] == STRING) {
        length = string_length(input);
        return !(rule->policy == POLICY_OPEN && may_name_view(input, length)) &&
               add_piece(record, PIECE_ARGUMENT, index, input, length);
    }
    /* A device such as /dev/null accepts bytes that cannot be read. */
    bool sends = rule->policy == POLICY_WRITE;
    if ((record->result < sends && record->result != -EINPROGRESS) ||
        (sends && (classify(record->words[0]) & CLASS_MASK) == CLASS_DEVICE))
        return true;
    if (rule->kinds[index] == VECTOR_IN)
        return add_vector_excerpt(record, index, input, length);
    if (rule->kinds[index] == MESSAGE_IN)
        return add_vector_excerpt(record, index, message->msg_iov, message->msg_iovlen);
    if (rule->kinds[index] == TIME_IN)
        length = sizeof(struct timespec);
    else if (rule->kinds[index] == ADDRESS_IN)
        length = MIN(length, sizeof(struct sockaddr_storage));
    else
        length = MIN(sends ? record->result : length, SYSCALL_DISPLAYED_DATA);
    return add_piece(record, PIECE_ARGUMENT, index, input, length);
}

/* The supervisor must learn of a file that is passed, since a stranger may map it. */
static bool passes_no_file(const struct msghdr *message) {
    const char *control = message->msg_control;
    const struct cmsghdr *part;
    for (size_t at = 0; control && at + sizeof *part <= message->msg_controllen;
         at += CMSG_ALIGN(MAX(part->cmsg_len, sizeof *part))) {
        part = (const void *)(control + at);
        const int *fd = (const void *)(part + 1);
        while (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS &&
               (const char *)(fd + 1) <= (const char *)part + part->cmsg_len)
            if ((classify(*fd++) & (CLASS_MASK | CLASS_NO_WRITES)) != CLASS_POLLED)
                return false;
    }
    return true;
}

bool add_inputs(struct buffer_record *record, const struct call_rule *rule) {
    for (unsigned rest = rule->displayed; rest; rest &= rest - 1)
        if (record->words[__builtin_ctz(rest)] && !add_input(record, rule, __builtin_ctz(rest)))
            return false;
    if (rule->policy != POLICY_WRITE || !rule->flags || !rule->is_indirect || record->result < 0)
        return true;
    const struct mmsghdr *messages = (const void *)record->words[1];
    for (int64_t i = 0; i < (rule->is_batch ? record->result : 1); i++)
        if (!passes_no_file(&messages[i].msg_hdr))
            return false;
    return true;
}

static uint64_t count_of(const struct call_output *output, const uint64_t *arguments) {
    uint64_t count = arguments[output->count];
    return MIN(output->traits & OUTPUT_HAS_NARROW_COUNT ? (uint32_t)count : count, UINT32_MAX);
}

uint64_t output_capacity(const struct call_output *output, const uint64_t *arguments) {
    uint64_t count = count_of(output, arguments);
    return output->shape == SHAPE_BITMAP ? (count + 63) / 64 * sizeof(uint64_t)
                                         : output->size + count * output->unit;
}

static bool is_written(const struct call_output *output, int64_t result) {
    return (output->traits & (result < 0 ? OUTPUT_ON_ERROR : OUTPUT_ON_SUCCESS)) &&
           (result > 0 || !(output->traits & OUTPUT_IF_POSITIVE));
}

uint64_t output_size(const struct call_output *output, const uint64_t *arguments, int64_t result) {
    if (!is_written(output, result) || !arguments[output->argument])
        return 0;
    return output->traits & OUTPUT_BY_RESULT
               ? output->size + MIN((uint64_t)result, count_of(output, arguments)) * output->unit
               : output_capacity(output, arguments);
}

/* A piece that the kernel gave up on is still there to be read. */
static uint64_t uncounted_reach(const struct buffer_record *record, const struct call_rule *rule) {
    enum { LARGEST_ENTRY = 512 };
    uint32_t fd = record->words[0];
    return rule->policy == POLICY_READ && (classify(fd) & CLASS_MASK) == CLASS_POLLED &&
                   is_ready(fd, POLLIN)
               ? SYSCALL_LARGEST_PIECE
               : LARGEST_ENTRY;
}

/* For a buffer that was not filled: see record/calls/overruns.h. A page that the kernel could not
 * write faults here too, which leaves the call to the supervisor. */
static bool count_is_exact(const struct buffer_record *record, const struct call_rule *rule,
                           uint64_t address, uint64_t size, uint64_t capacity) {
    uint32_t fd = record->words[0];
    if (rule->policy == POLICY_READ && capacity % SYSCALL_SECTOR == 0 &&
        (classify(fd) & CLASS_MASK) == CLASS_FILE)
        return !(own_call(SYS_fcntl, (uint64_t[6]){fd, F_GETFL}) & O_DIRECT);
    uint64_t page = size ? page_ceiling(address + size) : address;
    if (page - address >= capacity)
        return true;
    uint64_t end = address + MIN(capacity, size + uncounted_reach(record, rule));
    for (; page < end; page = page_floor(page) + PAGE_BYTES)
        __asm__ volatile("lock orb $0, %0" : "+m"(*(char *)page));
    return true;
}

static bool add_written(struct buffer_record *record, const void *bytes, uint64_t size) {
    return !bytes || !size || add_piece(record, PIECE_WRITE, (uintptr_t)bytes, bytes, size);
}

/* The kernel reports an address's whole length, even if it had less room. What lies beyond that
 * room can be logged too, as long as it is in the same page. */
static bool add_address(struct buffer_record *record, const void *address, uint32_t length) {
    length = MIN(length, sizeof(struct sockaddr_storage));
    return (uintptr_t)address % PAGE_BYTES + length <= PAGE_BYTES &&
           (!address || is_readable((uintptr_t)address, 1)) && add_written(record, address, length);
}

static bool add_vector(struct buffer_record *record, const struct call_rule *rule,
                       const struct iovec *buffers, size_t count, uint64_t left) {
    if (!left)
        return true;
    for (const struct iovec *buffer = buffers; buffer < buffers + count; buffer++) {
        uint64_t size = MIN(left, buffer->iov_len), address = (uintptr_t)buffer->iov_base;
        left -= size;
        if ((size < buffer->iov_len &&
             !count_is_exact(record, rule, address, size, buffer->iov_len)) ||
            !add_written(record, buffer->iov_base, size))
            return false;
    }
    return true;
}

static bool add_message(struct buffer_record *record, const struct call_rule *rule,
                        const struct msghdr *message, uint64_t length) {
    return passes_no_file(message) &&
           add_address(record, message->msg_name, message->msg_name ? message->msg_namelen : 0) &&
           add_written(record, message->msg_control, message->msg_controllen) &&
           add_vector(record, rule, message->msg_iov, message->msg_iovlen, length);
}

/* A Unix socket leaves credentials even in the message for which it has no data. */
static bool add_unfilled_message(struct buffer_record *record, const struct msghdr *message) {
    return is_readable((uintptr_t)message, sizeof *message) &&
           (!message->msg_control ||
            (message->msg_controllen <= PAGE_BYTES &&
             is_readable((uintptr_t)message->msg_control, message->msg_controllen) &&
             add_written(record, message->msg_control, message->msg_controllen)));
}

static bool add_output(struct buffer_record *record, const struct call_rule *rule,
                       const struct call_output *output) {
    const uint64_t *arguments = record->words;
    const void *bytes = (const void *)arguments[output->argument];
    const uint32_t *length = (const void *)arguments[output->count];
    const struct mmsghdr *messages = bytes;
    switch (output->shape) {
    case SHAPE_MEASURED:
        return record->result >= 0 && *length <= LARGEST_MEASURED &&
               add_written(record, length, sizeof *length) && add_written(record, bytes, *length);
    case SHAPE_ADDRESS:
        if (!bytes)
            return !length;
        return add_written(record, length, sizeof *length) && add_address(record, bytes, *length);
    case SHAPE_VECTOR:
        return add_vector(record, rule, bytes, count_of(output, arguments), record->result);
    case SHAPE_MESSAGE:
        return add_written(record, bytes, sizeof(struct msghdr)) &&
               add_message(record, rule, bytes, record->result);
    case SHAPE_MESSAGES:
        for (int64_t i = 0; i < record->result; i++)
            if (!add_message(record, rule, &messages[i].msg_hdr, messages[i].msg_len))
                return false;
        return add_written(record, bytes, record->result * sizeof *messages) &&
               ((uint64_t)record->result >= count_of(output, arguments) ||
                add_unfilled_message(record, &messages[record->result].msg_hdr));
    default: {
        uint64_t size = output_size(output, arguments, record->result);
        uint64_t capacity = output_capacity(output, arguments);
        return (!size || size == capacity ||
                count_is_exact(record, rule, (uintptr_t)bytes, size, capacity)) &&
               add_written(record, bytes, size);
    }
    }
}

bool add_outputs(struct buffer_record *record, const struct call_rule *rule) {
    if (rule->policy == POLICY_WRITE && record->result > 0 &&
        (classify(record->words[0]) & CLASS_STREAM))
        return add_piece(record, PIECE_OUTPUT, record->words[1], (void *)record->words[1],
                         record->result);
    if (rule->policy == POLICY_READ && rule->is_indirect && rule->flags && record->result < 0)
        return add_unfilled_message(record, (const void *)record->words[1]);
    for (int i = 0; i < rule->output_count; i++)
        if (is_written(&outputs_of(rule)[i], record->result) &&
            !add_output(record, rule, &outputs_of(rule)[i]))
            return false;
    return true;
}
