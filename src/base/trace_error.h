/* trace_error.h: brings a failure of libtracefmt under the convention of error.h. */
#pragma once

#include <tracefmt.h>

#include "base/error.h"

static inline int error_from_trace(const struct tracefmt_error *error) {
    return error_set(error->code, "%s", error->message);
}
