#include "syscall/display.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>

#include "syscall/kinds.h"

/* Most strings are short, and reading a tracee's memory costs by the byte. */
enum { FIRST_TRY = 256, MOST_PIECES = 8 };

struct excerpt {
    const struct syscall_memory *memory;
    size_t size;
    char bytes[PATH_MAX];
};

/* Extends the excerpt to at most `limit` bytes, and returns whether all that fitted was read. */
static bool append(struct excerpt *excerpt, tracee_address address, uint64_t length, size_t limit) {
    size_t wanted = MIN(length, limit - excerpt->size);
    if (wanted == 0)
        return true;
    size_t got = excerpt->memory->read(excerpt->memory->context, address,
                                       excerpt->bytes + excerpt->size, wanted);
    excerpt->size += got;
    return got == wanted;
}

static bool take_string(struct excerpt *excerpt, tracee_address address) {
    if (append(excerpt, address, FIRST_TRY, PATH_MAX) && !memchr(excerpt->bytes, 0, FIRST_TRY))
        append(excerpt, address + FIRST_TRY, PATH_MAX, PATH_MAX);
    bool readable = excerpt->size > 0;
    excerpt->size = strnlen(excerpt->bytes, excerpt->size);
    return readable;
}

static bool take_vector(struct excerpt *excerpt, tracee_address address, size_t count) {
    struct iovec pieces[MOST_PIECES];
    count = MIN(count, (size_t)MOST_PIECES);
    if (!syscall_memory_get(excerpt->memory, address, pieces, count * sizeof *pieces))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!append(excerpt, (uintptr_t)pieces[i].iov_base, pieces[i].iov_len,
                    SYSCALL_DISPLAYED_DATA))
            break;
    return excerpt->size > 0;
}

static bool take(struct excerpt *excerpt, enum syscall_kind kind, tracee_address address,
                 uint32_t length) {
    struct msghdr message;
    switch (kind) {
    case STRING:
        return take_string(excerpt, address);
    case DATA_IN:
        return append(excerpt, address, length, SYSCALL_DISPLAYED_DATA);
    case VECTOR_IN:
        return take_vector(excerpt, address, length);
    case MESSAGE_IN:
        return syscall_memory_get(excerpt->memory, address, &message, sizeof message) &&
               take_vector(excerpt, (uintptr_t)message.msg_iov, message.msg_iovlen);
    case ADDRESS_IN:
        return append(excerpt, address, length, sizeof(struct sockaddr_storage));
    case TIME_IN:
        return append(excerpt, address, sizeof(struct timespec), PATH_MAX);
    default:
        return false;
    }
}

void syscall_displayed_arguments(
    const struct syscall_call *call, const struct syscall_memory *memory,
    void (*each)(void *context, unsigned index, const void *bytes, size_t size), void *context) {
    struct syscall_form form;
    struct excerpt excerpt;
    syscall_form_find(&form, call);
    excerpt.memory = memory;
    for (unsigned i = 0; i < form.argument_count; i++) {
        uint32_t next = i + 1 < SYSCALL_ARGUMENTS ? (uint32_t)call->arguments[i + 1] : 0;
        excerpt.size = 0;
        if (call->arguments[i] && take(&excerpt, form.arguments[i], call->arguments[i], next))
            each(context, i, excerpt.bytes, excerpt.size);
    }
}
