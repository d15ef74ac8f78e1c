#include "report/pack.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "base/trace_error.h"
#include "outline/index.h"
#include "unwind/debug_files.h"

#define PLACEHOLDER "reprise-placeholder"

/* One message stands for many files. */
struct problem {
    size_t count;
    char *first;
};

struct pack {
    const struct pack_options *options;
    struct pack_totals *totals;
    struct tracefmt_packer *packer;
    const char *origin; /* If set, the trace whose packed files are the only ones taken. */
    const char *recorded_folder;
    uint64_t recording_end_ns;
    struct map seen_contents, seen_sources, seen_missing;
    struct map debug_origins; /* From the hash of a name to that of the path that has taken it. */
    bool found_debug_info;
    struct problem lacking_system_files;

    const char *program; /* The file being searched, and what is wrong with its parts. */
    struct problem missing_sources, missing_debug_files, changed_sources;
};

static uint64_t hash_of(const char *text) {
    return XXH3_64bits(text, strlen(text)) | 1;
}

/* Most users have no sources for these, and need no message about each. */
static bool is_from_distribution(const char *path) {
    return fnmatch("/?(usr/)@(lib*|bin|sbin)/*", path, FNM_EXTMATCH) == 0;
}

static bool is_new(struct map *seen, uint64_t key) {
    bool was_seen = map_get(seen, key);
    map_put(seen, key, true);
    return !was_seen;
}

static void show(const struct pack *pack, const char *verdict, const char *path) {
    AUTO_FREE char *shown = text_escape(path);
    if (pack->options->verbose)
        printf("%-8s %s\n", verdict, shown);
}

static void count_problem(struct problem *problem, const char *path) {
    if (problem->count++ == 0)
        problem->first = alloc_printf("%s", path);
}

static void forget_problem(struct problem *problem) {
    free(problem->first);
    *problem = (struct problem){0};
}

static void log_problem(struct problem *problem, const char *subject, const char *what,
                        const char *advice) {
    if (problem->count == 1)
        log_message("%s: %s %s; %s", subject, what, problem->first, advice);
    else if (problem->count > 1)
        log_message("%s: %s %s and %zu more; %s", subject, what, problem->first, problem->count - 1,
                    advice);
    forget_problem(problem);
}

static void log_program_problems(struct pack *pack) {
    if (is_from_distribution(pack->program) && !pack->options->verbose) {
        if (pack->missing_debug_files.count || pack->missing_sources.count)
            count_problem(&pack->lacking_system_files, basename(pack->program));
        forget_problem(&pack->missing_debug_files);
        forget_problem(&pack->missing_sources);
    }
    log_problem(&pack->missing_debug_files, pack->program, "no debug file",
                "install it, or give its folder with --debug-dir");
    log_problem(&pack->missing_sources, pack->program, "no source file",
                "if you have the sources, give their folder with --source-dir");
    log_problem(&pack->changed_sources, "warning", "packed",
                "newer than the recording, so lines may not match");
}

/* Returns 1 if it added the file. One that cannot have its name costs only itself. */
static int add(struct pack *pack, const char *name, int fd) {
    struct tracefmt_error error;
    int status = tracefmt_packer_add(pack->packer, name, fd, &error);
    if (status == -EINVAL || status == -ENOTDIR || status == -EISDIR) {
        log_message("warning: %s", error.message);
        return 0;
    }
    if (status == -EBADMSG)
        return 0; /* The check at the end reports it. */
    return status < 0 ? error_from_trace(&error) : status;
}

/* Gives the name of `path` below `tree`, with "." and ".." worked out. gdb leaves ".." to the
 * kernel, so each folder that it leads out of gets a file: uploads drop empty folders. */
