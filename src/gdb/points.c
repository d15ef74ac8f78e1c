/* gdb's breakpoints and watchpoints. Each belongs to one process. */
#include "base/error.h"
#include "gdb/condition.h"
#include "gdb/server.h"
#include "tracee/memory.h"

enum point_kind { SOFTWARE, HARDWARE, WRITES, READS, ACCESSES };

struct request {
    uint64_t kind, address, length;
};

static struct request scan_request(struct scanner *packet) {
    struct request request = {.kind = scan_number(packet)};
    scan_expect(packet, ",");
    request.address = scan_number(packet);
    scan_expect(packet, ",");
    request.length = scan_number(packet);
    return request;
}

/* Told that reads alone cannot be watched, gdb watches accesses and passes over the writes. The
 * others would give up. They get accesses, as they do from a live process on this CPU. */
static bool is_supported(const struct server *server, struct request request) {
    return request.kind <= ACCESSES && (request.kind != READS || server->client_kind != CLIENT_GDB);
}

static struct watchpoint watchpoint_of(struct request request) {
    return (struct watchpoint){request.address, request.length, request.kind >= READS};
}

static void free_breakpoint(struct breakpoint *breakpoint) {
    vec_each (condition, &breakpoint->conditions)
        vec_free(condition);
    vec_free(&breakpoint->conditions);
}

static void drop_breakpoint(struct server *server, size_t index) {
    free_breakpoint(&server->breakpoints.items[index]);
    vec_remove(&server->breakpoints, index, 1);
}

static void remove_point(struct server *server, struct request request) {
    for (size_t i = server->breakpoints.count; request.kind < WRITES && i-- > 0;) {
        const struct breakpoint *breakpoint = &server->breakpoints.items[i];
        if (breakpoint->process == session_process(server->session) &&
            breakpoint->address == request.address &&
            breakpoint->is_hardware == (request.kind == HARDWARE))
            drop_breakpoint(server, i);
    }
    for (size_t i = server->watches.count; request.kind >= WRITES && i-- > 0;)
        if (server->watches.items[i].process == session_process(server->session) &&
            watchpoints_equal(server->watches.items[i].watchpoint, watchpoint_of(request)))
            vec_remove(&server->watches, i, 1);
}

static int insert_watchpoint(struct server *server, struct request request) {
    TRY(watchpoint_check(watchpoint_of(request)));
    remove_point(server, request);
    vec_push(&server->watches,
             {session_process(server->session), .watchpoint = watchpoint_of(request)});
    return 0;
}

/* gdb inserts a breakpoint again to change its conditions. */
static int insert_breakpoint(struct server *server, struct request request,
                             struct scanner *packet) {
    struct breakpoint breakpoint = {.process = session_process(server->session),
                                    .is_hardware = request.kind == HARDWARE,
                                    .address = request.address};
    while (scan_accept(packet, ";X") || scan_accept(packet, "X")) {
        uint64_t size = scan_number(packet);
        byte_buffer code = {0};
        scan_expect(packet, ",");
        scan_hex(packet, &code);
        packet->failed |= code.count != size;
        vec_push(&breakpoint.conditions, code);
    }
    int status = packet_check(packet);
    if (status < 0) {
        free_breakpoint(&breakpoint);
        return status;
    }
    remove_point(server, request);
    vec_push(&server->breakpoints, breakpoint);
    return 0;
}

int points_insert(struct server *server, struct scanner *packet) {
    struct request request = scan_request(packet);
    if (request.kind >= WRITES)
        TRY(packet_check(packet));
    if (!is_supported(server, request))
        return 0;
    TRY(request.kind < WRITES ? insert_breakpoint(server, request, packet)
                              : insert_watchpoint(server, request));
    return reply_ok(server);
}

int points_remove(struct server *server, struct scanner *packet) {
    struct request request = scan_request(packet);
    TRY(packet_check(packet));
    if (!is_supported(server, request))
        return 0;
    remove_point(server, request);
    return reply_ok(server);
}

void points_forget(struct server *server, uint32_t process) {
    for (size_t i = server->breakpoints.count; i-- > 0;)
        if (!process || server->breakpoints.items[i].process == process)
            drop_breakpoint(server, i);
    for (size_t i = server->watches.count; i-- > 0;)
        if (!process || server->watches.items[i].process == process)
            vec_remove(&server->watches, i, 1);
}

