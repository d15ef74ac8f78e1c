#include "gdb/script.h"

#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "unwind/debug_files.h"

enum { MOST_NAMED_SOURCES = 5 };

extern const char gdb_commands_source[], gdb_adapter_source[], lldb_commands_source[];

struct source_check {
    const struct tracefmt_header *header;
    uint64_t age_ns; /* Of the recording, when the program started. */
    struct map seen;
    size_t newer;
};

static int check_source(void *context, const char *path) {
    struct source_check *check = context;
    AUTO_FREE char *full = *path == '/' ? alloc_printf("%s", path)
                                        : alloc_printf("%s/%s", check->header->directory, path);
    uint64_t key = XXH3_64bits(full, strlen(full));
    struct stat status;
    if (map_get(&check->seen, key))
        return 0;
    map_put(&check->seen, key, true);
    if (stat(full, &status) != 0 || status.st_mtim.tv_sec < 0 ||
        (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec <=
            check->header->start_ns + check->age_ns)
        return 0;
    if (check->newer++ < MOST_NAMED_SOURCES)
        log_message("warning: %s is newer than the recording, so gdb may show the wrong lines",
                    full);
    return 0;
}

static int skip_debug_file(void *context, const char *name, const char *path, int fd) {
    (void)context, (void)name, (void)path, (void)fd;
    return 0;
}

static void check_sources(const struct target *target) {
    /* A recorded build may have written a source before it ran the program. */
    const struct outline_process *process = target_process(target);
    struct source_check check = {.header = target->header,
                                 .age_ns = target_wall_ns(target, outline_image_event(process))};
    struct debug_search search = {
        .take_debug_file = skip_debug_file, .take_source = check_source, .context = &check};
    for (; process; process = outline_has_exec(process) ? NULL : process->parent)
        for (size_t i = 0; i < process->code.capacity; i++) {
            const struct outline_file *file = (void *)process->code.slots[i].value;
            struct tracefmt_error error;
            AUTO_CLOSE int fd =
                file ? tracefmt_reader_open_file(target->files.reader, file->content, &error) : -1;
            if (fd >= 0)
                debug_files_search(&search, fd, file->name);
        }
    if (check.newer > MOST_NAMED_SOURCES)
        log_message("warning: so are %zu more source files", check.newer - MOST_NAMED_SOURCES);
    map_free(&check.seen);
}

static bool is_packed(const struct target *target) {
    struct tracefmt_error error;
    int count = tracefmt_reader_verify_packed(target->files.reader, &error);
    if (count < 0)
        log_message("warning: the packed files are not used: %s", error.message);
    return count > 0;
}

/* In hexadecimal, no name can be taken for code. */
static void put_path(byte_buffer *script, const char *path) {
    put_format(script, "os.fsdecode(bytes.fromhex('");
    put_hex(script, path, strlen(path));
    put_format(script, "'))");
}

/* A line of Python, which may be empty. */
static void put_sources(struct target *target, byte_buffer *script) {
    AUTO_FREE char *trace = realpath(target->options->replay.path, NULL);
    if (trace && is_packed(target)) {
        put_format(script, "reprise_use_packed_files(");
        put_path(script, trace);
        put_format(script, ", ");
        put_path(script, target->header->directory);
        put_format(script, ")");
    } else {
        check_sources(target);
    }
    put_format(script, "\n");
}

void script_write(struct target *target, byte_buffer *script) {
    put_format(script, "set remotetimeout 1000000\nset non-stop off\nset sysroot %s\n",
               target_loaders_are_on_disk(target) ? "" : TARGET_PREFIX);
    put_format(script, "python\n%s\n", gdb_commands_source);
    AUTO_FREE char *executable = target_executable_name(target);
    put_format(script, "reprise_check_xml(");
    put_path(script, executable);
    put_format(script, ")\n");
    put_sources(target, script);
    put_format(script, "end\n");
}

void script_write_adapter(int socket_path, int output, byte_buffer *script) {
    put_format(script, "python\n%s\nRepriseAdapter('/proc/self/fd/%d', %d)\nend\n",
               gdb_adapter_source, socket_path, output);
}

/* On its own machine's platform, lldb would look for the recorded process id among live ones. */
void script_write_lldb(struct target *target, int socket_path, byte_buffer *script) {
    put_format(script, "settings set plugin.process.gdb-remote.packet-timeout 1000000\n"
                       "platform select remote-linux\nscript exec(bytes.fromhex('");
    put_hex(script, lldb_commands_source, strlen(lldb_commands_source));
    put_format(script, "')); ");
    put_sources(target, script);
    AUTO_FREE char *executable = target_local_executable(target);
    put_format(script,
               "target create --no-dependents '%s'\n"
               "process connect -p gdb-remote unix-connect:///proc/self/fd/%d\n"
               "script reprise_follow('/proc/self/fd/%d')\n",
               executable, socket_path, socket_path);
}
