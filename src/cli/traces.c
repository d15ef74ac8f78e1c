#include "cli/traces.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/trace_error.h"

#define STORE_NAME ".store"
#define LATEST_NAME ".latest" /* A symbolic link. */

enum { PRIVATE_FOLDER_MODE = 0700, MAX_STEM_BYTES = 64 };

/* The XDG specification has empty and relative values ignored. Under `sudo -E` the variables still
 * name another user's folders. */
static char *xdg_folder(const char *variable, const char *default_in_home) {
    const char *base = getenv(variable), *home = getenv("HOME");
    char *folder = NULL;
    if (base && *base == '/')
        folder = alloc_printf("%s/reprise", base);
    else if (home && *home)
        folder = alloc_printf("%s/%s/reprise", home, default_in_home);
    const struct passwd *user = folder && file_is_foreign(folder) ? getpwuid(geteuid()) : NULL;
    if (!user || access(user->pw_dir, W_OK) != 0)
        return folder;
    free(folder);
    return alloc_printf("%s/%s/reprise", user->pw_dir, default_in_home);
}

static char *find_folder(void) {
    const char *chosen = getenv("REPRISE_TRACE_DIR");
    if (chosen && *chosen)
        return alloc_printf("%s", chosen);
    return xdg_folder("XDG_DATA_HOME", ".local/share");
}

static char *path_in_folder(const char *name) {
    AUTO_FREE char *folder = find_folder();
    return folder ? alloc_printf("%s/%s", folder, name) : NULL;
}

/* A guest in a folder leaves its owner's link alone, and follows only its own. */
static char *latest_link(void) {
    AUTO_FREE char *folder = find_folder();
    struct stat status;
    if (folder && stat(folder, &status) == 0 && status.st_uid != geteuid())
        return alloc_printf("%s/" LATEST_NAME "-%u", folder, geteuid());
    return path_in_folder(LATEST_NAME);
}

int traces_folder(char **folder) {
    *folder = find_folder();
    if (!*folder)
        return error_hint(error_set(ENOENT, "there is no folder for traces, since HOME is not set"),
                          "set REPRISE_TRACE_DIR to one");
    return 0;
}

char *traces_store_folder(void) {
    return path_in_folder(STORE_NAME);
}

void traces_sweep_store(void) {
    AUTO_FREE char *store = traces_store_folder();
    if (store)
        tracefmt_store_sweep(store);
}

char *traces_cache_folder(void) {
    return xdg_folder("XDG_CACHE_HOME", ".cache");
}

/* The program's file name, changed to need no quoting and to look neither hidden nor like an
 * option. */
static char *make_stem(const char *program) {
    const char *name = basename(program);
    name += strspn(name, ".-");
    AUTO_FREE char *printable = text_escape(name);
    char *stem = alloc_zeroed(MAX_STEM_BYTES + 1);
    size_t size = strlen(printable);
    for (size_t i = 0, length; i < size; i += length) {
        uint32_t character;
        length = text_decode(printable + i, size - i, &character);
        if (i + length > MAX_STEM_BYTES)
            break;
        if (character >= 0x80 || isalnum((int)character) || strchr("+-._", (int)character))
            memcpy(stem + i, printable + i, length);
        else
            stem[i] = '_';
    }
    if (!*stem)
        memcpy(stem, "trace", sizeof "trace");
    return stem;
}

static unsigned long next_number(const char *folder, const char *stem) {
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    unsigned long next = 0;
    size_t length = strlen(stem);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strncmp(name, stem, length) != 0 || name[length] != '-')
            continue;
        char *end;
        unsigned long number = strtoul(name + length + 1, &end, 10);
        if (!*end && number >= next && number < INT_MAX)
            next = number + 1;
    }
    closedir(listing);
    return next;
}

static int make_folder(char **folder) {
    TRY(traces_folder(folder));
    return error_hint(file_make_folders(*folder, PRIVATE_FOLDER_MODE),
                      "set REPRISE_TRACE_DIR to a folder that you can write");
}

