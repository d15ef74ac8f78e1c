/* Runs `as`, and reads its object, listing and messages. They pass through memory files, so that
 * nothing is left behind however reprise ends. */
#include <fcntl.h>
#include <gelf.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "measure/snippet/code.h"

enum { INPUT, OBJECT, LISTING, MESSAGES, FILES };

struct memory_file {
    int fd;
    char path[32]; /* Good in the assembler too, which inherits the descriptor. */
};

static int run_assembler(struct memory_file files[FILES], int *wait_status) {
    const char *argv[] = {
        "as", "--64", "-aln", "--listing-cont-lines=0", "-o", files[OBJECT].path, files[INPUT].path,
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, files[LISTING].fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, files[MESSAGES].fd, STDERR_FILENO);
    signal(SIGCHLD, SIG_DFL); /* If it were ignored, the status would be lost. */
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0)
        return error_fallback_hint(
            error_set(code, "cannot run the assembler, 'as': %s", strerror(code)),
            "install binutils");
    if (TEMP_FAILURE_RETRY(waitpid(pid, wait_status, 0)) < 0)
        return error_from_errno("cannot wait for the assembler");
    return 0;
}

/* Passes the messages on, with the user's name for the file and without their heading. */
static int report_messages(const struct snippet_source *source, struct memory_file files[FILES],
                           int wait_status) {
    enum { MOST_MESSAGES = 20 };
    AUTO_FREE char *messages = NULL;
    AUTO_FREE char *report = NULL;
    TRY(file_read_all(files[MESSAGES].path, &messages, NULL));
    size_t size, count = 0, path_length = strlen(files[INPUT].path);
    FILE *out = alloc_checked(open_memstream(&report, &size));
    for (char *rest = messages, *line; (line = strtok_r(NULL, "\n", &rest));) {
        bool is_located = strncmp(line, files[INPUT].path, path_length) == 0;
        const char *text = is_located ? line + path_length : line;
        if (strcmp(text, ": Assembler messages:") != 0 && ++count <= MOST_MESSAGES)
            fprintf(out, "%s%s\n", is_located ? source->name : "", text);
    }
    if (count > MOST_MESSAGES)
        fprintf(out, "and %zu more messages\n", count - MOST_MESSAGES);
    fclose(out);
    if (wait_status != 0) {
        AUTO_FREE char *ending = text_wait_status(wait_status);
        return error_set(EINVAL, "%scannot assemble %s: 'as' %s", report, source->name, ending);
    }
    if (count > 0)
        log_message("%s", report);
    return 0;
}

/* The listing, unlike DWARF, also covers instructions that are written as .byte. A line that made
 * bytes starts with its number, one space and their offset. */
static int read_lines(const char *path, struct snippet_code *code) {
    AUTO_FREE char *listing = NULL;
    TRY(file_read_all(path, &listing, NULL));
    for (char *rest = listing, *text; (text = strtok_r(NULL, "\n", &rest));) {
        char *start, *end;
        struct code_line row = {.line = strtoul(text, &start, 10)};
        if (start[0] != ' ' || start[1] == ' ')
            continue;
        row.offset = strtoull(start, &end, 16);
        size_t count = code->lines.count;
        if (end > start && (count == 0 || row.offset > code->lines.items[count - 1].offset))
            vec_push(&code->lines, row);
    }
    return 0;
}

static int read_fixups(const struct snippet_source *source, Elf *elf, Elf_Scn *section,
                       struct snippet_code *code) {
    const Elf64_Shdr *header = elf64_getshdr(section);
    Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &entry); i++) {
        GElf_Sym symbol = {0};
        gelf_getsym(elf_getdata(symbols, NULL), GELF_R_SYM(entry.r_info), &symbol);
        bool is_inside = symbol.st_shndx == header->sh_info;
        if (GELF_R_SYM(entry.r_info) && !is_inside && symbol.st_shndx != SHN_ABS)
            return SNIPPET_REJECT(source, snippet_code_line(code, entry.r_offset),
                                  "'%s' is not defined in the snippet's code, and nothing is "
                                  "linked to it; Intel syntax needs '.intel_syntax noprefix'",
                                  elf_strptr(elf, elf64_getshdr(symbols)->sh_link, symbol.st_name));
        vec_push(&code->fixups, (struct code_fixup){entry.r_offset, GELF_R_TYPE(entry.r_info),
                                                    symbol.st_value + entry.r_addend, is_inside});
    }
    return 0;
}

static int read_sections(const struct snippet_source *source, Elf *elf, struct snippet_code *code) {
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0 || !elf64_getehdr(elf))
        return error_hint(error_set(ENOEXEC, "'as' made no 64-bit ELF object"),
                          "put GNU as first on $PATH");
    Elf_Scn *fixups = NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *name = elf_strptr(elf, names, header->sh_name) ?: "";
        if (strcmp(name, ".rela.text") == 0)
            fixups = section;
        if (!(header->sh_flags & SHF_ALLOC) || header->sh_size == 0 ||
            header->sh_type == SHT_NOTE || strcmp(name, ".eh_frame") == 0)
            continue;
        if (strcmp(name, ".text") != 0)
            return error_hint(error_set(EINVAL,
                                        "%s puts bytes in the section %s, but only .text is loaded",
                                        source->name, name),
                              "declare data with LLVM-EXEGESIS-MEM-DEF and LLVM-EXEGESIS-MEM-MAP");
        const Elf_Data *data = alloc_checked(elf_getdata(section, NULL));
        code->bytes = alloc_copy(data->d_buf, data->d_size);
        code->size = data->d_size;
    }
    if (code->size == 0)
        return error_hint(error_set(EINVAL, "%s has no instructions", source->name),
                          "add the code to measure");
    return fixups ? read_fixups(source, elf, fixups, code) : 0;
}

static int assemble(const struct snippet_source *source, struct memory_file files[FILES],
                    struct snippet_code *code) {
    for (struct memory_file *file = files; file < files + FILES; file++) {
        AUTO_CLOSE int fd = memfd_create("snippet", 0);
        /* Clear of the standard descriptors, which may be closed here and are not in `as`. */
        if (fd < 0 || (file->fd = fcntl(fd, F_DUPFD, STDERR_FILENO + 1)) < 0)
            return error_from_errno("cannot make a file for the assembler");
        snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->fd);
    }
    if (dprintf(files[INPUT].fd, "%s", source->assembly) < 0)
        return error_from_errno("cannot write the assembler's input");
    int wait_status;
    TRY(run_assembler(files, &wait_status));
    TRY(report_messages(source, files, wait_status));
    TRY(read_lines(files[LISTING].path, code));
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(files[OBJECT].fd, ELF_C_READ, NULL);
    int status = read_sections(source, elf, code);
    elf_end(elf);
    return status;
}

int snippet_assemble(const struct snippet_source *source, struct snippet_code *code) {
    struct memory_file files[FILES] = {[0 ... FILES - 1].fd = -1};
    *code = (struct snippet_code){0};
    int status = assemble(source, files, code);
    for (size_t i = 0; i < FILES; i++)
        release_descriptor(&files[i].fd);
    return status;
}
