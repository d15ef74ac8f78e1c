/* lookouts.h: what inotify has told of each file that is or was mapped, or has changed hands.
 * It does not say who did a thing. excuses.h takes out our own part; verdicts.h judges the rest. */
#pragma once

#include <sys/inotify.h>

#include "record/files/objects.h"

enum { OF_WRITES = IN_MODIFY | IN_CLOSE_WRITE, OF_OPENINGS = IN_OPEN | IN_CLOSE_NOWRITE };

/* What is yet to be judged. */
struct news {
    int openings, reader_closes;
    bool has_write, has_writer_close;
    uint64_t late_object; /* The id of one that a thread has run with since, or 0. */
};

struct lookout {
    dev_t device;
    ino_t inode;
    char *name;              /* NULL until it is watched. */
    int watch, folder_watch; /* inotify's numbers, or 0. */
    uint32_t interest;       /* In inotify's bits. */
    struct news news;
    int own_readers;  /* Openings of the recording's whose closes are still to come. */
    int known_grips;  /* Of strangers, whose openings are no longer news. */
    bool is_in_doubt; /* A stranger's opening may have been excused with one of our own. */
    bool is_exposed;  /* A stranger may store to it at any time. */
    bool was_surveyed;
    bool was_sent_within; /* From one socket of the recording's to another. */
    bool has_changed;     /* Its objects are still to follow. */
};

struct lookouts {
    int inotify;                   /* Or -1. */
    struct map by_inode, by_watch; /* The first owns them. */
    struct map folder_users;       /* How many have each folder's watch. */
    VEC(struct lookout *) pending; /* Those with news, or that have changed. */
    uint64_t last_stop_ns;         /* At which news was read. */
    bool has_judged_stop, has_doubts, watches_system_files, has_failed;
};

void lookouts_start(struct recorder *recorder);
void lookouts_finish(struct recorder *recorder);

/* NULL if there is none, or no trace is being written. */
struct lookout *lookouts_find(const struct recorder *recorder, dev_t device, ino_t inode);
struct lookout *lookouts_for(struct recorder *recorder, dev_t device, ino_t inode);

/* Adds to the interest in the file, which is open as our `fd`. */
void lookouts_watch(struct recorder *recorder, struct lookout *lookout, int fd, uint32_t interest);

void lookouts_read_news(struct recorder *recorder);
void lookouts_make_pending(struct recorder *recorder, struct lookout *lookout);

/* A user has only so many watches. */
void lookouts_drop_idle(struct recorder *recorder);

static inline bool lookout_has_news(const struct lookout *lookout) {
    const struct news *news = &lookout->news;
    return news->openings || news->reader_closes || news->has_write || news->has_writer_close;
}
