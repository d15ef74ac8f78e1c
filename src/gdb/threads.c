/* The threads and processes that gdb knows, and which of them it means. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"

void threads_put_id(struct server *server, byte_buffer *text, uint32_t thread) {
    if (server->client.multiprocess)
        put_format(text, "p%x.", session_process_of(server->session, thread));
    put_format(text, "%x", thread);
}

/* The caller frees `*ids`. */
static size_t threads_of(const struct server *server, uint32_t process, uint32_t **ids) {
    uint32_t chosen = session_process(server->session);
    if (process != chosen)
        session_choose_process(server->session, process);
    size_t count = session_threads(server->session, ids);
    if (process != chosen)
        session_choose_process(server->session, chosen);
    return count;
}

int threads_task(const struct server *server, struct task **task) {
    *task = session_task(server->session, server->thread);
    if (!*task)
        *task = target_any_task(server->target);
    return *task ? 0 : error_set(ESRCH, "the process does not exist at this point");
}

/* Only among the processes that gdb knows. Returns the thread's process, or 0. */
static uint32_t find_thread(const struct server *server, struct thread_id id, uint32_t *thread) {
    uint32_t wanted = id.process ? id.process : session_process(server->session);
    AUTO_FREE uint32_t *ids = NULL;
    *thread = id.thread;
    if (!*thread && session_process_of(server->session, server->thread) == wanted)
        *thread = server->thread;
    if (!*thread && threads_of(server, wanted, &ids))
        *thread = ids[0];
    vec_each (process, &server->attached)
        if (*process == session_process_of(server->session, *thread))
            return *process;
    return 0;
}

static int refuse(struct thread_id id) {
    return error_set(ESRCH, "%s %u does not exist at this point", id.thread ? "thread" : "process",
                     id.thread ? id.thread : id.process);
}

int threads_choose(struct server *server, struct thread_id id) {
    uint32_t thread, process = find_thread(server, id, &thread);
    if (!process)
        return refuse(id);
    session_choose_process(server->session, process);
    server->thread = thread;
    return 0;
}

int threads_select(struct server *server, struct scanner *packet) {
    bool is_for_resuming = scan_accept(packet, "c");
    if (!is_for_resuming)
        scan_expect(packet, "g");
    struct thread_id id = scan_thread_id(packet);
    TRY(packet_check(packet));
    if (is_for_resuming)
        server->resumed = id;
    else
        TRY(threads_choose(server, id));
    return reply_ok(server);
}

int threads_check_alive(struct server *server, struct scanner *packet) {
    struct thread_id id = scan_thread_id(packet);
    uint32_t thread;
    TRY(packet_check(packet));
    return find_thread(server, id, &thread) ? reply_ok(server) : refuse(id);
}

int threads_current(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    put_format(&server->reply, "QC");
    threads_put_id(server, &server->reply, server->thread);
    return 0;
}

static void list_threads(struct server *server, byte_buffer *text,
                         void (*put_thread)(struct server *, byte_buffer *, uint32_t)) {
    vec_each (process, &server->attached) {
        AUTO_FREE uint32_t *ids = NULL;
        size_t count = threads_of(server, *process, &ids);
        for (size_t i = 0; i < count; i++)
            put_thread(server, text, ids[i]);
    }
}

static void put_list_item(struct server *server, byte_buffer *text, uint32_t thread) {
    vec_push(text, text->count ? ',' : 'm');
    threads_put_id(server, text, thread);
}

int threads_list_first(struct server *server, struct scanner *packet) {
    list_threads(server, &server->reply, put_list_item);
    return server->reply.count ? packet_check(packet) : threads_list_rest(server, packet);
}

int threads_list_rest(struct server *server, struct scanner *packet) {
    put_format(&server->reply, "l");
    return packet_check(packet);
}

static void put_element(struct server *server, byte_buffer *xml, uint32_t thread) {
    AUTO_FREE char *name = target_thread_name(server->target, thread);
    put_format(xml, "<thread id=\"");
    threads_put_id(server, xml, thread);
    put_format(xml, "\" name=\"");
    put_xml(xml, name);
    put_format(xml, "\"/>\n");
}

int threads_describe(struct server *server, byte_buffer *xml) {
    put_format(xml, "<threads>\n");
    list_threads(server, xml, put_element);
    put_format(xml, "</threads>\n");
    return 0;
}

/* gdb asks for this only if it has not read the name in XML. */
int threads_name(struct server *server, struct scanner *packet) {
    struct thread_id id = scan_thread_id(packet);
    TRY(packet_check(packet));
    AUTO_FREE char *name = target_thread_name(server->target, id.thread);
    put_hex(&server->reply, name, strlen(name));
    return 0;
}

/* After a fork, gdb leaves the parent or the child. */
int threads_detach(struct server *server, struct scanner *packet) {
    uint64_t process =
        scan_accept(packet, ";") ? scan_number(packet) : session_process(server->session);
    TRY(packet_check(packet));
    for (size_t i = 0; i < server->attached.count && server->attached.count > 1; i++) {
        if (server->attached.items[i] != process)
            continue;
        vec_remove(&server->attached, i, 1);
        points_forget(server, process);
        if (process == session_process(server->session))
            threads_choose(server, (struct thread_id){.process = server->attached.items[0]});
    }
    return reply_ok(server);
}
