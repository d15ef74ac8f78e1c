/* server.h: answers one debugger's packets, and the state that the parts of that share.
 * server.c has the table of packets. Each handler gets what follows the packet's name, and writes
 * to `reply`. If it fails, an error is sent instead.
 *
 * Between packets no move is under way, and `session` is the target's. */
#pragma once

#include <signal.h>

#include "gdb/connection.h"
#include "gdb/register_file.h"
#include "gdb/target.h"
#include "translate/dataflow.h"

/* Serves until the connection closes. */
void server_run(struct target *target, int fd);

/* Makes SIGINT interrupt a move, rather than end reprise. */
void server_catch_interrupts(void);

/* What the debugger has said that it understands. */
struct client_features {
    bool multiprocess, swbreak, forks, vforks, execs, no_resumed, error_messages;
    bool descriptions; /* Of registers, in XML. */
};

/* Others get what gdb does. */
enum client_kind { CLIENT_GDB, CLIENT_LLDB, CLIENT_DELVE };

/* See loans.c. */
struct loan {
    tracee_address start;
    size_t size;
    int protection;
    char *bytes;
};

struct breakpoint {
    uint32_t process;
    bool is_hardware;
    tracee_address address;
    VEC(byte_buffer) conditions; /* It counts if any holds, or there is none. */
};

struct watch {
    uint32_t process;
    struct watchpoint watchpoint;
    uint64_t hash; /* Of its bytes as the resumption began, if it is one of several. */
};

/* See points_owe_changes. */
struct owed_watches {
    VEC(struct watchpoint) changed;
    struct session_stop stop;
    enum session_direction direction;
};

/* What the debugger has asked the program to do. */
struct resumption {
    enum session_direction direction;
    uint32_t process;
    uint32_t stepping;                     /* Or 0. */
    tracee_address range_start, range_end; /* Stepping goes on while the pc is in it. */
    uint32_t only;                         /* If not 0, gdb expects no other thread to stop. */
};

/* See running.c. */
struct deferred_stop {
    struct session_stop stop; /* Its thread is 0 if there is none. */
    tracee_address pc;
    enum session_direction direction;
    struct bookmark *place; /* NULL if the replay is still there. */
};

/* See calls.c. */
struct function_call {
    unsigned depth;
    uint32_t thread;               /* Whose registers have been changed, or 0. */
    tracee_address return_address; /* While the function runs. */
    struct register_file saved;
};

enum { GDB_SIGNALS = 256, CATCHABLE_CALLS = 1024, GLIBC_FIELDS = 2 };

/* gdb's attempt to move a thread past an int3, until its next resumption. */
struct skip {
    uint32_t thread; /* Or 0. */
    tracee_address pc;
};

struct server {
    struct target *target;
    struct session *session; /* The target's. */
    uint64_t xcr0;
    struct connection connection;
    byte_buffer reply;
    struct client_features client;
    enum client_kind client_kind;
    uint32_t thread;          /* The one that registers and memory are those of. */
    struct thread_id resumed; /* From `Hc`. */
    VEC(uint32_t) attached;   /* The processes that gdb knows. */
    char *executable;         /* The name that gdb was last given. */
    uint64_t image_event;     /* And the image that it stood for. */

    VEC(struct breakpoint) breakpoints;
    VEC(struct watch) watches;
    bool trusts_conditions; /* See points_stop_task. */
    bool passes[GDB_SIGNALS];
    bool catches_call[CATCHABLE_CALLS];

    const struct resumption *running; /* During a resumption. */
    uint64_t lifted;             /* The breakpoint that gdb has taken from under a thread, or 0. */
    struct traps fence;          /* See range.c. */
    tracee_address fenced_stack; /* The only stack pointer that it holds for, or 0. */
    uint64_t next_steps;         /* During `next`, the moves so far plus 1. Else 0. */
    uint64_t report_due_ns;      /* When to say next how far it has come. */
    bool must_finish;            /* The move cannot be interrupted. */
    /* Stops that take no move, for the next resumptions to give. */
    bool owes_vfork_done, owes_arrival, owes_call_end;
    char *refusal; /* Why `run` has not moved, or NULL. */
    struct deferred_stop deferred;
    struct owed_watches owed_watches;
    struct skip skip;
    struct sites *sites; /* Or NULL. */
    bool is_probing;     /* See origin/command.c. */
    struct spot probed;  /* Its size is 0 until a write has been tried. */

    struct function_call call;
    VEC(int) open_files;
    VEC(struct loan) loans;              /* From the highest down. */
    uint64_t glibc_fields[GLIBC_FIELDS]; /* See loader.c. */
    struct write_search *search;         /* Or NULL. */
    struct call_search *call_search;     /* Or NULL. */
};

typedef int packet_handler(struct server *server, struct scanner *packet);

/* Fails unless the whole packet has been read, and made sense. */
int packet_check(const struct scanner *packet);
int reply_ok(struct server *server);

/* threads.c */

packet_handler threads_select, threads_check_alive, threads_current, threads_list_first,
    threads_list_rest, threads_name, threads_detach;
int threads_describe(struct server *server, byte_buffer *xml);
void threads_put_id(struct server *server, byte_buffer *text, uint32_t thread);

/* Selects the thread, and makes its process the session's chosen one. */
int threads_choose(struct server *server, struct thread_id id);

