#include "record/files/attachers.h"

#include <byteswap.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "engine/shortcut.h"
#include "record/files/peers.h"
#include "record/files/strangers.h"
#include "syscall/sources.h"
#include "tracee/memory.h"

enum { MOST_SECRETS = 64 };

struct attachers {
    ino_t namespace;
    bool has_segments;
    VEC(uint64_t) watched; /* The ids of the objects of segments that a stranger might attach. */
    VEC(int) secrets;      /* The ids of segments with no key, that no stranger was sent. */
    struct map heard;      /* The inodes of sockets whose writes stop. */
};

static ino_t namespace_of(pid_t tid) {
    AUTO_FREE char *path = alloc_printf("/proc/%d/ns/ipc", tid);
    struct stat namespace;
    return stat(path, &namespace) == 0 ? namespace.st_ino : 0;
}

void attachers_start(struct recorder *recorder) {
    recorder->attachers = alloc_zeroed(sizeof(struct attachers));
    recorder->attachers->namespace = namespace_of(getpid());
}

void attachers_finish(struct recorder *recorder) {
    if (!recorder->attachers)
        return;
    vec_free(&recorder->attachers->secrets);
    vec_free(&recorder->attachers->watched);
    map_free(&recorder->attachers->heard);
    free(recorder->attachers);
}

bool attachers_share_namespace(const struct recorder *recorder, const struct file_object *segment) {
    return segment->namespace == recorder->attachers->namespace;
}

bool attachers_have_secrets(const struct recorder *recorder) {
    return recorder->attachers && recorder->attachers->secrets.count > 0;
}

static bool is_secret(const struct recorder *recorder, const struct file_object *segment) {
    vec_each (id, &recorder->attachers->secrets)
        if ((ino_t)*id == segment->inode)
            return attachers_share_namespace(recorder, segment);
    return false;
}

static void hear_socket(struct recorder *recorder, const struct stat *socket) {
    struct attachers *attachers = recorder->attachers;
    if (!attachers->secrets.count || map_get(&attachers->heard, socket->st_ino))
        return;
    shortcut_mark_file(recorder->engine, socket->st_dev, socket->st_ino, MARK_GUARDED);
    map_put(&attachers->heard, socket->st_ino, true);
}

void attachers_check_segment(struct thread *thread, struct object *object,
                             const struct shmid_ds *status) {
    struct recorder *recorder = thread->recorder;
    const struct file_object *segment = (struct file_object *)object;
    if (!recorder->writer || object->is_outside)
        return;
    recorder->attachers->has_segments = true;
    shortcut_stop_call(recorder->engine, SYS_connect);
    shortcut_avoid_fifos(recorder->engine);
    struct shmid_ds ours; /* It numbers processes as we do. */
    bool is_foreign = attachers_share_namespace(recorder, segment) &&
                      shmctl((int)segment->inode, IPC_STAT, &ours) == 0 &&
                      strangers_include(recorder, ours.shm_cpid);
    bool is_first_view = object->views == 1;
    if (is_first_view && attachers_share_namespace(recorder, segment))
        vec_push(&recorder->attachers->watched, object->id);
    if (is_foreign || (is_first_view && status->shm_nattch > 1) ||
        (peers_visit_strangers(thread, hear_socket) && !is_secret(recorder, segment)))
        objects_expose(recorder, object);
}

static void keep_secret(struct thread *thread, int id) {
    struct attachers *attachers = thread->recorder->attachers;
    for (size_t i = attachers->secrets.count; i-- > 0;)
        if (shmctl(attachers->secrets.items[i], IPC_STAT, &(struct shmid_ds){0}) != 0)
            vec_remove(&attachers->secrets, i, 1);
    if (attachers->secrets.count == MOST_SECRETS ||
        namespace_of(thread->task->tid) != attachers->namespace)
        return;
    vec_push(&attachers->secrets, id);
    shortcut_stop_call(thread->recorder->engine, SYS_connect);
    peers_visit_strangers(thread, hear_socket);
}

struct sent {
    struct task *task;
    VEC(char) bytes;
};

static void gather(void *context, tracee_address address, uint64_t length) {
    struct sent *sent = context;
    char *room = vec_extend(&sent->bytes, length);
    sent->bytes.count -= length - memory_read(sent->task, address, room, length);
}

static bool mentions(const struct sent *sent, int id) {
    const uint32_t words[] = {id, bswap_32(id)};
    AUTO_FREE char *digits = alloc_printf("%d", id);
    return memmem(sent->bytes.items, sent->bytes.count, &words[0], sizeof *words) ||
           memmem(sent->bytes.items, sent->bytes.count, &words[1], sizeof *words) ||
           memmem(sent->bytes.items, sent->bytes.count, digits, strlen(digits));
}

static void follow_sending(struct thread *thread) {
    struct recorder *recorder = thread->recorder;
    struct attachers *attachers = recorder->attachers;
    struct syscall_memory memory = call_memory(thread);
    struct sent sent = {.task = thread->task};
    syscall_sources(&thread->call.made, &memory, gather, &sent);
    for (size_t i = attachers->secrets.count; sent.bytes.count && i-- > 0;) {
        int id = attachers->secrets.items[i];
        if (!mentions(&sent, id))
            continue;
        objects_each_of (file, recorder, SEGMENT_DEVICE, id)
            if (is_secret(recorder, file))
                objects_expose(recorder, &file->object);
        vec_remove(&attachers->secrets, i, 1);
    }
    vec_free(&sent.bytes);
}

static void follow_connection(struct thread *thread) {
    peers_visit_strangers(thread, hear_socket);
    space_each (view, thread->task->space) {
        const struct file_object *file = (struct file_object *)view->object;
        if (file && file->device == SEGMENT_DEVICE && !is_secret(thread->recorder, file))
            objects_expose(thread->recorder, view->object);
    }
}

void attachers_follow_call(struct thread *thread) {
    const struct attachers *attachers = thread->recorder->attachers;
    const struct syscall_call *call = &thread->call.made;
    int fd = (int)call->arguments[0];
    bool has_secrets = attachers->secrets.count;
    if (call->number == SYS_shmget && (key_t)call->arguments[0] == IPC_PRIVATE)
        keep_secret(thread, (int)call->result);
    else if (call->number == SYS_connect && (attachers->has_segments || has_secrets) &&
             peers_find(thread, fd) == PEER_STRANGER)
        follow_connection(thread);
    else if (thread->call.plan.row->hook == HOOK_WRITE && has_secrets && fd > STDERR_FILENO &&
             peers_find(thread, fd) == PEER_STRANGER)
        follow_sending(thread);
}

struct object *attachers_find_visited(const struct recorder *recorder) {
    struct attachers *attachers = recorder->attachers;
    for (size_t i = attachers->watched.count; i-- > 0;) {
        struct object *segment = objects_find(recorder, attachers->watched.items[i]);
        struct shmid_ds status;
        if (!segment || !segment->views || segment->is_outside)
            vec_remove(&attachers->watched, i, 1);
        else if (shmctl((int)((struct file_object *)segment)->inode, IPC_STAT, &status) == 0 &&
                 strangers_include(recorder, status.shm_lpid))
            return segment;
    }
    return NULL;
}
