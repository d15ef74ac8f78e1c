#include "report/calls/listing.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/progress.h"

enum { MOST_HELD_BYTES = 8 << 20, WRITE_BYTES = 64 << 10, PATIENCE_NS = NS_PER_SECOND / 10 };

struct line {
    struct line *next;
    text_buffer text;
    size_t held_bytes;
    bool is_open;
};

/* In the spool, ahead of its text. One that was open stays in memory. */
struct spooled {
    struct line *line;
    size_t size;
};

static void append(text_buffer *buffer, const char *text, size_t size) {
    if (size)
        memcpy(vec_extend(buffer, size), text, size);
}

/* The replay's timer would cut short a write to a full pipe, and stdio gives up. */
static int flush(struct listing *listing) {
    text_buffer *text = &listing->unwritten;
    sigset_t timer, before;
    if (text->count == 0)
        return 0;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &timer, &before);
    progress_make_way(fileno(listing->out), text->items, text->count);
    fwrite(text->items, 1, text->count, listing->out);
    fflush(listing->out);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    text->count = 0;
    listing->flushed_ns = clock_now_ns();
    return ferror(listing->out) ? error_set(EIO, "cannot write to standard output") : 0;
}

static int write_text(struct listing *listing, const text_buffer *text) {
    text_add(&listing->unwritten, listing->written++ ? listing->separator : "");
    append(&listing->unwritten, text->items, text->count);
    bool is_due = listing->unwritten.count >= WRITE_BYTES ||
                  clock_now_ns() - listing->flushed_ns > PATIENCE_NS;
    return is_due ? flush(listing) : 0;
}

static int write_line(struct listing *listing, struct line *line) {
    int status = write_text(listing, &line->text);
    vec_free(&line->text);
    free(line);
    return status;
}

static int complain_of_spool(void) {
    return error_hint(
        error_from_errno("cannot keep the calls that wait for an earlier one's result"),
        "set TMPDIR to a folder with more room");
}

static int spool_all(struct listing *listing) {
    if (!listing->spool)
        TRY(file_open_temporary(&listing->spool));
    fseeko(listing->spool, listing->spool_end, SEEK_SET);
    for (struct line *line; (line = listing->first);) {
        listing->first = line->next;
        struct spooled head = {line->is_open ? line : NULL, line->is_open ? 0 : line->text.count};
        fwrite(&head, sizeof head, 1, listing->spool);
        fwrite(line->text.items, 1, head.size, listing->spool);
        listing->spool_end += (off_t)(sizeof head + head.size);
        if (!line->is_open) {
            vec_free(&line->text);
            free(line);
        }
    }
    listing->held_bytes = 0;
    return fflush(listing->spool) || ferror(listing->spool) ? complain_of_spool() : 0;
}

/* Up to a line that is open, which is then awaited. */
static int write_spooled(struct listing *listing) {
    struct line read = {0};
    struct spooled head;
    int status = 0;
    fseeko(listing->spool, listing->spool_read, SEEK_SET);
    while (status == 0 && !listing->awaited && listing->spool_read < listing->spool_end) {
        read.text.count = 0;
        if (fread(&head, sizeof head, 1, listing->spool) != 1 ||
            (head.size &&
             fread(vec_extend(&read.text, head.size), head.size, 1, listing->spool) != 1)) {
            status = complain_of_spool();
            break;
        }
        listing->spool_read += (off_t)(sizeof head + head.size);
        if (head.line && head.line->is_open)
            listing->awaited = head.line;
        else
            status = head.line ? write_line(listing, head.line) : write_text(listing, &read.text);
    }
    if (listing->spool_read == listing->spool_end)
        listing->spool_read = listing->spool_end = 0;
    vec_free(&read.text);
    return status;
}

static int write_ready(struct listing *listing) {
    struct line *line = listing->awaited;
    if (line && !line->is_open) {
        listing->awaited = NULL;
        TRY(write_line(listing, line));
    }
    if (!listing->awaited && listing->spool_end)
        TRY(write_spooled(listing));
    while (!listing->awaited && (line = listing->first) && !line->is_open) {
        listing->first = line->next;
        listing->held_bytes -= line->held_bytes;
        TRY(write_line(listing, line));
    }
    return listing->held_bytes > MOST_HELD_BYTES ? spool_all(listing) : 0;
}

int listing_begin(struct listing *listing, uint64_t id, const char *text, size_t size,
                  bool is_whole) {
    enum { USUAL_END_BYTES = 48 };
    struct line *line = alloc_zeroed(sizeof *line);
    vec_extend(&line->text, size + USUAL_END_BYTES);
    memcpy(line->text.items, text, line->text.count = size);
    line->is_open = !is_whole;
    listing->held_bytes += line->held_bytes = sizeof *line + line->text.capacity;
    *(listing->first ? &listing->last->next : &listing->first) = line;
    listing->last = line;
    if (line->is_open)
        map_put_pointer(&listing->open, id, line);
    return write_ready(listing);
}

int listing_end(struct listing *listing, uint64_t id, const char *text, size_t size) {
    struct line *line = map_get_pointer(&listing->open, id);
    if (!line)
        return 0;
    map_remove(&listing->open, id);
    append(&line->text, text, size);
    line->is_open = false;
    return write_ready(listing);
}

int listing_finish(struct listing *listing) {
    for (size_t i = 0; i < listing->open.capacity; i++) {
        struct line *line = (void *)listing->open.slots[i].value;
        if (!line)
            continue;
        text_add(&line->text, listing->unended);
        line->is_open = false;
    }
    int status = write_ready(listing) ?: flush(listing);
    for (struct line *line; (line = listing->first); free(line)) {
        listing->first = line->next;
        vec_free(&line->text);
    }
    if (listing->spool)
        fclose(listing->spool);
    map_free(&listing->open);
    vec_free(&listing->unwritten);
    return status;
}
