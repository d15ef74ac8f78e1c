#include "gdb/debug.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "gdb/peer.h"
#include "gdb/script.h"
#include "gdb/server.h"
#include "tracee/gate_program.h"

static int fill_script(struct target *target, int fd) {
    byte_buffer script = {0};
    script_write(target, &script);
    bool is_whole = pwrite(fd, script.items, script.count, 0) == (ssize_t)script.count;
    vec_free(&script);
    return is_whole ? 0 : error_from_errno("cannot write gdb's commands");
}

/* Leaves -1 in `*fd` if the connection came to nothing. */
static int accept_next(int listener, int *fd) {
    *fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    return *fd >= 0 || errno == EINTR || errno == ECONNABORTED
               ? 0
               : error_from_errno("cannot accept the debugger's connection");
}

/* ---- With a gdb of our own ---- */

/* The socket's name is gone again on return, so that nothing is left however reprise ends. The way
 * to it is /proc/self/fd/N of `*path_fd`, which only gdb inherits. */
static int listen_privately(int listener, int *path_fd) {
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *folder = alloc_printf("%s/reprise-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        return error_from_errno("cannot make %s, for gdb's connection; check $TMPDIR", folder);
    AUTO_CLOSE int folder_fd = open(folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX}; /* It has no room for a long $TMPDIR. */
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/gdb", folder_fd);
    int status = 0;
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 1) != 0 || (*path_fd = open(address.sun_path, O_PATH | O_CLOEXEC)) < 0)
        status = error_from_errno("cannot make a socket for gdb in %s", folder);
    unlink(address.sun_path);
    rmdir(folder);
    return status;
}

struct launch {
    struct gate gate; /* For its search of $PATH. */
    const char *const *arguments;
    int script, socket_path;
    int start[2]; /* A byte in this pipe lets gdb start. */
};

static int explain_missing(void) {
    return error_fallback_hint(
        -ENOENT, "\ninstall gdb 13 or later, name it with -d, or wait for one with -s PORT");
}

/* It is forked before the replay has changed our CPU affinity and signals. */
__attribute__((noreturn)) static void become_gdb(struct launch *launch) {
    char byte;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    close(launch->start[1]);
    if (read(launch->start[0], &byte, 1) != 1)
        _exit(EXIT_REPRISE_FAILED);
    fcntl(launch->script, F_SETFD, 0);
    fcntl(launch->socket_path, F_SETFD, 0);
    const char *own[] = {
        launch->gate.plan->path,
        "-q",
        "-x",
        alloc_printf("/proc/self/fd/%d", launch->script),
        "-ex",
        alloc_printf("target extended-remote /proc/self/fd/%d", launch->socket_path),
    };
    VEC(const char *) words = {0};
    memcpy(vec_extend(&words, ARRAY_LENGTH(own)), own, sizeof own);
    for (const char *const *argument = launch->arguments; *argument; argument++)
        vec_push(&words, *argument);
    vec_push(&words, NULL);
    execv(launch->gate.program, (char *const *)words.items);
    gate_program_explain(&launch->gate, errno);
    explain_missing();
    log_message("%s", error_message());
    _exit(EXIT_REPRISE_FAILED);
}

static int serve_child(struct target *target, struct launch *launch, int listener, pid_t gdb) {
    AUTO_CLOSE int ending = (int)syscall(SYS_pidfd_open, gdb, 0);
    if (ending < 0)
        return error_from_errno("cannot watch gdb's process");
    TRY(fill_script(target, launch->script));
    /* The terminal's keys are for gdb. A front end may send SIGINT to us alone. */
    server_catch_interrupts();
    signal(SIGQUIT, SIG_IGN);
    if (write(launch->start[1], "", 1) != 1)
        return error_from_errno("cannot start gdb");
    while (await_input(listener, ending)) {
        AUTO_CLOSE int fd = -1;
        TRY(accept_next(listener, &fd));
        if (fd >= 0)
            server_run(target, fd);
    }
    return 0;
}

