/* Lets gdb read the files of files.h and proc_files.c. */
#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/server.h"

enum { MOST_OPEN_FILES = 4096 };

/* The protocol's own form, in which all is big-endian. */
struct __attribute__((packed)) wire_stat {
    uint32_t device, inode, mode, links, user, group, special;
    uint64_t size, block_size, blocks;
    uint32_t access_time, modification_time, change_time;
};

/* A gdb without XML reads the names of libraries from memory, so they may be new to us. */
static int open_named(struct server *server, const char *path) {
    int fd = proc_open(server, path);
    if (fd != -ENOENT)
        return fd;
    byte_buffer unused = {0};
    if (!server->client.descriptions && *path == '/' && !files_knows(&server->target->files, path))
        loader_describe_libraries(server, &unused);
    vec_free(&unused);
    return files_open(&server->target->files, path);
}

static int open_file(struct server *server, struct scanner *packet) {
    AUTO_FREE char *path = scan_hex_text(packet);
    scan_expect(packet, ",");
    uint64_t flags = scan_number(packet);
    scan_expect(packet, ",");
    scan_number(packet);
    TRY(packet_check(packet));
    if (flags != 0)
        return -EROFS;
    if (server->open_files.count == MOST_OPEN_FILES)
        return -EMFILE;
    int fd = open_named(server, path);
    TRY(fd);
    vec_push(&server->open_files, fd);
    put_format(&server->reply, "F%x", fd);
    return 0;
}

/* Returns its index in `open_files`. */
static int scan_file(const struct server *server, struct scanner *packet) {
    uint64_t fd = scan_number(packet);
    for (size_t i = 0; i < server->open_files.count; i++)
        if ((uint64_t)server->open_files.items[i] == fd)
            return (int)i;
    return -EBADF;
}

static int reply_data(struct server *server, const void *bytes, size_t size) {
    put_format(&server->reply, "F%zx;", size);
    put_binary(&server->reply, bytes, size);
    return 0;
}

static int read_file(struct server *server, struct scanner *packet) {
    int index = scan_file(server, packet);
    scan_expect(packet, ",");
    uint64_t size = scan_number(packet);
    scan_expect(packet, ",");
    uint64_t offset = scan_number(packet);
    TRY(packet_check(packet));
    TRY(index);
    size = MIN(size, PACKET_LIMIT / 2);
    AUTO_FREE char *bytes = alloc_zeroed(size + 1);
    ssize_t got = pread(server->open_files.items[index], bytes, size, (off_t)offset);
    return got < 0 ? -errno : reply_data(server, bytes, got);
}

static int describe_file(struct server *server, struct scanner *packet) {
    int index = scan_file(server, packet);
    TRY(packet_check(packet));
    TRY(index);
    struct stat status;
    if (fstat(server->open_files.items[index], &status) != 0)
        return -errno;
    struct wire_stat wire = {
        .inode = htobe32(status.st_ino),
        .mode = htobe32(S_IFREG | 0555),
        .links = htobe32(1),
        .size = htobe64(status.st_size),
        .modification_time = htobe32(status.st_mtime),
    };
    return reply_data(server, &wire, sizeof wire);
}

static int close_file(struct server *server, struct scanner *packet) {
    int index = scan_file(server, packet);
    TRY(packet_check(packet));
    TRY(index);
    close(server->open_files.items[index]);
    vec_remove(&server->open_files, index, 1);
    put_format(&server->reply, "F0");
    return 0;
}

static int read_link(struct server *server, struct scanner *packet) {
    AUTO_FREE char *path = scan_hex_text(packet);
    TRY(packet_check(packet));
    AUTO_FREE char *link = proc_read_link(server, path);
    return link ? reply_data(server, link, strlen(link)) : -ENOENT;
}

/* The protocol shares Linux's numbers for the oldest errors, and a failure has its own reply. */
int host_io(struct server *server, struct scanner *packet) {
    static const struct {
        const char *name;
        packet_handler *handle;
    } operations[] = {
        {"open:", open_file},   {"pread:", read_file},    {"fstat:", describe_file},
        {"close:", close_file}, {"readlink:", read_link},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(operations); i++) {
        int status =
            scan_accept(packet, operations[i].name) ? operations[i].handle(server, packet) : 1;
        if (status < 0)
            put_format(&server->reply, "F-1,%x", status >= -EROFS ? -status : EINVAL);
        if (status <= 0)
            break;
    }
    return 0;
}

void host_io_free(struct server *server) {
    vec_each (fd, &server->open_files)
        close(*fd);
    vec_free(&server->open_files);
}
