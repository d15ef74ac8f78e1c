/* proc_text.h: the text of a status, stat or limits file as it would be without reprise. */
#pragma once

#include "record/state/recorder.h"

/* `text` is the kernel's, and describes `owner`. The caller frees the result. */
char *proc_text_edit(const struct thread *owner, const char *text);
