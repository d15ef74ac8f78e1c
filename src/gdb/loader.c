/* What the program's dynamic loader knows: the libraries, and their thread-local variables. */
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"
#include "tracee/space.h"

/* The program can have overwritten its lists, so that they never end. */
enum { MOST_ITEMS = 1 << 14 };

static bool read_all(struct task *task, tracee_address address, void *bytes, size_t size) {
    return state_read(task, address, bytes, size) == size;
}

static uint64_t read_word(struct task *task, tracee_address address) {
    uint64_t word;
    return read_all(task, address, &word, sizeof word) ? word : 0;
}

/* One of the executable's, or all zeros. */
static Elf64_Phdr find_segment(const struct server *server, struct task *task, uint32_t type) {
    const struct outline_image *image = target_image(server->target);
    tracee_address table = image_auxv_value(image, AT_PHDR);
    Elf64_Phdr segment;
    for (uint64_t i = 0; i < MIN(image_auxv_value(image, AT_PHNUM), MOST_ITEMS); i++)
        if (read_all(task, table + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == type)
            return segment;
    return (Elf64_Phdr){0};
}

/* For a program that was started as `ld.so PROGRAM`, whose executable is the loader. Else 0. */
static tracee_address rendezvous_in_executable(const struct server *server) {
    const struct outline_image *image = target_image(server->target);
    uint64_t distance = image->executable && !image->loader
                            ? files_symbol_from_entry(&server->target->files,
                                                      image->executable->content, "_r_debug")
                            : 0;
    return distance ? image_auxv_value(image, AT_ENTRY) + distance : 0;
}

/* The address of the loader's r_debug, or 0 until the loader has published it. */
static tracee_address find_rendezvous(const struct server *server, struct task *task) {
    Elf64_Phdr table = find_segment(server, task, PT_PHDR);
    Elf64_Phdr dynamic = find_segment(server, task, PT_DYNAMIC);
    uint64_t bias = image_auxv_value(target_image(server->target), AT_PHDR) - table.p_vaddr;
    Elf64_Dyn entry;
    for (uint64_t offset = 0; table.p_type && offset < dynamic.p_memsz; offset += sizeof entry) {
        if (!read_all(task, bias + dynamic.p_vaddr + offset, &entry, sizeof entry))
            break;
        if (entry.d_tag == DT_DEBUG)
            return entry.d_un.d_ptr;
    }
    return rendezvous_in_executable(server);
}

static tracee_address first_library(struct task *task, tracee_address rendezvous) {
    return rendezvous ? read_word(task, rendezvous + offsetof(struct r_debug, r_map)) : 0;
}

static void describe_library(struct server *server, struct task *task, tracee_address rendezvous,
                             tracee_address address, const struct link_map *library,
                             byte_buffer *xml) {
    char path[PATH_MAX] = "";
    state_read(task, (uintptr_t)library->l_name, path, sizeof path - 1);
    const struct mapping *mapping = space_find(task->space, (uintptr_t)library->l_ld);
    if (!mapping || !mapping->object ||
        (!*path &&
         (address != first_library(task, rendezvous) || !rendezvous_in_executable(server))))
        return;
    AUTO_FREE char *name = (server->client_kind == CLIENT_GDB ? files_name : files_local_name)(
        &server->target->files, *path == '/' ? path : mapping->object->name,
        mapping->object->content);
    /* gdb has found the loader by itself already, and must know it again. */
    bool is_loader = library->l_addr == image_auxv_value(target_image(server->target), AT_BASE);
    bool has_prefix = strncmp(name, TARGET_PREFIX, strlen(TARGET_PREFIX)) == 0;
    put_format(xml, "<library name=\"");
    put_xml(xml, name + (is_loader && has_prefix ? strlen(TARGET_PREFIX) : 0));
    put_format(xml, "\" lm=\"0x%lx\" l_addr=\"0x%lx\" l_ld=\"0x%lx\" lmid=\"0x%lx\"/>\n", address,
               library->l_addr, (uintptr_t)library->l_ld, rendezvous);
}

/* The executable's link_map. If that is the loader, the program is to gdb one of its libraries. */
static tracee_address find_executable(const struct server *server, struct task *task,
                                      tracee_address rendezvous) {
    tracee_address address = first_library(task, rendezvous);
    if (!rendezvous_in_executable(server))
        return address;
    uint64_t base = read_word(task, rendezvous + offsetof(struct r_debug, r_ldbase));
    struct link_map library;
    for (size_t items = 0; items < MOST_ITEMS && read_all(task, address, &library, sizeof library);
         items++, address = (uintptr_t)library.l_next)
        if (library.l_addr == base)
            return address;
    return 0;
}

int loader_describe_libraries(struct server *server, byte_buffer *xml) {
    struct task *task;
    TRY(threads_task(server, &task));
    uint64_t rendezvous = find_rendezvous(server, task);
    uint64_t program = find_executable(server, task, rendezvous);
    put_format(xml, "<library-list-svr4 version=\"1.0\"");
    if (server->client_kind != CLIENT_LLDB) /* It would take this for the way to the rendezvous. */
        put_format(xml, " main-lm=\"0x%lx\"", program);
    put_format(xml, ">\n");
    /* From version 2, each of dlmopen's namespaces has a rendezvous, which points to the next. */
    struct r_debug space;
    for (size_t items = 0;
         rendezvous && items++ < MOST_ITEMS && read_all(task, rendezvous, &space, sizeof space);) {
        struct link_map library;
        for (tracee_address address = (uintptr_t)space.r_map;
             address && items++ < MOST_ITEMS && read_all(task, address, &library, sizeof library);
             address = (uintptr_t)library.l_next)
            /* A gdb without XML opens every library that has a name, and ignores this list. */
            if (address != program || !server->client.descriptions)
                describe_library(server, task, rendezvous, address, &library, xml);
        rendezvous = space.r_version >= 2 ? read_word(task, rendezvous + sizeof space) : 0;
    }
    put_format(xml, "</library-list-svr4>\n");
    return 0;
}

/* A gdb without XML passes over a program that the loader was given in the loader's list, so our
 * script asks for it. The reply is its bias and its name, if it is there yet. */
int loader_find_guest(struct server *server, struct scanner *packet) {
    TRY(packet_check(packet));
    struct task *task;
    TRY(threads_task(server, &task));
    struct link_map guest;
    const struct mapping *mapping =
        read_all(task, first_library(task, rendezvous_in_executable(server)), &guest, sizeof guest)
            ? space_find(task->space, (uintptr_t)guest.l_ld)
            : NULL;
    if (!mapping || !mapping->object)
        return 0;
    AUTO_FREE char *name =
        files_name(&server->target->files, mapping->object->name, mapping->object->content);
    put_format(&server->reply, "%lx;", guest.l_addr);
    put_hex(&server->reply, name, strlen(name));
    return 0;
}

/* ---- Thread-local variables ---- */

/* glibc describes the private fields of its link_map in these symbols, which gdb looks up for us.
 */
enum { FIELD_MODULE_ID, FIELD_TLS_OFFSET };
static const char *const field_symbols[GLIBC_FIELDS] = {
    [FIELD_MODULE_ID] = "_thread_db_link_map_l_tls_modid",
    [FIELD_TLS_OFFSET] = "_thread_db_link_map_l_tls_offset",
};

int loader_take_symbol(struct server *server, struct scanner *packet) {
    struct scanner value = scan_field(packet, ':');
    tracee_address address = scan_has_more(&value) ? scan_number(&value) : 0;
    AUTO_FREE char *name = scan_hex_text(packet);
    TRY(packet_check(&value));
    TRY(packet_check(packet));
    size_t next = *name ? GLIBC_FIELDS : 0;
    for (size_t i = 0; i < GLIBC_FIELDS; i++)
        if (strcmp(name, field_symbols[i]) == 0) {
            server->glibc_fields[i] = address;
            next = i + 1;
        }
    if (next == GLIBC_FIELDS)
        return reply_ok(server);
    put_format(&server->reply, "qSymbol:");
    put_hex(&server->reply, field_symbols[next], strlen(field_symbols[next]));
    return 0;
}

/* Or 0. */
static uint64_t read_field(const struct server *server, struct task *task, tracee_address library,
                           size_t field) {
    struct {
        uint32_t bits, count, offset;
    } description;
    return read_all(task, server->glibc_fields[field], &description, sizeof description)
               ? read_word(task, library + description.offset)
               : 0;
}

/* By the ABI, the executable's block ends at the thread pointer. */
static tracee_address executable_block(const struct server *server, struct task *task) {
    Elf64_Phdr segment = find_segment(server, task, PT_TLS);
    uint64_t mask = segment.p_align ? segment.p_align - 1 : 0;
    tracee_address lowest = task->registers.fs_base - segment.p_memsz;
    return lowest - ((lowest - segment.p_vaddr) & mask);
}

/* It is at a fixed distance below the thread pointer, or else is made at the thread's first use
 * and noted in its vector of modules, whose length lies one entry before its start. */
static tracee_address library_block(const struct server *server, struct task *task,
                                    tracee_address library) {
    enum { ENTRY_BYTES = 16 };
    uint64_t offset = read_field(server, task, library, FIELD_TLS_OFFSET);
    if ((int64_t)offset > 0)
        return task->registers.fs_base - offset;
    uint64_t id = read_field(server, task, library, FIELD_MODULE_ID);
    tracee_address vector = read_word(task, task->registers.fs_base + sizeof(uint64_t));
    tracee_address block = read_word(task, vector + id * ENTRY_BYTES);
    return id && id <= read_word(task, vector - ENTRY_BYTES) && block != UINT64_MAX ? block : 0;
}

int loader_find_tls(struct server *server, struct scanner *packet) {
    struct task *task = session_task(server->session, scan_thread_id(packet).thread);
    scan_expect(packet, ",");
    uint64_t offset = scan_number(packet);
    scan_expect(packet, ",");
    tracee_address library = scan_number(packet), block = 0;
    TRY(packet_check(packet));
    if (task && task->registers.fs_base)
        block = !library || library == find_executable(server, task, find_rendezvous(server, task))
                    ? executable_block(server, task)
                    : library_block(server, task, library);
    if (!block)
        return error_set(ENOENT, "the thread has no storage for that variable at this point");
    put_format(&server->reply, "%lx", block + offset);
    return 0;
}
