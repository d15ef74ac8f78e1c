/* calls.h: the answers of `reprise calls`, on standard output. Both return the replay's verdict. */
#pragma once

#include "report/calls/follow.h"

struct calls_summary {
    uint64_t count;
    struct place example; /* The first one's. */
};

/* Each call of the question's callees, in the order in which they began. */
int calls_list(const struct call_question *question, bool as_json, struct calls_summary *summary);

/* Each allocation of the memory at `address`, and each release. The callees are by the next. */
int calls_list_blocks(const struct call_question *question, uint64_t address, bool as_json,
                      struct calls_summary *summary);
int calls_classify_allocator(const char *symbol);

/* Who and where: a line's start, or the first members of an object. */
void calls_add_heading(text_buffer *out, const struct call *call, bool as_json);
