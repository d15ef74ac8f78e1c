/* debuggers.h: how each kind of debugger is started, and led to the server.
 * Its process is forked before the trace is opened, and waits until its script is written. So only
 * the script can depend on the target. */
#pragma once

#include "gdb/packet.h"
#include "gdb/target.h"

/* Descriptors that are not in use are -1. */
struct launch {
    const struct debug_options *options;
    int listener;
    int socket_path; /* See listener_open_private. */
    uint16_t port;   /* Or 0. */
    int script;      /* A file in memory. */
    int output[2];   /* A pipe for what we and the program print, if the debugger is to show it. */
    char *stand_in;  /* A link that the debugger runs, alone in a folder of ours. Or NULL. */
};

typedef VEC(const char *) word_list;

struct debugger {
    const char *install_hint;
    const char *file_flag; /* For a file of its commands. */
    bool is_gdb;
    int (*prepare)(struct launch *launch);
    /* In its own process: adds its first arguments, and may change the environment. */
    void (*put_words)(const struct launch *launch, word_list *words);
    void (*write_script)(const struct launch *launch, struct target *target, byte_buffer *script);
    /* Optional. It has failed without connecting: fails with the reason, if there is a known one.
     */
    int (*explain_failure)(void);
};

/* Goes by the last part of the program's path, and takes any that it does not know for a gdb. */
const struct debugger *debugger_find(const char *program, bool is_adapter);
