/* report.h: the result of `reprise snippet`, as a table or as JSON. */
#pragma once

#include <stdio.h>

#include "measure/snippet/snippet.h"

/* Only for a snippet that finished. */
void snippet_print_table(FILE *out, const struct snippet_request *request,
                         const struct snippet_image *image, const struct snippet_result *result);

void snippet_print_json(FILE *out, const struct snippet_request *request,
                        const struct snippet_image *image, const struct snippet_result *result);