static int name_in_tree(struct pack *pack, const char *tree, const char *path, bool with_detours,
                        char **name) {
    AUTO_FREE char *parts = alloc_printf("%s", path);
    char *root_end = stpcpy(*name = alloc_zeroed(strlen(tree) + strlen(path) + 2), tree);
    char *end = root_end, *rest;
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (strcmp(part, "..") == 0 && end > root_end) {
            AUTO_FREE char *placeholder = alloc_printf("%s/" PLACEHOLDER, *name);
            if (with_detours)
                TRY(add(pack, placeholder, -1));
            *(end = strrchr(root_end, '/')) = '\0';
        } else if (strcmp(part, "..") != 0 && strcmp(part, ".") != 0) {
            end = stpcpy(stpcpy(end, "/"), part);
        }
    }
    return 0;
}

static int carry_file(struct pack *pack, const char *tree, const char *place) {
    AUTO_FREE char *name = NULL, *again = NULL;
    TRY(name_in_tree(pack, tree, place, false, &name));
    AUTO_FREE char *path = alloc_printf("%s/%s", pack->origin, name);
    AUTO_CLOSE int fd = file_open_regular(path);
    if (fd < 0)
        return 0;
    TRY(name_in_tree(pack, tree, place, true, &again));
    int added = add(pack, name, fd);
    return added < 0 ? added : 0;
}

/* `place` is the file's path below the tree, and `path` where it was found, if `fd` is not -1. */
static int pack_file(struct pack *pack, bool is_source, const char *place, const char *path,
                     int fd) {
    AUTO_FREE char *name = NULL;
    struct stat status;
    TRY(name_in_tree(pack, is_source ? TRACEFMT_SOURCES : TRACEFMT_DEBUG, place, fd >= 0, &name));
    if (fd < 0 || fstat(fd, &status) != 0) {
        if (tracefmt_packer_has(pack->packer, name) || !is_new(&pack->seen_missing, hash_of(name)))
            return 0;
        count_problem(is_source ? &pack->missing_sources : &pack->missing_debug_files, path);
        show(pack, "missing", path);
        return 0;
    }
    int added = add(pack, name, fd);
    if (added <= 0)
        return added;
    ++*(is_source ? &pack->totals->sources : &pack->totals->debug_files);
    pack->totals->bytes += status.st_size;
    uint64_t changed_ns = status.st_mtim.tv_sec * 1000000000ULL + status.st_mtim.tv_nsec;
    if (is_source && changed_ns > pack->recording_end_ns)
        count_problem(&pack->changed_sources, path);
    show(pack, "added", path);
    return 0;
}

static int take_debug_file(void *context, const char *name, const char *path, int fd) {
    struct pack *pack = context;
    if (pack->origin)
        return carry_file(pack, TRACEFMT_DEBUG, name);
    /* Units of different folders can ask for different .dwo files by one name. */
    uint64_t origin = map_get(&pack->debug_origins, hash_of(name));
    bool is_taken = origin && origin != hash_of(path) && !strstr(name, ".build-id/");
    if (!origin && fd >= 0)
        map_put(&pack->debug_origins, hash_of(name), hash_of(path));
    return pack_file(pack, false, is_taken ? path : name, path, fd);
}

/* Tries ever shorter tails of `path`, since the tree may have been built somewhere else. That would
 * take a project's config.h for the C library's, so the system's files must match in full. */
static int open_below(const struct pack *pack, const char *folder, const char *path, char **found) {
    const char *stops = is_from_distribution(pack->program) ? "" : "/";
    for (const char *tail = path; *tail; tail += strcspn(tail, stops)) {
        tail += strspn(tail, "/");
        AUTO_FREE char *candidate = alloc_printf("%s/%s", folder, tail);
        int fd = file_open_regular(candidate);
        if (fd >= 0) {
            *found = alloc_printf("%s", candidate);
            return fd;
        }
    }
    return -1;
}

static int take_source(void *context, const char *path) {
    struct pack *pack = context;
    if (!is_new(&pack->seen_sources, hash_of(path)))
        return 0;
    AUTO_FREE char *found = NULL;
    AUTO_FREE char *place = *path == '/' ? alloc_printf("%s", path)
                                         : alloc_printf("%s/%s", pack->recorded_folder, path);
    if (pack->origin)
        return carry_file(pack, TRACEFMT_SOURCES, place);
    AUTO_CLOSE int fd = file_open_regular(place);
    vec_each (folder, &pack->options->source_folders)
        if (fd < 0)
            fd = open_below(pack, *folder, path, &found);
    return pack_file(pack, true, place, fd < 0 ? path : found ?: place, fd);
}