int traces_claim(const char *program, char **path) {
    AUTO_FREE char *folder = NULL;
    TRY(make_folder(&folder));
    AUTO_FREE char *stem = make_stem(program);
    for (unsigned long number = next_number(folder, stem);; number++) {
        AUTO_FREE char *candidate = alloc_printf("%s/%s-%lu", folder, stem, number);
        if (mkdir(candidate, PRIVATE_FOLDER_MODE) == 0) {
            *path = alloc_printf("%s", candidate);
            return 0;
        }
        if (errno != EEXIST)
            return error_hint(error_set(errno, "cannot make the folder %s: %m", candidate),
                              "set REPRISE_TRACE_DIR to a folder that you can write");
    }
}

int traces_set_latest(const char *path) {
    AUTO_FREE char *target = realpath(path, NULL);
    if (!target)
        return error_from_errno("cannot find %s", path);
    AUTO_FREE char *folder = NULL;
    TRY(make_folder(&folder));

    /* Renamed into place, so that a reader always finds one link or the other. */
    AUTO_FREE char *link = latest_link();
    AUTO_FREE char *draft = alloc_printf("%s.%08x", link, arc4random());
    if (symlink(target, draft) == 0 && rename(draft, link) == 0)
        return 0;
    int status = error_from_errno("cannot note the latest trace in %s", folder);
    unlink(draft);
    return status;
}

void traces_unclaim(const char *path, const char *previous) {
    AUTO_FREE char *link = latest_link();
    rmdir(path);
    if (link && (!previous || traces_set_latest(previous) < 0))
        unlink(link);
}

char *traces_latest(void) {
    AUTO_FREE char *link = latest_link();
    char target[PATH_MAX];
    ssize_t length = link ? readlink(link, target, sizeof target) : -1;
    return length < 0 ? NULL : alloc_printf("%.*s", (int)length, target);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int resolve_latest(char **path) {
    AUTO_FREE char *folder = NULL;
    TRY(traces_folder(&folder));
    AUTO_FREE char *latest = traces_latest();
    if (!latest)
        return error_hint(error_set(ENOENT, "there is no latest trace in %s", folder),
                          "name a trace, or make one with 'reprise record PROGRAM'");
    if (!is_folder(latest))
        return error_hint(error_set(ENOENT, "the latest trace, %s, is gone", latest),
                          "name one that 'reprise ls' lists");
    log_message("using the latest trace, %s", latest);
    *path = alloc_printf("%s", latest);
    return 0;
}

static char *nearest_name(const char *typed) {
    AUTO_FREE char *folder = find_folder();
    AUTO_FREE struct dirent **entries = NULL;
    int count = folder ? scandir(folder, &entries, NULL, versionsort) : 0;
    struct suggestion suggestion = {.typed = typed};
    for (int i = count - 1; i >= 0; i--)
        if (entries[i]->d_name[0] != '.')
            suggestion_offer(&suggestion, entries[i]->d_name);
    char *nearest = suggestion.nearest ? alloc_printf("%s", suggestion.nearest) : NULL;
    for (int i = 0; i < count; i++)
        free(entries[i]);
    return nearest;
}

static int resolve_operand(const char *operand, char **path) {
    bool is_name = *operand && !strchr(operand, '/') && !is_folder(operand);
    AUTO_FREE char *named = is_name ? path_in_folder(operand) : NULL;
    const char *found = named && is_folder(named) ? named : operand;
    if (access(found, F_OK) < 0) {
        int status = error_from_errno("cannot find the trace '%s'", operand);
        AUTO_FREE char *nearest = is_name ? nearest_name(operand) : NULL;
        return nearest ? error_hint(status, "did you mean '%s'?", nearest)
                       : error_hint(status, "'reprise ls' lists the traces");
    }
    *path = alloc_printf("%s", found);
    return 0;
}

int traces_resolve(const char *operand, char **path) {
    traces_sweep_store();
    TRY(operand ? resolve_operand(operand, path) : resolve_latest(path));
    tracefmt_hold(*path);
    return 0;
}

int traces_open(const char *operand, struct tracefmt_reader **reader, char **path) {
    AUTO_FREE char *found = NULL;
    TRY(traces_resolve(operand, &found));
    struct tracefmt_error error;
    int status = tracefmt_reader_open_abridged(found, reader, &error);
    if (status == -EACCES)
        return error_hint(error_from_trace(&error),
                          "a trace is private until its owner runs 'chmod -R a+rX' on it");
    if (status < 0)
        return error_from_trace(&error);
    if (path)
        *path = alloc_printf("%s", found);
    return 0;
}
