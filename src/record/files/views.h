/* views.h: moves the mappings of one object, in every address space, over to another. */
#pragma once

#include "record/state/recorder.h"

/* Adds to the draft. The pages that a private view has made its own keep their bytes. */
void views_rebind(struct recorder *recorder, const struct object *from, struct object *to);
