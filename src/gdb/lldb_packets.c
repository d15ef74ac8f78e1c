/* What only lldb asks: about the machine, the process and its memory. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"
#include "tracee/space.h"

static void put_text_field(byte_buffer *reply, const char *key, const char *text) {
    put_format(reply, "%s:", key);
    put_hex(reply, text, strlen(text));
    put_format(reply, ";");
}

int lldb_describe_host(struct server *server, struct scanner *packet) {
    put_text_field(&server->reply, "triple", "x86_64-pc-linux-gnu");
    put_format(&server->reply,
               "ostype:linux;endian:little;ptrsize:8;watchpoint_exceptions_received:after;");
    return packet_check(packet);
}

int lldb_describe_process(struct server *server, struct scanner *packet) {
    put_format(&server->reply, "pid:%x;", session_process(server->session));
    return lldb_describe_host(server, packet);
}

/* A gap between mappings is a region too, with no permissions. */
int lldb_describe_region(struct server *server, struct scanner *packet) {
    tracee_address address = scan_number(packet);
    TRY(packet_check(packet));
    struct task *task;
    TRY(threads_task(server, &task));
    const struct mapping *mapping = mapping_set_above(&task->space->mappings, address);
    if (!mapping || mapping->start > address) {
        put_format(&server->reply, "start:%lx;size:%lx;", address,
                   (mapping ? mapping->start : UINT64_MAX) - address);
        return 0;
    }
    int rights = mapping->protection | mapping->withheld;
    put_format(&server->reply, "start:%lx;size:%lx;permissions:%s%s%s;", mapping->start,
               mapping->end - mapping->start, rights & PROT_READ ? "r" : "",
               rights & PROT_WRITE ? "w" : "", rights & PROT_EXEC ? "x" : "");
    const char *name = proc_mapping_name(mapping);
    /* lldb opens the loader by this name. */
    AUTO_FREE char *loader =
        mapping->object && mapping->start == image_auxv_value(target_image(server->target), AT_BASE)
            ? files_local_name(&server->target->files, name, mapping->object->content)
            : NULL;
    if (*name)
        put_text_field(&server->reply, "name", loader ?: name);
    return 0;
}

static void put_name(struct server *server, uint32_t thread) {
    AUTO_FREE char *name = target_thread_name(server->target, thread);
    put_text_field(&server->reply, "hexname", name);
}

/* Only one thread ever has a reason to stop, and lldb has been told that. Delve would ask this in
 * place of reading the stop reply. */
int lldb_describe_thread(struct server *server, struct scanner *packet) {
    uint32_t thread = scan_thread_id(packet).thread;
    if (server->client_kind != CLIENT_LLDB)
        return 0;
    put_format(&server->reply, "T00thread:%x;", thread);
    put_name(server, thread);
    return packet_check(packet);
}

/* gdb's `run`, but a place that is refused leaves no stop to be given. */
int lldb_go(struct server *server, struct scanner *packet) {
    AUTO_FREE char *request =
        alloc_printf(";%.*s", (int)(packet->end - packet->next), packet->next);
    TRY(resume_restart(server, &(struct scanner){request, request + strlen(request), false}));
    AUTO_FREE char *refusal = server->refusal;
    server->refusal = NULL;
    server->owes_arrival = !refusal;
    return refusal ? error_set(ERANGE, "%s", refusal) : 0;
}

/* lldb takes a stop with no signal for one to go on from, and reads the list of libraries only when
 * it is told to. */
void lldb_explain_stop(struct server *server, int signal, uint32_t thread, const char *fields) {
    put_name(server, thread);
    if (strncmp(fields, "exec:", strlen("exec:")) == 0) {
        put_format(&server->reply, "reason:exec;");
    } else if (!signal && !*fields) {
        put_format(&server->reply, "library:;reason:exception;");
        put_text_field(&server->reply, "description", "moved in the recording");
    }
}