int debug_with_gdb(const struct debug_options *options, const char *debugger,
                   const char *const *arguments) {
    struct launch launch = {.gate.plan = &(struct gate_plan){.path = debugger},
                            .arguments = arguments};
    if (gate_program_find(&launch.gate) < 0)
        return explain_missing();
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_CLOSE int script = files_in_memory("", 0), socket_path = -1;
    TRY(script);
    TRY(listen_privately(listener, &socket_path));
    launch.script = script;
    launch.socket_path = socket_path;
    pid_t gdb = pipe2(launch.start, O_CLOEXEC) == 0 ? fork() : -1;
    if (gdb < 0)
        return error_from_errno("cannot start gdb");
    if (gdb == 0)
        become_gdb(&launch);

    struct target target;
    int status = target_open(&target, options), ending = 0;
    if (status == 0)
        status = serve_child(&target, &launch, listener, gdb);
    close(launch.start[0]);
    close(launch.start[1]);
    if (status < 0)
        kill(gdb, SIGKILL);
    while (waitpid(gdb, &ending, 0) < 0 && errno == EINTR)
        continue;
    target_close(&target);
    TRY(status);
    return WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
}

/* ---- On a port ---- */

static int listen_on_loopback(int listener, uint16_t *port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int on = 1;
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return error_set(errno, "cannot listen on 127.0.0.1:%u: %s; -s 0 takes any free port",
                         *port, strerror(errno));
    *port = ntohs(address.sin_port);
    return 0;
}

/* The command has a line to itself, in the form that front ends look for in rr's output. */
static void print_invitation(struct target *target, int script, uint16_t port) {
    AUTO_FREE char *file = alloc_printf("/proc/%d/fd/%d", getpid(), script);
    AUTO_FREE char *connect = alloc_printf("target extended-remote 127.0.0.1:%u", port);
    AUTO_FREE char *executable = target_executable_name(target);
    const char *words[] = {"gdb", "-x", file, "-ex", connect, executable};
    AUTO_FREE char *command = text_quote_command(words, ARRAY_LENGTH(words) - (*executable != '/'));
    log_message("listening on 127.0.0.1:%u; connect with", port);
    fprintf(stderr, "  %s\n", command);
}

/* Only the first refusal is reported, so that a stranger cannot fill the log or block us on it. */
static bool admits(int fd, bool *has_refused) {
    uid_t user;
    if (peer_find_user(fd, &user) < 0)
        return false;
    if (user == 0 || user == geteuid())
        return true;
    if (!*has_refused)
        log_message("refused a connection from user %u; --any-user serves everyone on this machine",
                    user);
    *has_refused = true;
    return false;
}

static int serve_port(struct target *target, int listener, struct debug_port port) {
    AUTO_CLOSE int script = files_in_memory("", 0);
    TRY(script);
    TRY(fill_script(target, script));
    print_invitation(target, script, port.number);
    for (bool has_refused = false;;) {
        AUTO_CLOSE int fd = -1;
        await_input(listener, -1);
        TRY(accept_next(listener, &fd));
        if (fd < 0 || !(port.serves_any_user || admits(fd, &has_refused)))
            continue;
        server_run(target, fd);
        if (!port.keeps_listening)
            return 0;
        print_invitation(target, script, port.number);
    }
}

int debug_on_port(const struct debug_options *options, struct debug_port port) {
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    TRY(listen_on_loopback(listener, &port.number));
    struct target target;
    int status = target_open(&target, options);
    if (status == 0)
        status = serve_port(&target, listener, port);
    target_close(&target);
    return status;
}

int debug_print_script(const struct debug_options *options) {
    struct target target;
    byte_buffer script = {0};
    int status = target_open(&target, options);
    if (status == 0)
        script_write(&target, &script);
    target_close(&target);
    if (script.count > 0)
        fwrite(script.items, 1, script.count, stdout);
    vec_free(&script);
    return status;
}
