/* session_state.h: what session.c and detour.c share. */
#pragma once

#include "replay/history.h"

struct bookmark {
    struct checkpoint *checkpoint;
    uint32_t process;
};

struct session {
    struct history history;
    struct traps traps;
    struct tracefmt_reader *browser; /* Reads anywhere, without disturbing the cursor's reader. */
    VEC(struct bookmark *) bookmarks;
    struct checkpoint *before_detour; /* Or NULL. */
    uint32_t last_thread;             /* That a stop has named. */
    bool is_quiet;
};
