#include "fail.h"

#include "folder.h"
#include "manifest.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Declares `text`, and formats the caller's variable arguments into it. */
#define FORMAT_ARGUMENTS(text, format)                                                             \
    char text[sizeof(struct tracefmt_error)];                                                      \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(text, sizeof(text), format, arguments);                                              \
    va_end(arguments)

int tf_fail(struct tracefmt_error *error, int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->code = code;
    return -code;
}

int tf_fail_errno(struct tracefmt_error *error, const char *format, ...) {
    int code = errno;
    FORMAT_ARGUMENTS(action, format);
    char reason[128];
    return tf_fail(error, code, "%s: %s", action, strerror_r(code, reason, sizeof reason));
}

int tf_fail_memory(struct tracefmt_error *error) {
    return tf_fail(error, ENOMEM, "not enough memory for the trace's data");
}

int tf_fail_damaged(struct tracefmt_error *error, const char *path, const char *name,
                    uint64_t offset, const char *format, ...) {
    FORMAT_ARGUMENTS(problem, format);
    /* A ring's head may need any of its chunks. */
    bool is_ring_chunk = strcmp(basename(path), TF_RING_FOLDER) == 0 &&
                         !tf_is_manifest_name(name) && strcmp(name, TF_SNAPSHOTS_FOLDER) != 0;
    bool is_side_file =
        strcmp(name, TF_INDEX_FILE) == 0 || (tf_names_snapshots(name) && !is_ring_chunk);
    const char *remedy = is_side_file
                             ? "the trace replays all the same, and 'reprise index' mends this"
                             : "copy or record the trace again";
    return tf_fail(error, EBADMSG, "%s/%s is damaged at offset %" PRIu64 ": %s; %s", path, name,
                   offset, problem, remedy);
}

int tf_fail_newer(struct tracefmt_error *error, const char *path, const char *format, ...) {
    FORMAT_ARGUMENTS(feature, format);
    return tf_fail(error, EPROTONOSUPPORT,
                   "%s is in a newer format: it uses %s; open it with a newer reprise", path,
                   feature);
}
