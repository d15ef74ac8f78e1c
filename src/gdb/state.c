/* The registers and memory of the selected thread. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"
#include "tracee/memory.h"
#include "tracee/space.h"

static int fetch_registers(const struct server *server, struct register_file *file) {
    struct task *task;
    TRY(threads_task(server, &task));
    return register_file_fetch(file, task);
}

static int scan_register(const struct server *server, struct scanner *packet, uint64_t *number) {
    *number = scan_number(packet);
    return register_size(server->xcr0, *number) ? 0
                                                : error_set(EINVAL, "there is no such register");
}

static int reply_registers(struct server *server, uint64_t first, uint64_t end) {
    struct register_file file;
    TRY(fetch_registers(server, &file));
    size_t size;
    for (uint64_t number = first; number < end && (size = register_size(server->xcr0, number));
         number++) {
        uint8_t value[WIDEST_REGISTER];
        register_get(&file, server->xcr0, number, value);
        put_hex(&server->reply, value, size);
    }
    return 0;
}

/* A gdb that cannot read their description takes no more than every x86-64 has. */
int state_read_registers(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    return reply_registers(server, 0,
                           server->client.descriptions ? UINT64_MAX : GDB_DEFAULT_REGISTERS);
}

int state_read_register(struct server *server, struct scanner *packet) {
    uint64_t number;
    TRY(scan_register(server, packet, &number));
    TRY(packet_check(packet));
    return reply_registers(server, number, number + 1);
}

/* gdb takes a breakpoint that it sets on an int3 for a permanent one, and moves the pc past it as
 * it resumes. Only then are its breakpoints inserted. The recording runs that instruction instead.
 */
static bool skips_breakpoint(const struct server *server, tracee_address from, tracee_address to) {
    return server->call.depth == 0 && to == from + 1 && points_find(server, from);
}

/* After a call gdb puts back values that are there already, so those are no change. */
static int set_registers(struct server *server, uint64_t number, const byte_buffer *values) {
    struct register_file file;
    TRY(fetch_registers(server, &file));
    tracee_address pc = file.general.pc;
    bool changes = false;
    for (size_t offset = 0, size; offset < values->count; offset += size, number++) {
        uint8_t before[WIDEST_REGISTER], after[WIDEST_REGISTER];
        size = register_size(server->xcr0, number);
        if (size == 0 || size > values->count - offset)
            return error_set(EINVAL, "the value does not fit the register");
        register_get(&file, server->xcr0, number, before);
        register_set(&file, server->xcr0, number, values->items + offset);
        register_get(&file, server->xcr0, number, after);
        changes |= memcmp(before, after, size) != 0;
    }
    if (server->is_probing)
        return origin_probe_registers(server, &file);
    struct task *copy;
    if (skips_breakpoint(server, pc, file.general.pc)) {
        server->skip = (struct skip){server->thread, file.general.pc};
    } else if (changes) {
        TRY(calls_allow_write(server, &copy));
        TRY(register_file_store(&file, copy));
    }
    return reply_ok(server);
}

static int write_registers(struct server *server, uint64_t first, struct scanner *packet) {
    byte_buffer values = {0};
    scan_hex(packet, &values);
    packet->failed |= values.count == 0;
    int status = packet_check(packet);
    if (status == 0)
        status = set_registers(server, first, &values);
    vec_free(&values);
    return status;
}

int state_write_registers(struct server *server, struct scanner *packet) {
    return write_registers(server, 0, packet);
}

int state_write_register(struct server *server, struct scanner *packet) {
    uint64_t number;
    TRY(scan_register(server, packet, &number));
    scan_expect(packet, "=");
    return write_registers(server, number, packet);
}

size_t state_read(struct task *task, tracee_address address, void *bytes, size_t size) {
    uint64_t end = space_extent(task->space, address, address + MIN(size, ~address), 0);
    return end > address ? memory_read(task, address, bytes, end - address) : 0;
}

int state_read_memory(struct server *server, struct scanner *packet) {
    tracee_address address = scan_number(packet);
    scan_expect(packet, ",");
    uint64_t size = scan_number(packet);
    TRY(packet_check(packet));
    struct task *task;
    TRY(threads_task(server, &task));
    size = MIN(size, PACKET_LIMIT / 2);
    AUTO_FREE char *bytes = alloc_zeroed(size + 1);
    const char *borrowed = loans_find(server, address, &size);
    if (!borrowed)
        size = state_read(task, address, bytes, size);
    put_hex(&server->reply, borrowed ?: bytes, size);
    return size ? 0 : error_set(EFAULT, "cannot read memory at %#lx", address);
}

static int store(struct server *server, tracee_address address, const byte_buffer *bytes) {
    struct task *copy;
    if (bytes->count == 0) /* gdb asks in this way whether the packet is known. */
        return reply_ok(server);
    if (server->is_probing)
        return origin_probe_memory(server, address, bytes);
    size_t room = bytes->count;
    char *borrowed = loans_find(server, address, &room);
    if (borrowed && room == bytes->count) {
        memcpy(borrowed, bytes->items, room);
        return reply_ok(server);
    }
    TRY(calls_allow_write(server, &copy));
    uint64_t end = address + bytes->count;
    if (end < address || space_extent(copy->space, address, end, 0) != end)
        return error_set(EFAULT, "cannot write memory at %#lx", address);
    TRY(memory_write(copy, address, bytes->items, bytes->count));
    return reply_ok(server);
}

static int write_memory(struct server *server, struct scanner *packet,
                        void (*scan_bytes)(struct scanner *, byte_buffer *)) {
    tracee_address address = scan_number(packet);
    scan_expect(packet, ",");
    uint64_t size = scan_number(packet);
    scan_expect(packet, ":");
    byte_buffer bytes = {0};
    scan_bytes(packet, &bytes);
    packet->failed |= bytes.count != size;
    int status = packet_check(packet);
    if (status == 0)
        status = store(server, address, &bytes);
    vec_free(&bytes);
    return status;
}

int state_write_hex(struct server *server, struct scanner *packet) {
    return write_memory(server, packet, scan_hex);
}

int state_write_binary(struct server *server, struct scanner *packet) {
    return write_memory(server, packet, scan_binary);
}
