#include "syscall/values.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/text.h"
#include "syscall/names.h"

void values_print_quoted(FILE *out, const void *bytes, size_t size, bool continues) {
    const char *text = bytes;
    fputc('"', out);
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && text[end] != '"' && text[end] != '\\';)
            end++;
        AUTO_FREE char *escaped = text_escape_bytes(text + start, end - start);
        fputs(escaped, out);
        if (end < size)
            fprintf(out, "\\%c", text[end]);
    }
    fputs(continues ? "\"..." : "\"", out);
}

/* The bytes, aligned, with zeros behind them. */
struct structure {
    size_t size;
    union {
        sa_family_t family;
        struct sockaddr_un local;
        struct sockaddr_in ip4;
        struct sockaddr_in6 ip6;
        struct timespec time;
        struct stat stat;
        int ints[2];
    };
};

static void print_address(FILE *out, const struct structure *value) {
    char text[INET6_ADDRSTRLEN];
    fputc('{', out);
    names_print(out, SOCKET_DOMAIN, value->family);
    if (value->family == AF_INET) {
        fprintf(out, " %s:%u", inet_ntop(AF_INET, &value->ip4.sin_addr, text, sizeof text),
                ntohs(value->ip4.sin_port));
    } else if (value->family == AF_INET6) {
        fprintf(out, " [%s]:%u", inet_ntop(AF_INET6, &value->ip6.sin6_addr, text, sizeof text),
                ntohs(value->ip6.sin6_port));
    } else if (value->family == AF_UNIX && value->size > sizeof value->family) {
        const char *path = value->local.sun_path;
        size_t length = MIN(value->size - sizeof value->family, sizeof value->local.sun_path);
        fputc(' ', out);
        /* An abstract name starts with a zero byte, and does not end at one. */
        values_print_quoted(out, path, path[0] ? strnlen(path, length) : length, false);
    }
    fputc('}', out);
}

static void print_time(FILE *out, const struct structure *value) {
    fprintf(out, "{%ld.%09ld s}", value->time.tv_sec, value->time.tv_nsec);
}

static void print_pair(FILE *out, const struct structure *value) {
    fprintf(out, "[%d, %d]", value->ints[0], value->ints[1]);
}

static void print_stat(FILE *out, const struct structure *value) {
    fprintf(out, "{mode %#o, size %ld}", value->stat.st_mode, value->stat.st_size);
}

static void print_status(FILE *out, const struct structure *value) {
    int status = value->ints[0];
    if (WIFCONTINUED(status)) {
        fputs("[continued]", out);
    } else if (WIFSTOPPED(status)) {
        fputs("[stopped by ", out);
        names_print(out, SIGNAL, WSTOPSIG(status));
        fputc(']', out);
    } else {
        AUTO_FREE char *ending = text_wait_status(status);
        fprintf(out, "[%s]", ending);
    }
}

bool values_print_structure(FILE *out, enum syscall_kind kind, const void *bytes, size_t size) {
    static const struct {
        void (*print)(FILE *out, const struct structure *value);
        size_t least_size;
    } printers[SYSCALL_KINDS] = {
        [ADDRESS_IN] = {print_address, sizeof(sa_family_t)},
        [ADDRESS_OUT] = {print_address, sizeof(sa_family_t)},
        [TIME_IN] = {print_time, sizeof(struct timespec)},
        [TIME_OUT] = {print_time, sizeof(struct timespec)},
        [FD_PAIR_OUT] = {print_pair, sizeof(int[2])},
        [STAT_OUT] = {print_stat, sizeof(struct stat)},
        [STATUS_OUT] = {print_status, sizeof(int)},
    };
    if (!printers[kind].print || size < printers[kind].least_size)
        return false;
    struct structure value;
    memset(&value, 0, sizeof value);
    value.size = size;
    memcpy(&value.stat, bytes, MIN(size, sizeof value.stat)); /* The largest member. */
    printers[kind].print(out, &value);
    return true;
}
