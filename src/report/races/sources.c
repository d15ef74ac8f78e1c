#include "report/races/sources.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

void sources_start(struct sources *sources, struct tracefmt_reader *reader, const char *trace) {
    const struct tracefmt_header *header = tracefmt_reader_header(reader);
    struct tracefmt_summary summary = {0};
    tracefmt_reader_summary(reader, &summary, &(struct tracefmt_error){0});
    *sources = (struct sources){trace, header->directory,
                                .recording_end_ns = header->start_ns + summary.wall_ns};
}

void sources_free(struct sources *sources) {
    vec_each (file, &sources->all) {
        free((*file)->path);
        free((*file)->text);
        free(*file);
    }
    vec_free(&sources->all);
    map_free(&sources->by_path);
}

static bool is_regular(const char *path, struct stat *status) {
    return stat(path, status) == 0 && S_ISREG(status->st_mode);
}

static uint64_t changed_ns(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * NS_PER_SECOND + status->st_mtim.tv_nsec;
}

/* The trace chooses the path, and a file of /proc can be endless whatever its size. */
static void read_text(const struct sources *sources, struct source_text *file) {
    enum { MOST_BYTES = 64 << 20 };
    AUTO_FREE char *packed = alloc_printf("%s/" TRACEFMT_SOURCES "%s", sources->trace, file->path);
    struct stat status;
    AUTO_CLOSE int fd = file_open_regular(is_regular(packed, &status) ? packed : file->path);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > MOST_BYTES)
        return;
    file->changed_ns = changed_ns(&status);
    AUTO_FREE char *text = alloc_zeroed(status.st_size + 1);
    if (read(fd, text, status.st_size) == status.st_size)
        file->text = alloc_printf("%s", text + text_order_mark_bytes(text));
}

bool sources_has_changed(const struct sources *sources, const struct source_text *file,
                         const char *program) {
    struct stat status;
    return file->changed_ns > sources->recording_end_ns ||
           (!path_is_library(file->path) && is_regular(program, &status) &&
            file->changed_ns > changed_ns(&status));
}

/* Takes `path`. */
static struct source_text *open_path(struct sources *sources, char *path) {
    uint64_t key = XXH3_64bits(path, strlen(path));
    struct source_text *file = map_get_pointer(&sources->by_path, key);
    if (file) {
        free(path);
        return file;
    }
    file = vec_push(&sources->all, alloc_zeroed(sizeof *file));
    file->path = path;
    map_put_pointer(&sources->by_path, key, file);
    read_text(sources, file);
    return file;
}

struct source_text *sources_open(struct sources *sources, const struct source_place *place) {
    const char *folder =
        place->folder && *place->folder == '/' ? place->folder : sources->recorded_folder;
    return open_path(sources, *place->file == '/' ? alloc_printf("%s", place->file)
                                                  : alloc_printf("%s/%s", folder, place->file));
}

/* Returns what follows `#word` on the line, or NULL. */
static const char *after_directive(const char *line, const char *word) {
    line += strspn(line, " \t");
    if (*line != '#')
        return NULL;
    line += 1 + strspn(line + 1, " \t");
    if (strncmp(line, word, strlen(word)) != 0)
        return NULL;
    line += strlen(word);
    return line + strspn(line, " \t");
}

/* The compiler's search path is not recorded, so this tries the usual places. */
static struct source_text *open_included(struct sources *sources, const struct source_text *from,
                                         const char *operand) {
    static const char *const folders[] = {"", "../", "include/", "../include/"};
    int length = (int)strcspn(operand + 1, "\">\n");
    int folder_length = (int)(basename(from->path) - from->path);
    for (size_t i = 0; *operand == '"' && i < ARRAY_LENGTH(folders); i++) {
        AUTO_FREE char *path =
            alloc_printf("%.*s%s%.*s", folder_length, from->path, folders[i], length, operand + 1);
        struct source_text *file =
            open_path(sources, realpath(path, NULL) ?: alloc_printf("%s", path));
        if (file->text)
            return file;
    }
    AUTO_FREE char *usual = alloc_printf("/usr/include/%.*s", length, operand + 1);
    struct source_text *file = open_path(sources, alloc_printf("%s", usual));
    return file->text ? file
                      : open_path(sources, alloc_printf("/usr/include/x86_64-linux-gnu/%.*s",
                                                        length, operand + 1));
}

static const char *end_of_line(const char *line) {
    const char *end = strchrnul(line, '\n');
    while (*end && end > line &&
           (end[-1] == '\\' || (end[-1] == '\r' && end - 1 > line && end[-2] == '\\')))
        end = strchrnul(end + 1, '\n');
    return end;
}

int sources_find_macro(struct sources *sources, struct source_text *file, const char *name,
                       bool (*visit)(void *context, const char *body), void *context) {
    enum { MOST_FILES = 1000 };
    VEC(struct source_text *) files = {0};
    VEC(char *) bodies = {0}; /* A visit may search too. */
    size_t length = strlen(name);
    vec_push(&files, file)->search = ++sources->searches;
    for (size_t i = 0; i < MIN(files.count, MOST_FILES); i++) {
        for (const char *line = files.items[i]->text, *end; line && *line; line = end + !!*end) {
            end = end_of_line(line);
            const char *macro = after_directive(line, "define");
            if (macro && strncmp(macro, name, length) == 0 && !isalnum((uint8_t)macro[length]) &&
                macro[length] != '_')
                vec_push(&bodies, alloc_checked(strndup(macro + length, end - macro - length)));
            const char *operand = after_directive(line, "include");
            struct source_text *included = operand && (*operand == '"' || *operand == '<')
                                               ? open_included(sources, files.items[i], operand)
                                               : NULL;
            if (included && included->search != sources->searches)
                vec_push(&files, included)->search = sources->searches;
        }
    }
    int answer = bodies.count > 0 ? 0 : -1;
    vec_each (body, &bodies) {
        answer = answer || visit(context, *body);
        free(*body);
    }
    vec_free(&bodies);
    vec_free(&files);
    return answer;
}
