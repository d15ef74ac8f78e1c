#include "record/aio/requests.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "record/events/draft.h"
#include "record/files/objects.h"
#include "record/files/served.h"
#include "record/state/scratch.h"
#include "tracee/layout.h"
#include "tracee/memory.h"
#include "tracee/procfs.h"

enum { CHUNK = 1 << 20 };

static bool reads(const struct aio_request *request) {
    uint16_t code = request->block.aio_lio_opcode;
    return code == IOCB_CMD_PREAD || code == IOCB_CMD_PREADV;
}

bool aio_request_writes(const struct aio_request *request) {
    uint16_t code = request->block.aio_lio_opcode;
    return code == IOCB_CMD_PWRITE || code == IOCB_CMD_PWRITEV;
}

static bool has_vector(const struct aio_request *request) {
    uint16_t code = request->block.aio_lio_opcode;
    return code == IOCB_CMD_PREADV || code == IOCB_CMD_PWRITEV;
}

bool aio_request_may_block(const struct thread *thread, const struct aio_request *request) {
    return (reads(request) || aio_request_writes(request)) &&
           (!request->file.never_blocks || served_includes(thread, request->file.device));
}

/* Finds none if the kernel will reject the vector. */
static void find_pieces(const struct thread *thread, struct aio_request *request) {
    const struct iocb *block = &request->block;
    struct iovec vector[IOV_MAX];
    size_t count = has_vector(request) ? (uint32_t)block->aio_nbytes : 1;
    vector[0] = (struct iovec){(void *)block->aio_buf, block->aio_nbytes};
    if (count > IOV_MAX ||
        (has_vector(request) && !call_read(thread, block->aio_buf, vector, count * sizeof *vector)))
        return;
    for (const struct iovec *piece = vector; piece < vector + count; piece++) {
        tracee_address start = (uintptr_t)piece->iov_base;
        vec_push(&request->pieces, (struct range){start, start + piece->iov_len});
    }
}

static uint64_t writable_length(const struct thread *thread, struct range piece) {
    if (piece.end < piece.start || piece.end > USER_SPACE_END)
        return 0;
    return space_extent(thread->task->space, piece.start, piece.end, PROT_WRITE) - piece.start;
}

/* A read ends where its buffers stop being writable. If that is at once, the kernel is left to find
 * the fault at address 0. */
static void cut_at_fault(const struct thread *thread, struct aio_request *request) {
    bool has_room = false;
    vec_each (piece, &request->pieces) {
        uint64_t length = writable_length(thread, *piece);
        has_room |= length > 0;
        if (length == piece->end - piece->start)
            continue;
        *piece = has_room ? (struct range){piece->start, piece->start + length}
                          : (struct range){0, piece->end - piece->start};
        request->pieces.count = piece - request->pieces.items + 1;
    }
}

static bool has_shared_piece(const struct thread *thread, const struct aio_request *request) {
    vec_each (piece, &request->pieces) {
        const struct mapping *mapping;
        for (tracee_address at = piece->start;
             at < piece->end && (mapping = space_find(thread->task->space, at)); at = mapping->end)
            if (mapping->shared)
                return true;
    }
    return false;
}

/* Returns where the piece's stand-in begins, and moves `at` behind it. It keeps its place within a
 * page, which O_DIRECT cares about. */
static tracee_address next_stand_in(tracee_address *at, struct range piece) {
    if (!piece.start)
        return 0;
    tracee_address start = *at + (piece.start - *at) % PAGE_BYTES;
    *at = start + (piece.end - piece.start);
    return start;
}

static uint64_t header_size(const struct aio_request *request) {
    return sizeof request->block + request->pieces.count * sizeof(struct iovec);
}

static uint64_t room_needed(const struct aio_request *request) {
    uint64_t room = header_size(request);
    vec_each (piece, &request->pieces)
        room += reads(request) && piece->start ? piece->end - piece->start + PAGE_BYTES : 0;
    return room;
}

