#include "gdb/debug.h"

#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "gdb/listener.h"
#include "gdb/script.h"
#include "gdb/server.h"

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

static int serve_port(struct target *target, int listener, struct debug_port port) {
    AUTO_CLOSE int script = files_in_memory("", 0);
    TRY(script);
    byte_buffer commands = {0};
    script_write(target, &commands);
    TRY(files_fill(script, &commands));
    print_invitation(target, script, port.number);
    for (bool has_refused = false;;) {
        AUTO_CLOSE int fd = -1;
        await_input(listener, -1);
        TRY(listener_accept(listener, &fd));
        if (fd < 0 || !(port.serves_any_user || listener_admits(fd, &has_refused)))
            continue;
        server_run(target, fd);
        if (!port.keeps_listening)
            return 0;
        print_invitation(target, script, port.number);
    }
}

int debug_on_port(const struct debug_options *options, struct debug_port port) {
    AUTO_CLOSE int listener = listener_open_port(&port.number);
    TRY(listener);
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