void points_arm(struct server *server) {
    uint32_t process = session_process(server->session);
    struct traps *traps = session_traps(server->session);
    traps_free(traps);
    vec_each (breakpoint, &server->breakpoints)
        if (breakpoint->process == process)
            traps_add_breakpoint(traps, breakpoint->address);
    vec_each (watch, &server->watches)
        if (watch->process == process)
            traps_add_watchpoint(traps, watch->watchpoint); /* It has been checked. */
}

const struct breakpoint *points_find(const struct server *server, tracee_address address) {
    vec_each (breakpoint, &server->breakpoints)
        if (breakpoint->address == address &&
            breakpoint->process == session_process(server->session))
            return breakpoint;
    return NULL;
}

static uint64_t hash_watch(const struct server *server, struct task *task,
                           const struct watch *watch) {
    uint64_t hash = 0;
    if (task && watch->process == session_process(server->session))
        memory_hash(task, watch->watchpoint.address, watch->watchpoint.length, &hash);
    return hash;
}

void points_note_contents(struct server *server) {
    struct task *task = server->watches.count > 1 ? target_any_task(server->target) : NULL;
    vec_each (watch, &server->watches)
        watch->hash = hash_watch(server, task, watch);
}

static bool contains(struct watchpoint watchpoint, tracee_address address) {
    return address - watchpoint.address < watchpoint.length;
}

/* lldb cuts a large watchpoint into words, and would take each that has changed for a hit. */
static bool is_next_word(const struct server *server, const struct watch *watch) {
    return server->client_kind == CLIENT_LLDB && watch > server->watches.items &&
           watch[-1].watchpoint.length == sizeof(uint64_t) &&
           watch[-1].watchpoint.address + sizeof(uint64_t) == watch->watchpoint.address;
}

void points_owe_changes(struct server *server, const struct session_stop *stop) {
    struct owed_watches *owed = &server->owed_watches;
    struct task *task = server->watches.count > 1 ? target_any_task(server->target) : NULL;
    owed->stop = *stop;
    owed->direction = server->running->direction;
    bool is_named = false;
    vec_each (watch, &server->watches) {
        is_named = (is_named && is_next_word(server, watch)) ||
                   contains(watch->watchpoint, stop->watchpoint.address);
        vec_each (earlier, &owed->changed)
            is_named |= contains(watch->watchpoint, earlier->address);
        if (!is_named && hash_watch(server, task, watch) != watch->hash) {
            vec_push(&owed->changed, watch->watchpoint);
            is_named = true;
        }
    }
}

const struct session_stop *points_take_owed(struct server *server) {
    struct owed_watches *owed = &server->owed_watches;
    const struct resumption *running = server->running;
    if (owed->direction != running->direction ||
        (running->only && running->only != owed->stop.thread))
        return NULL;
    while (owed->changed.count > 0) {
        owed->stop.watchpoint = owed->changed.items[0];
        vec_remove(&owed->changed, 0, 1);
        vec_each (watch, &server->watches)
            if (watchpoints_equal(watch->watchpoint, owed->stop.watchpoint))
                return &owed->stop;
    }
    return NULL;
}

struct hit {
    uint64_t xcr0;
    struct task *task;
};

static bool read_register(void *context, unsigned number, uint64_t *value) {
    const struct hit *hit = context;
    struct register_file file;
    file.general = hit->task->registers;
    if (!register_is_general(hit->xcr0, number))
        return false;
    *value = 0;
    register_get(&file, hit->xcr0, number, value);
    return true;
}

static bool read_memory(void *context, tracee_address address, size_t size, uint64_t *value) {
    *value = 0;
    return state_read(((struct hit *)context)->task, address, value, size) == size;
}

int points_trust_conditions(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    server->trusts_conditions = true;
    return reply_ok(server);
}

/* Where `step` or `finish` puts its own breakpoint on a conditional one, gdb still sends the
 * condition. So conditions count only when our script has said that the command is `continue`. */
bool points_stop_task(const struct server *server, struct task *task) {
    struct condition_subject subject = {read_register, read_memory,
                                        &(struct hit){server->xcr0, task}};
    vec_each (breakpoint, &server->breakpoints) {
        if (breakpoint->address != task->registers.pc ||
            breakpoint->process != session_process(server->session))
            continue;
        if (breakpoint->conditions.count == 0 || !server->trusts_conditions)
            return true;
        vec_each (code, &breakpoint->conditions)
            if (condition_may_be_true(code->items, code->count, &subject))
                return true;
    }
    return false;
}
