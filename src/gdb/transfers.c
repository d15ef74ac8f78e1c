/* The objects that gdb reads in pieces, with qXfer. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"

static int get_auxv(struct server *server, byte_buffer *object) {
    const struct outline_image *image = target_image(server->target);
    put_raw(object, image->auxv, image->auxv_count * sizeof *image->auxv);
    return 0;
}

static int get_executable(struct server *server, byte_buffer *object) {
    AUTO_FREE char *local =
        server->client_kind == CLIENT_GDB ? NULL : target_local_executable(server->target);
    put_raw(object, local ?: server->executable, strlen(local ?: server->executable));
    return 0;
}

static int get_siginfo(struct server *server, byte_buffer *object) {
    siginfo_t info = stops_signal_info(server);
    put_raw(object, &info, sizeof info);
    return 0;
}

static const struct transfer {
    const char *request;
    int (*get)(struct server *server, byte_buffer *object);
} transfers[] = {
    {"features:read:", NULL}, /* It alone has several documents. */
    {"threads:read:", threads_describe},
    {"auxv:read:", get_auxv},
    {"exec-file:read:", get_executable},
    {"libraries-svr4:read:", loader_describe_libraries},
    {"siginfo:read:", get_siginfo},
};

int transfer_read(struct server *server, struct scanner *packet) {
    const struct transfer *transfer = transfers;
    while (!scan_accept(packet, transfer->request))
        if (++transfer == transfers + ARRAY_LENGTH(transfers))
            return 0;
    struct scanner field = scan_field(packet, ':');
    AUTO_FREE char *annex = alloc_checked(strndup(field.next, field.end - field.next));
    uint64_t offset = scan_number(packet);
    scan_expect(packet, ",");
    uint64_t size = scan_number(packet);
    TRY(packet_check(packet));
    /* Delve reads it only to begin a call, whose stops at Go's own traps a copy does not make. */
    if (transfer->get == get_siginfo && server->client_kind == CLIENT_DELVE)
        return error_set(ENOTSUP, "Delve cannot call functions in a recording");
    if (transfer->get == get_siginfo && server->client_kind == CLIENT_GDB && offset == 0 &&
        size >= sizeof(siginfo_t))
        calls_note_save(server);

    byte_buffer object = {0};
    int status = transfer->get ? transfer->get(server, &object) : 0;
    if (!transfer->get) {
        server->client.descriptions |= strcmp(annex, "target.xml") != 0; /* It has parsed that. */
        register_describe(server->xcr0, annex, &object);
    }
    offset = MIN(offset, object.count);
    size = MIN(size, object.count - offset);
    vec_push(&server->reply, offset + size < object.count ? 'm' : 'l');
    if (size > 0)
        put_binary(&server->reply, object.items + offset, size);
    vec_free(&object);
    return status;
}

int transfer_write_siginfo(struct server *server, struct scanner *packet) {
    byte_buffer bytes = {0};
    scan_number(packet);
    scan_expect(packet, ":");
    scan_binary(packet, &bytes);
    size_t size = bytes.count;
    vec_free(&bytes);
    TRY(packet_check(packet));
    if (size != sizeof(siginfo_t))
        return error_set(EPERM, "a recorded signal cannot be changed");
    put_format(&server->reply, "%zx", size);
    return calls_note_restore(server);
}