/* The selected thread. Fails if the process has ended. */
int threads_task(const struct server *server, struct task **task);

/* state.c */

packet_handler state_read_registers, state_write_registers, state_read_register,
    state_write_register, state_read_memory, state_write_hex, state_write_binary;

/* Reads only what the program itself has mapped. Returns how many leading bytes that is. */
size_t state_read(struct task *task, tracee_address address, void *bytes, size_t size);

/* transfers.c, host_io.c */

packet_handler transfer_read, transfer_write_siginfo, host_io;
void host_io_free(struct server *server);

/* proc_files.c */

/* Returns a descriptor, or -ENOENT if that is none of those files. */
int proc_open(struct server *server, const char *path);

/* NULL if it is unknown. The caller frees it. */
char *proc_read_link(struct server *server, const char *path);

struct mapping;
const char *proc_mapping_name(const struct mapping *mapping);

/* lldb_packets.c, loans.c */

packet_handler lldb_describe_host, lldb_describe_process, lldb_describe_region,
    lldb_describe_thread, lldb_go, loans_make, loans_return, loans_begin_call, loans_end_call;

/* Adds to a stop reply what lldb needs besides. */
void lldb_explain_stop(struct server *server, int signal, uint32_t thread, const char *fields);

/* The borrowed bytes at `address`, or NULL. It cuts `*size` to as many as there are. */
char *loans_find(const struct server *server, tracee_address address, size_t *size);
void loans_free(struct server *server);

/* loader.c */

packet_handler loader_take_symbol, loader_find_guest, loader_find_tls;
int loader_describe_libraries(struct server *server, byte_buffer *xml);

/* points.c */

packet_handler points_insert, points_remove, points_trust_conditions;

/* Gives the session those of the chosen process. */
void points_arm(struct server *server);
void points_forget(struct server *server, uint32_t process); /* 0 for all. */
const struct breakpoint *points_find(const struct server *server, tracee_address address);

/* One instruction or event can change several watched places, and gdb looks only at those with the
 * address that a stop names. So the others get stops of their own. Call the first before a move,
 * the second for its SESSION_WATCHPOINT, and the third before the next. It gives NULL at the end.
 */
void points_note_contents(struct server *server);
void points_owe_changes(struct server *server, const struct session_stop *stop);
const struct session_stop *points_take_owed(struct server *server);

/* Whether the task is at a breakpoint whose condition may hold. */
bool points_stop_task(const struct server *server, struct task *task);

/* resume.c */

packet_handler resume_by_actions, resume_continue, resume_step, resume_back_continue,
    resume_back_step, resume_restart, resume_pass_signals, resume_catch_calls;

unsigned resume_catches(void *context, const struct tracefmt_event *event);

/* `spawn` may be NULL. */
bool resume_reports_fork(const struct server *server, const struct tracefmt_effect *spawn);

/* running.c */

/* Carries out `running`, and writes the stop reply. */
int running_move(struct server *server);
bool running_accepts(void *context, uint32_t thread, struct task *task);
void running_drop_deferred(struct server *server);

/* Drops the stops that were owed or deferred as well. */
void running_forget(struct server *server);

/* range.c */

/* Runs the stepping thread on in its range, with SESSION_ARRIVED where it may be about to leave it
 * or has. Returns 0 if it must step instead, and else 1. It spoils the session's traps. */
int range_run(struct server *server, bool passes_calls, struct session_stop *stop);
bool range_is_at_fence(const struct server *server, uint32_t thread, const struct task *task);

/* Our script says that the command is `next`, and later that it is over. */
packet_handler range_begin_next;
void range_end_next(struct server *server);

/* stops.c */

packet_handler stops_repeat;

/* Makes the stop the target's latest, and the reply. */
int stops_report(struct server *server, const struct session_stop *stop);

/* `signal` is the kernel's number, and `fields` are the stop reply's own. */
void stops_reply(struct server *server, int signal, uint32_t thread, const char *fields);

/* If the executable is not the one that gdb knows, replies with an exec. */
bool stops_report_new_image(struct server *server);

/* The signal that the selected thread is stopped for. */
siginfo_t stops_signal_info(struct server *server);

/* calls.c */

void calls_note_save(struct server *server);
int calls_note_restore(struct server *server);

/* Fails, with the reason, unless gdb is preparing a call. Gives the thread's copy. */
int calls_allow_write(struct server *server, struct task **task);

/* Returns 1 if the resumption belonged to a call, and has been answered. */
int calls_resume(struct server *server, const struct resumption *resumption);
int calls_end(struct server *server);

/* origin/command.c */

packet_handler origin_probe, origin_answer;

/* While it `is_probing`, these note what a write would change, and fail. */
int origin_probe_registers(struct server *server, const struct register_file *changed);
int origin_probe_memory(struct server *server, tracee_address address, const byte_buffer *bytes);

/* call_search.c */

packet_handler call_search_begin, call_search_begin_block, call_search_next;
void call_search_end(struct server *server);

/* commands.c, write_search.c */

packet_handler commands_rr, commands_monitor, write_search_begin, write_search_next,
    write_search_finish;

/* Decimal, with any blanks around it. */
bool commands_parse_number(const char *text, uint64_t *number);

/* Returns to where any search began. */
int write_search_end(struct server *server);