static int write_copy(struct thread *thread, const struct aio_request *request) {
    AUTO_FREE struct iocb *copy = alloc_zeroed(header_size(request));
    struct iovec *vector = (struct iovec *)(copy + 1);
    tracee_address at = request->scratch.start + header_size(request);
    size_t count = reads(request) ? request->pieces.count : 0;
    *copy = request->block;
    for (size_t i = 0; i < count; i++) {
        struct range piece = request->pieces.items[i];
        vector[i] = (struct iovec){(void *)next_stand_in(&at, piece), piece.end - piece.start};
    }
    if (count) {
        copy->aio_buf = has_vector(request) ? request->scratch.start + sizeof *copy
                                            : (uintptr_t)vector->iov_base;
        copy->aio_nbytes = has_vector(request) ? count : vector->iov_len;
    } else if (reads(request)) {
        copy->aio_buf = 0;
    }
    return memory_write(thread->task, request->scratch.start, copy, header_size(request));
}

static void note_destination(struct thread *thread, struct aio_request *request) {
    pid_t tid = thread->task->tid;
    int fd = (int)request->block.aio_fildes;
    bool is_mapped = objects_include(thread->recorder, &request->file);
    struct stat file;
    request->changes_views = is_mapped || request->file.stream;
    if (is_mapped &&
        ((request->block.aio_rw_flags & RWF_APPEND) ||
         (procfs_descriptor_flags(tid, fd) & O_APPEND)) &&
        procfs_stat_descriptor(tid, fd, &file))
        request->append_offset = file.st_size;
}

int aio_copy_request(struct thread *thread, tracee_address address, struct aio_request *request) {
    *request = (struct aio_request){.address = address, .append_offset = UINT64_MAX};
    if (!space_permits(thread->task->space, address, sizeof request->block, PROT_WRITE) ||
        !call_read(thread, address, &request->block, sizeof request->block))
        return -EFAULT;
    request->file = call_descriptor(thread, request->block.aio_fildes);
    if (reads(request) || aio_request_writes(request))
        find_pieces(thread, request);
    if (reads(request))
        cut_at_fault(thread, request);
    request->fills_shared = reads(request) && has_shared_piece(thread, request);
    if (aio_request_writes(request))
        note_destination(thread, request);
    request->scratch = scratch_borrow(thread->task, room_needed(request));
    int status = request->scratch.start ? write_copy(thread, request) : -EAGAIN;
    if (status < 0)
        aio_release_request(thread, request);
    return status;
}

/* The program may have unmapped the buffer meanwhile. */
static void copy_back(struct thread *thread, tracee_address from, tracee_address to,
                      uint64_t size) {
    AUTO_FREE void *bytes = alloc_checked(malloc(MIN(size, CHUNK) + 1));
    for (uint64_t done = 0; done < size; done += CHUNK) {
        size_t part = memory_read(thread->task, from + done, bytes, MIN(size - done, CHUNK));
        if (!draft_store(thread, to + done, bytes, part))
            draft_memory(thread, to + done, part);
    }
}

/* RWF_NOAPPEND can override O_APPEND, so an append may have been none. */
static int follow_file_write(struct thread *thread, const struct aio_request *request,
                             uint64_t length) {
    int fd = (int)request->block.aio_fildes;
    if (!objects_include(thread->recorder, &request->file))
        return 0;
    if (request->append_offset != UINT64_MAX)
        TRY(objects_follow_write(thread, fd, request->append_offset,
                                 INT64_MAX - request->append_offset));
    return objects_follow_write(thread, fd, request->block.aio_offset, length);
}

int aio_complete_request(struct thread *thread, const struct aio_request *request, int64_t result) {
    tracee_address at = request->scratch.start + header_size(request);
    uint64_t left = MAX(result, 0);
    vec_each (piece, &request->pieces) {
        uint64_t size = MIN(left, piece->end - piece->start);
        left -= size;
        if (reads(request))
            copy_back(thread, next_stand_in(&at, *piece), piece->start, size);
        else if (size && request->file.stream)
            draft_output_memory(thread, request->file.stream, piece->start, size);
    }
    return result > 0 && aio_request_writes(request) ? follow_file_write(thread, request, result)
                                                     : 0;
}

void aio_release_request(struct thread *thread, struct aio_request *request) {
    scratch_give_back(thread->task->space, &request->scratch);
    vec_free(&request->pieces);
}
