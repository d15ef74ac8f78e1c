#include "record/files/handovers.h"

#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "record/files/lookouts.h"
#include "record/files/peers.h"
#include "tracee/procfs.h"

enum { MOST_CONTROL_BYTES = 1 << 16 };

/* A socket that has no peer does not say who sent a file. It was a stranger unless we saw it go. */
static void follow_file(struct thread *thread, const struct msghdr *header, int fd, bool is_sent) {
    int socket = (int)thread->call.made.arguments[0];
    struct stat file;
    if (!procfs_stat_descriptor(thread->task->tid, fd, &file) || !S_ISREG(file.st_mode))
        return;
    enum peer peer = peers_find(thread, socket);
    if (peer == PEER_OURS)
        return;
    struct lookout *lookout = lookouts_for(thread->recorder, file.st_dev, file.st_ino);
    if (peer == PEER_NONE && is_sent && peers_own_destination(thread, socket, header)) {
        lookout->was_sent_within = true;
    } else if (peer == PEER_STRANGER || is_sent || !lookout->was_sent_within) {
        lookout->is_exposed = true;
        lookouts_make_pending(thread->recorder, lookout);
    }
}

static void follow_message(struct thread *thread, tracee_address message, bool is_sent) {
    struct msghdr header;
    if (!call_read(thread, message, &header, sizeof header) || !header.msg_controllen ||
        header.msg_controllen > MOST_CONTROL_BYTES)
        return;
    AUTO_FREE void *control = alloc_zeroed(header.msg_controllen);
    if (!call_read(thread, (uintptr_t)header.msg_control, control, header.msg_controllen))
        return;
    header.msg_control = control;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
        size_t size = MIN(part->cmsg_len, header.msg_controllen - ((char *)part - (char *)control));
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= size; i++)
            follow_file(thread, &header, ((int *)CMSG_DATA(part))[i], is_sent);
    }
}

static void follow_messages(struct thread *thread, uint64_t count, bool are_sent) {
    for (uint64_t i = 0; i < MIN(count, IOV_MAX); i++)
        follow_message(thread, thread->call.made.arguments[1] + i * sizeof(struct mmsghdr),
                       are_sent);
}

void handovers_note_call(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (call->number == SYS_sendmsg || call->number == SYS_sendmmsg)
        follow_messages(thread, call->number == SYS_sendmsg ? 1 : (uint32_t)call->arguments[2],
                        true);
}

void handovers_follow_call(struct thread *thread) {
    const struct syscall_call *call = &thread->call.made;
    if (call->number == SYS_recvmsg || call->number == SYS_recvmmsg)
        follow_messages(thread, call->number == SYS_recvmsg ? 1 : call->result, false);
}
