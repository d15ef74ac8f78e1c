#include "base/progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/terminal.h"
#include "base/text.h"

enum { FIRST_DRAW_NS = NS_PER_SECOND / 2, REDRAW_NS = NS_PER_SECOND / 10, BAR_WIDTH = 20 };

/* There is one cursor, however many jobs or threads report. */
static bool line_is_wanted, line_is_drawn, line_is_taken, terminal_is_shared;

void progress_start(struct progress *progress, uint64_t log_interval_ns) {
    bool on_terminal = terminal_is_capable(STDERR_FILENO);
    line_is_wanted |= on_terminal;
    uint64_t now = clock_now_ns();
    *progress = (struct progress){
        .started_ns = now,
        .due_ns = now + (on_terminal ? FIRST_DRAW_NS : log_interval_ns),
        .interval_ns = on_terminal ? REDRAW_NS : log_interval_ns,
        .on_terminal = on_terminal,
    };
}

bool progress_is_due(const struct progress *progress) {
    return progress->interval_ns && clock_now_ns() >= progress->due_ns;
}

static bool is_in_background(void) {
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void draw(const char *text) {
    if (line_is_taken || terminal_is_shared || is_in_background())
        return;
    /* A line that wraps cannot be redrawn. No character has more columns than bytes. */
    int room = terminal_columns(STDERR_FILENO) - (int)sizeof "reprise: ";
    int length = (int)strnlen(text, room > 0 ? room : 0);
    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    fprintf(stderr, "\r%sreprise:%s %.*s\033[K", terminal_colour(STDERR_FILENO, COLOUR_BOLD),
            terminal_colour(STDERR_FILENO, COLOUR_PLAIN), length, text);
    line_is_drawn = true;
}

void progress_show(struct progress *progress, const char *format, ...) {
    if (!progress_is_due(progress))
        return;
    progress->due_ns = clock_now_ns() + progress->interval_ns;
    char formatted[512];
    va_list values;
    va_start(values, format);
    vsnprintf(formatted, sizeof formatted, format, values);
    va_end(values);
    AUTO_FREE char *text = text_escape(formatted);
    if (progress->on_terminal)
        draw(text);
    else
        fprintf(stderr, "reprise: %s\n", text);
}

void progress_show_share(struct progress *progress, const char *label, uint64_t done,
                         uint64_t total) {
    if (!progress_is_due(progress))
        return;
    int percent = done < total ? (int)((unsigned __int128)done * 100 / total) : 100;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', percent * BAR_WIDTH / 100);
    progress_show(progress, "%s [%-*s] %d%%, %" PRIu64 " s", label, BAR_WIDTH, bar, percent,
                  (clock_now_ns() - progress->started_ns) / NS_PER_SECOND);
}

void progress_clear(void) {
    if (line_is_drawn)
        fputs("\r\033[K", stderr);
    line_is_drawn = false;
}

void progress_make_way(int fd, const void *bytes, size_t size) {
    struct stat file;
    if (!line_is_wanted || terminal_is_shared || size == 0 || fstat(fd, &file) != 0)
        return;
    if (S_ISFIFO(file.st_mode)) {
        progress_clear();
        terminal_is_shared = true;
    } else if (S_ISCHR(file.st_mode) && isatty(fd)) {
        progress_clear();
        line_is_taken = ((const char *)bytes)[size - 1] != '\n';
    }
}
