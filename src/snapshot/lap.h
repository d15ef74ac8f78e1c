/* lap.h: the making of a new beginning for a ring, while its recording goes on.
 *
 * The lap is given one family after another, each at an event of its own. It keeps their state for
 * its head, and from then on copies what concerns them to its bridge. Once it has every living
 * thread it is cut, and the events that follow need nothing from before. */
#pragma once

#include "outline/outline.h"
#include "snapshot/survey.h"

struct lap;

/* `outline` is the recorder's, and has had every event. Call lap_free even on failure. */
int lap_begin(struct tracefmt_writer *writer, struct tracefmt_snapshot_writer *snapshots,
              struct outline *outline, uint64_t wall_ns, struct lap **lap);

/* Unless it was committed, this removes its snapshots, so none may be on its way to the disk. Once
 * the writer has been closed, it touches no file. Accepts NULL. */
void lap_free(struct lap *lap, bool has_writer);

bool lap_has_thread(const struct lap *lap, uint32_t id);

/* For a survey that is being written as a snapshot. */
void lap_add_family(struct lap *lap, const struct survey *survey);

/* For a process that runs outside the recording. */
void lap_add_unrecorded(struct lap *lap, uint32_t id);

/* Until the cut, call these with all that the writer and the outline are about to get. */
int lap_follow(struct lap *lap, const struct tracefmt_event *event);
int lap_follow_repeats(struct lap *lap, const struct tracefmt_event *event,
                       const struct tracefmt_repeat *repeats, size_t count);

/* Whether a family that it has came to share memory with one that it lacks. It is of no use then.
 */
bool lap_is_spoilt(const struct lap *lap);

/* Before the cut, call it for every object that later events may name. Without `keeps_content` they
 * may only change or drop it. Returns false if the lap has it already. */
bool lap_add_object(struct lap *lap, uint64_t id, bool keeps_content);

/* The head begins with that process, if it lives. `marks` are further effects for its START.
 * It replaces the recorder's outline by one that has only what the lap has. */
int lap_cut(struct lap *lap, uint32_t first_process, const struct tracefmt_effect *marks,
            size_t mark_count);

/* After the cut, once all its snapshots are on disk. */
int lap_commit(struct lap *lap);
