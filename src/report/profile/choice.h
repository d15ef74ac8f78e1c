/* choice.h: the files of a trace that --binary means. It takes a path, then a file with the same
 * bytes, then a file name, and then a library's name without the rest of its version. */
#pragma once

#include "outline/images.h"
#include "report/profile/binary.h"

/* More than one if the name stood for different bytes during the recording. */
struct binary_choice {
    VEC(struct tracefmt_content) contents;
};

/* Fails with a list of the trace's programs and libraries. */
int binary_choose(const struct outline_images *images, struct tracefmt_reader *reader,
                  const char *wanted, struct binary_choice *choice);

bool binary_is_among(const struct binary *binary, const struct binary_choice *choice);
