/* The debugger's commands `calls` and `block`. A debugger's replay has no taps, so `reprise calls`
 * makes another, and each request passes on what that has printed, or waits for a moment. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gdb/questions.h"

enum { PATIENCE_MS = 200, READ_BYTES = 1 << 16 };

struct call_search {
    pid_t pid; /* 0 once it has ended. */
    int output;
    bool is_for_block;
    uint64_t address;
    byte_buffer unsent;
};

typedef VEC(char *) word_list;

static void add_word(word_list *words, const char *word) {
    vec_push(words, alloc_printf("%s", word));
}

static void free_words(word_list *words) {
    vec_each (word, words)
        free(*word);
    vec_free(words);
}

static _Noreturn void become_command(char *const *words, int output, pid_t server) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0)
        execv("/proc/self/exe", words);
    _exit(EXIT_REPRISE_FAILED);
}

static int start(struct server *server, word_list *words, const char *subject) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno("cannot make a pipe");
    AUTO_CLOSE int input = ends[1];
    char **first = vec_make_room(words, 0, 3);
    first[0] = alloc_printf("reprise");
    first[1] = alloc_printf("calls");
    first[2] = alloc_printf("--process=%u", session_process(server->session));
    add_word(words, "--");
    add_word(words, subject);
    add_word(words, server->target->session_options.replay.path);
    vec_push(words, NULL);
    pid_t self = getpid(), pid = fork();
    if (pid == 0)
        become_command(words->items, input, self);
    if (pid < 0) {
        close(ends[0]);
        return error_from_errno("cannot start 'reprise calls'");
    }
    server->call_search = alloc_zeroed(sizeof *server->call_search);
    *server->call_search = (struct call_search){pid, .output = ends[0]};
    return reply_ok(server);
}

static char *take_word(char **line) {
    char *word = *line ? strsep(line, " \t") : NULL;
    if (*line)
        *line += strspn(*line, " \t");
    return word;
}

/* The rest of the line is the function, since a name can have blanks. */
static int start_for_line(struct server *server, char *line, word_list *words) {
    while (line && *line == '-') {
        char *option = take_word(&line);
        option += strspn(option, "-");
        if (strcmp(option, "json") == 0) {
            add_word(words, "--json");
            continue;
        }
        struct place place;
        const char *value = take_word(&line);
        if (!value || (strcmp(option, "from") != 0 && strcmp(option, "to") != 0))
            line = NULL;
        if (!line)
            break;
        TRY(questions_read_place(server, value, &place));
        AUTO_FREE char *text = place_text(&place);
        vec_push(words, alloc_printf("--%s=%s", option, text));
    }
    size_t length = line ? strlen(line) : 0;
    if (length == 0)
        return error_set(EINVAL, "usage: calls [-from PLACE] [-to PLACE] [-json] FUNCTION");
    bool is_quoted = length > 1 && strchr("'\"", *line) && line[length - 1] == *line;
    line[length - is_quoted] = 0;
    return start(server, words, line + is_quoted);
}

int call_search_begin(struct server *server, struct scanner *packet) {
    AUTO_FREE char *line = scan_hex_text(packet);
    TRY(packet_check(packet));
    TRY(calls_end(server));
    word_list words = {0};
    int status = start_for_line(server, line, &words);
    free_words(&words);
    return status;
}

/* The address means nothing in the programs that the process has run before, or will. */
int call_search_begin_block(struct server *server, struct scanner *packet) {
    uint64_t address = scan_number(packet);
    TRY(packet_check(packet));
    TRY(calls_end(server));
    word_list words = {0};
    AUTO_FREE char *subject = alloc_printf("%#lx", address);
    add_word(&words, "--block");
    vec_push(&words, alloc_printf("--from=%lu", session_image_event(server->session)));
    vec_push(&words, alloc_printf("--to=%lu", questions_history(server).end));
    int status = start(server, &words, subject);
    free_words(&words);
    TRY(status);
    server->call_search->is_for_block = true;
    server->call_search->address = address;
    return 0;
}

static int reap(struct call_search *search) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(search->pid, &status, 0));
    search->pid = 0;
    return status;
}

static int conclude(struct server *server, struct call_search *search) {
    int status = reap(search);
    vec_push(&search->unsent, 0);
    char *said = (char *)search->unsent.items, *complaint = strstr(said, "reprise: ");
    search->unsent.count--;
    if (status != 0 && (!complaint || !WIFEXITED(status)))
        return error_set(EINTR, "interrupted");
    if (status != 0) {
        search->unsent.count = 0;
        *strchrnul(complaint, '\n') = 0;
        return error_set(EIO, "%s", complaint + strlen("reprise: "));
    }
    if (!search->is_for_block)
        return 0;
    AUTO_FREE char *lines = said;
    search->unsent = (byte_buffer){0};
    return block_describe(server, search->address, lines, &search->unsent);
}

/* How many bytes of whole lines. The latest messages wait, since they may be of a failure. */
static size_t count_ready(const struct call_search *search) {
    const char *text = (const char *)search->unsent.items;
    size_t size = search->unsent.count;
    if (!search->pid || size == 0)
        return size;
    if (search->is_for_block)
        return 0;
    const char *end = memrchr(text, '\n', size);
    while (end) {
        const char *before = memrchr(text, '\n', end - text);
        if (strncmp(before ? before + 1 : text, "reprise: ", strlen("reprise: ")) != 0)
            break;
        end = before;
    }
    return end ? end + 1 - text : 0;
}

/* Replies "text;BYTES", which may be none, or "end". */
int call_search_next(struct server *server, struct scanner *packet) {
    struct call_search *search = server->call_search;
    TRY(packet_check(packet));
    if (!search)
        return error_set(EINVAL, "no search has begun");
    if (search->pid && poll(&(struct pollfd){search->output, POLLIN, 0}, 1, PATIENCE_MS) > 0) {
        ssize_t size = TEMP_FAILURE_RETRY(
            read(search->output, vec_extend(&search->unsent, READ_BYTES), READ_BYTES));
        search->unsent.count -= READ_BYTES - (size > 0 ? size : 0);
        if (size <= 0)
            TRY(conclude(server, search));
    }
    size_t ready = count_ready(search);
    put_format(&server->reply, search->pid || ready ? "text;" : "end");
    if (ready == 0)
        return 0;
    put_hex(&server->reply, search->unsent.items, ready);
    vec_remove(&search->unsent, 0, ready);
    return 0;
}

void call_search_end(struct server *server) {
    AUTO_FREE struct call_search *search = server->call_search;
    if (!search)
        return;
    server->call_search = NULL;
    if (search->pid && kill(search->pid, SIGKILL) == 0)
        reap(search);
    close(search->output);
    vec_free(&search->unsent);
}
