/* Names functions for people. binutils' c++filt demangles both C++ and Rust; its library comes only
 * as an archive, under the LGPL. */
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "report/profile/profile.h"

static bool is_mangled(const char *symbol) {
    return symbol && (strncmp(symbol, "_Z", 2) == 0 || strncmp(symbol, "_R", 2) == 0) &&
           !strchr(symbol, '\n');
}

/* Leaves a line in `*names` for each line of `input`. */
static int run_demangler(int input, char **names) {
    AUTO_CLOSE int output = memfd_create("reprise-names", MFD_CLOEXEC);
    const char *argv[] = {"c++filt", "--no-verbose", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int status, code = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0)
        return error_fallback_hint(error_set(code, "cannot run c++filt: %s", strerror(code)),
                                   "install binutils");
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return error_set(EIO, "c++filt failed");
    AUTO_FREE char *path = alloc_printf("/proc/self/fd/%d", output);
    return file_read_all(path, names, NULL);
}

void names_demangle(char **const *names, size_t count) {
    AUTO_CLOSE int fd = memfd_create("reprise-symbols", MFD_CLOEXEC);
    bool any = false;
    for (size_t i = 0; i < count; i++)
        if (is_mangled(*names[i]))
            any |= dprintf(fd, "%s\n", *names[i]) > 0;
    AUTO_FREE char *lines = NULL;
    if (any && lseek(fd, 0, SEEK_SET) == 0 && run_demangler(fd, &lines) < 0)
        log_message("C++ and Rust names stay mangled: %s", error_message());
    char *rest = lines;
    for (size_t i = 0; i < count && rest; i++) {
        if (!is_mangled(*names[i]))
            continue;
        free(*names[i]);
        *names[i] = alloc_printf("%s", strsep(&rest, "\n"));
    }
}

static char *name_by_address(const struct function *function) {
    AUTO_FREE char *name =
        alloc_printf("%s+%#lx", basename(function->binary->path), function->address);
    return text_escape(name);
}

/* Most libraries lack their static functions' names, which matters only if those ran a lot. */
static void warn_if_stripped(const struct profile *profile, const struct binary *binary) {
    enum { NOTABLE_SHARE = 20 };
    uint64_t nameless = 0;
    vec_each (passage, &binary->passages)
        if (!(*passage)->function->symbol)
            nameless += (*passage)->count * (*passage)->instructions;
    bool is_subject =
        profile->options->binary || strcmp(binary->path, profile->options->program) == 0;
    if (binary->is_chosen && !binary_has_section(binary, ".symtab") &&
        nameless > (is_subject ? binary->instructions : profile->instructions) / NOTABLE_SHARE)
        log_message("%s is stripped, so its functions are shown by address; record a build that "
                    "has symbols, or install its -dbg or -dbgsym package",
                    binary->path);
}

void names_assign(struct profile *profile) {
    VEC(char **) names = {0};
    vec_each (each, &profile->functions.all) {
        (*each)->name = (*each)->symbol ? alloc_printf("%s", (*each)->symbol) : NULL;
        vec_push(&names, &(*each)->name);
    }
    names_demangle(names.items, names.count);
    vec_free(&names);
    vec_each (each, &profile->functions.all) {
        AUTO_FREE char *name = (*each)->name;
        (*each)->name = name ? text_escape(name) : name_by_address(*each);
    }
    vec_each (binary, &profile->binaries)
        warn_if_stripped(profile, *binary);
}
