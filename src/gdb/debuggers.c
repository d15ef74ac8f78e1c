#include "gdb/debuggers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "gdb/listener.h"
#include "gdb/script.h"

static int prepare_socket(struct launch *launch) {
    return launch->listener = listener_open_private(&launch->socket_path);
}

/* ---- gdb ---- */

static void put_script_words(const struct launch *launch, word_list *words) {
    vec_push(words, "-q");
    vec_push(words, "-x");
    vec_push(words, alloc_printf("/proc/self/fd/%d", launch->script));
}

static void put_gdb_words(const struct launch *launch, word_list *words) {
    put_script_words(launch, words);
    vec_push(words, "-ex");
    vec_push(words, alloc_printf("target extended-remote /proc/self/fd/%d", launch->socket_path));
    if (!launch->options->place.inlined)
        return;
    vec_push(words, "-ex");
    vec_push(words, "python reprise_enter_inlined()");
}

static void write_gdb_script(const struct launch *launch, struct target *target,
                             byte_buffer *script) {
    (void)launch;
    script_write(target, script);
}

/* ---- gdb as a debug adapter, whose standard output is the editor's connection ---- */

static int prepare_adapter(struct launch *launch) {
    if (pipe2(launch->output, O_CLOEXEC) != 0)
        return error_from_errno("cannot make a pipe for the program's output");
    return prepare_socket(launch);
}

static void write_adapter_script(const struct launch *launch, struct target *target,
                                 byte_buffer *script) {
    script_write(target, script);
    script_write_adapter(launch->socket_path, launch->output[0], script);
}

static int explain_adapter_failure(void) {
    return error_hint(error_set(ENOTSUP, "gdb did not start as a debug adapter"),
                      "that takes gdb 15 or later, with Python; name one with -d");
}

/* ---- lldb ---- */

static void put_lldb_words(const struct launch *launch, word_list *words) {
    vec_push(words, "-o");
    vec_push(words, alloc_printf("command source -s true -e false -c false /proc/self/fd/%d",
                                 launch->script));
    vec_push(words, "-o");
    vec_push(words, "process status");
}

static void write_lldb_script(const struct launch *launch, struct target *target,
                              byte_buffer *script) {
    script_write_lldb(target, launch->socket_path, script);
}

/* ---- Delve ----
 * It opens a recording only by running `rr replay`, and connecting to the port that this prints. So
 * it finds a script of that name ahead on its $PATH, which prints ours. */

static int prepare_delve(struct launch *launch) {
    TRY(launch->listener = listener_open_port(&launch->port));
    AUTO_FREE char *folder = NULL;
    TRY(listener_make_folder(&folder));
    launch->stand_in = alloc_printf("%s/rr", folder);
    if (strchr(folder, ':') || *folder != '/')
        return error_set(EINVAL,
                         "%s cannot be on Delve's $PATH; set $TMPDIR to a whole path with "
                         "no ':' in it",
                         folder);
    AUTO_FREE char *script = alloc_printf("/proc/%d/fd/%d", getpid(), launch->script);
    return symlink(script, launch->stand_in) == 0
               ? 0
               : error_from_errno("cannot make %s", launch->stand_in);
}

static void put_delve_words(const struct launch *launch, word_list *words) {
    AUTO_FREE char *path =
        alloc_printf("%.*s:%s", (int)(strrchr(launch->stand_in, '/') - launch->stand_in),
                     launch->stand_in, getenv("PATH") ?: "/bin:/usr/bin");
    setenv("PATH", path, true);
    const char *trace = launch->options->replay.path;
    vec_push(words, "replay");
    vec_push(words, text_path_operand(trace));
}

/* From rr 5.8 on, Delve names the thread in its commands. A local name has no quotes in it. */
static void write_delve_script(const struct launch *launch, struct target *target,
                               byte_buffer *script) {
    AUTO_FREE char *executable = target_local_executable(target);
    put_format(script,
               "#!/bin/sh\n"
               "case $1 in\n"
               "--version) echo 'rr version 5.9.0' ;;\n"
               "replay) printf \"  gdb '%%s' '%%s' '%%s'\\n\" -ex "
               "'target extended-remote 127.0.0.1:%u' '%s' >&2 ;;\n"
               "*) echo 'reprise: Delve can only replay here; use reprise record' >&2; exit 1 ;;\n"
               "esac\n",
               launch->port, executable);
}

static int explain_delve_failure(void) {
    AUTO_FREE char *level = NULL;
    size_t size;
    if (file_read_all("/proc/sys/kernel/perf_event_paranoid", &level, &size) < 0 || size == 0 ||
        *level <= '1')
        return 0;
    return error_hint(
        error_set(EPERM,
                  "Delve opens no recording while kernel.perf_event_paranoid is above "
                  "1, and it is %c here. reprise itself has no such need",
                  *level),
        "\nlower it with 'sudo sysctl kernel.perf_event_paranoid=1', or debug in gdb");
}

static const struct debugger gdb = {
    .install_hint = "install gdb 13 or later, name it with -d, or wait for one with -s PORT",
    .file_flag = "-x",
    .is_gdb = true,
    .prepare = prepare_socket,
    .put_words = put_gdb_words,
    .write_script = write_gdb_script,
};

static const struct debugger adapter = {
    .install_hint = "install gdb 15 or later, or name it with -d",
    .file_flag = "-x",
    .is_gdb = true,
    .prepare = prepare_adapter,
    .put_words = put_script_words,
    .write_script = write_adapter_script,
    .explain_failure = explain_adapter_failure,
};

static const struct debugger lldb = {
    .install_hint = "install lldb, or give its path to -d; running backwards takes lldb 21",
    .file_flag = "-s",
    .prepare = prepare_socket,
    .put_words = put_lldb_words,
    .write_script = write_lldb_script,
};

static const struct debugger delve = {
    .install_hint = "install Delve, or give its path to -d",
    .file_flag = "--init",
    .prepare = prepare_delve,
    .put_words = put_delve_words,
    .write_script = write_delve_script,
    .explain_failure = explain_delve_failure,
};

const struct debugger *debugger_find(const char *program, bool is_adapter) {
    if (strstr(basename(program), "lldb"))
        return &lldb;
    if (strstr(basename(program), "dlv"))
        return &delve;
    return is_adapter ? &adapter : &gdb;
}
