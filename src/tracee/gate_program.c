#include "tracee/gate_program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"

static bool is_executable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

/* Takes the first match that can be executed, or else the first match, so that exec says why. */
static bool search_path(const char *name, char program[PATH_MAX]) {
    const char *folder = getenv("PATH");
    if (!folder)
        folder = "/bin:/usr/bin";
    bool found = false;
    for (;;) {
        int length = (int)strcspn(folder, ":");
        char candidate[PATH_MAX];
        if (snprintf(candidate, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", name) <
                PATH_MAX &&
            access(candidate, F_OK) == 0) {
            bool executable = is_executable(candidate);
            if (executable || !found)
                memcpy(program, candidate, PATH_MAX);
            if (executable)
                return true;
            found = true;
        }
        if (!folder[length])
            return found;
        folder += length + 1;
    }
}

int gate_program_find(struct gate *gate) {
    const char *name = gate->plan->path;
    if (strchr(name, '/')) {
        if (snprintf(gate->program, PATH_MAX, "%s", name) >= PATH_MAX)
            return gate_program_explain(gate, ENAMETOOLONG);
        return 0;
    }
    if (*name && search_path(name, gate->program))
        return 0;
    gate->exit_status = EXIT_NOT_FOUND;
    if (is_executable(name))
        return error_set(ENOENT, "cannot run '%s': not found in $PATH; did you mean './%s'?", name,
                         name);
    return error_set(ENOENT, "cannot run '%s': not found in $PATH", name);
}

/* What the start of a file says about how it is run. */
struct program_form {
    bool is_elf, is_32_bit;
    char interpreter[PATH_MAX]; /* From #! or PT_INTERP. */
};

static void read_elf_interpreter(int fd, const Elf64_Ehdr *header, char interpreter[PATH_MAX]) {
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header->e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, offset) == sizeof segment &&
            segment.p_type == PT_INTERP && segment.p_filesz < PATH_MAX &&
            pread(fd, interpreter, segment.p_filesz, (off_t)segment.p_offset) > 0)
            return;
    }
}

static void read_form(const char *path, struct program_form *form) {
    union {
        char text[256];
        Elf64_Ehdr elf;
    } start = {{0}};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || pread(fd, start.text, sizeof start.text - 1, 0) < 0)
        return;
    if (memcmp(start.text, "#!", 2) == 0) {
        const char *name = start.text + 2 + strspn(start.text + 2, " \t");
        memcpy(form->interpreter, name, strcspn(name, " \t\n"));
    } else if (memcmp(start.text, ELFMAG, SELFMAG) == 0) {
        form->is_elf = true;
        form->is_32_bit = start.elf.e_ident[EI_CLASS] == ELFCLASS32;
        if (!form->is_32_bit)
            read_elf_interpreter(fd, &start.elf, form->interpreter);
    }
}

int gate_program_explain(struct gate *gate, int code) {
    const char *path = gate->program;
    gate->exit_status = code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    struct stat status;
    if (stat(path, &status) != 0)
        return error_set(code, "cannot run '%s': %s", path, strerror(code));
    if (!S_ISREG(status.st_mode))
        return error_set(code, "cannot run '%s': it is %s", path,
                         S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (code == EACCES && !is_executable(path))
        return error_set(code, "cannot run '%s': %s; %s", path, strerror(code),
                         status.st_mode & 0111 ? "check its owner, and for a noexec mount"
                                               : "make it executable with chmod +x");

    struct program_form form = {0};
    read_form(path, &form);
    if (form.is_32_bit) {
        gate->exit_status = EXIT_REPRISE_FAILED;
        return error_set(code, "'%s' is a 32-bit program; reprise runs 64-bit programs only", path);
    }
    if (*form.interpreter && !is_executable(form.interpreter))
        return error_set(code, "cannot run '%s': its interpreter '%s' %s%s", path, form.interpreter,
                         code == ENOENT ? "does not exist" : "cannot be executed",
                         strchr(form.interpreter, '\r') ? "; remove the script's CRLF line ends"
                                                        : "");
    if (code == ENOEXEC)
        return error_set(code, "cannot run '%s': %s; %s", path, strerror(code),
                         form.is_elf ? "it is damaged, or not a program for this CPU"
                                     : "a script needs a first line such as #!/bin/sh");
    return error_set(code, "cannot run '%s': %s", path, strerror(code));
}
