/* annotations.h: the pure parser of one comment, for source.c. */
#pragma once

#include "measure/snippet/source.h"

/* Adds to `source` what the comment declares, if it is an annotation. Cuts `comment` into words. */
int snippet_annotation_parse(struct snippet_source *source, unsigned line, char *comment);