static int pack_object(struct pack *pack, const struct debug_search *search,
                       const struct outline_file *file) {
    struct tracefmt_content content = file->content;
    if ((!content.low && !content.high) || !is_new(&pack->seen_contents, content.low))
        return 0;
    struct tracefmt_error error;
    AUTO_CLOSE int fd = tracefmt_reader_open_file(pack->options->reader, content, &error);
    if (fd < 0)
        return error_from_trace(&error);
    pack->program = file->name;
    int status = debug_files_search(search, fd, file->name);
    pack->found_debug_info |= status > 0;
    log_program_problems(pack);
    return status < 0 ? status : 0;
}

static int pack_objects(struct pack *pack, const struct debug_search *search) {
    struct outline outline = {0};
    int status = index_load(&outline, pack->options->reader);
    vec_each (file, &outline.images.files)
        if (status == 0)
            status = pack_object(pack, search, *file);
    if (status == 0 && !pack->found_debug_info && !pack->origin)
        log_message("nothing in the trace has debug information; build with -g, and record again");
    outline_free(&outline);
    return status;
}

static int search_and_add(struct pack *pack) {
    /* The trace's own folder leads to more sources once the debug files have gone elsewhere. */
    AUTO_FREE char *own = alloc_printf("%s/" TRACEFMT_DEBUG, pack->origin ?: pack->options->path);
    folders_t folders = {0};
    vec_each (folder, &pack->options->debug_folders)
        vec_push(&folders, *folder);
    if (!pack->origin)
        vec_push(&folders, SYSTEM_DEBUG_FOLDER);
    vec_push(&folders, own);
    int status = pack_objects(pack, &(struct debug_search){folders.items, folders.count,
                                                           take_debug_file, take_source, pack});
    log_problem(&pack->lacking_system_files, "system files", "no sources or no debug file for",
                "-v lists what is missing");
    vec_free(&folders);
    map_free(&pack->seen_contents);
    map_free(&pack->seen_sources);
    map_free(&pack->seen_missing);
    map_free(&pack->debug_origins);
    return status;
}

static int pack_from(const char *origin, const struct pack_options *options,
                     struct pack_totals *totals) {
    *totals = (struct pack_totals){0};
    const struct tracefmt_header *header = tracefmt_reader_header(options->reader);
    struct pack pack = {.options = options,
                        .totals = totals,
                        .origin = origin,
                        .recorded_folder = header->directory};
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    if (tracefmt_reader_summary(options->reader, &summary, &error) < 0 ||
        tracefmt_packer_open(options->path, &pack.packer, &error) < 0)
        return error_from_trace(&error);
    pack.recording_end_ns = header->start_ns + summary.wall_ns;
    int status = search_and_add(&pack);
    bool is_saved = tracefmt_packer_close(pack.packer, &error) == 0;
    TRY(status);
    if (!is_saved || tracefmt_reader_verify_packed(options->reader, &error) < 0)
        return error_from_trace(&error);
    return 0;
}

int pack_trace(const struct pack_options *options, struct pack_totals *totals) {
    return pack_from(NULL, options, totals);
}

int pack_carry_over(struct tracefmt_reader *origin, const char *origin_path, const char *path) {
    struct pack_options options = {.path = path};
    struct tracefmt_error error;
    int count = tracefmt_reader_verify_packed(origin, &error);
    if (count < 0)
        log_message("warning: the packed files are left out: %s", error.message);
    if (count <= 0)
        return 0;
    if (tracefmt_reader_open_abridged(path, &options.reader, &error) < 0)
        return error_from_trace(&error);
    int status = pack_from(origin_path, &options, &(struct pack_totals){0});
    tracefmt_reader_close(options.reader);
    return status;
}
