/* index.h: a trace's outline, kept in a side file so that nobody need read every event.
 * An index that is missing, behind or damaged only costs time. */
#pragma once

#include "outline/outline.h"

/* Fills an empty outline with the whole trace's: from the index, and any events after that.
 * It moves the reader. Call outline_free afterwards, even on failure. */
int index_load(struct outline *outline, struct tracefmt_reader *reader);

/* Fails with EBADMSG if the trace has an index that is damaged. It moves the reader. */
int index_verify(struct tracefmt_reader *reader);

/* The outline has had every event that the writer has, or that the locked reader can read. */
int index_save_recorded(struct outline *outline, struct tracefmt_writer *writer);
int index_save_read(struct outline *outline, struct tracefmt_reader *reader);
