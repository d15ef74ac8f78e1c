#include "unwind/debug_files.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracefmt.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"

/* A file that another refers to, and how to tell it from others of its name. */
struct wanted {
    const void *build_id;
    ssize_t build_id_size; /* Above 0 if there is one. */
    bool has_crc;
    GElf_Word crc;
};

struct debug_file {
    char *path; /* NULL until one is found. */
    int fd;
    Elf *elf;
    Dwarf *dwarf; /* Or NULL. */
};

static void release_debug_file(struct debug_file *file) {
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    release_descriptor(&file->fd);
    free(file->path);
    *file = (struct debug_file){.fd = -1};
}

#define AUTO_DEBUG_FILE(name)                                                                      \
    __attribute__((cleanup(release_debug_file))) struct debug_file name = {.fd = -1}

static char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? alloc_printf("%.*s", (int)(slash - path), path) : alloc_printf(".");
}

static char *join(const char *folder, const char *path) {
    return folder && *path != '/' ? alloc_printf("%s/%s", folder, path) : alloc_printf("%s", path);
}

static bool matches(Elf *elf, const struct wanted *wanted) {
    if (elf_kind(elf) != ELF_K_ELF)
        return false;
    const void *id;
    if (wanted->build_id_size > 0)
        return dwelf_elf_gnu_build_id(elf, &id) == wanted->build_id_size &&
               memcmp(id, wanted->build_id, wanted->build_id_size) == 0;
    size_t size;
    const char *bytes = wanted->has_crc ? elf_rawfile(elf, &size) : NULL;
    return !wanted->has_crc ||
           (bytes && lzma_crc32((const uint8_t *)bytes, size, 0) == wanted->crc);
}

/* Frees `path`. Does nothing once a file is found. */
static void consider(struct debug_file *file, const struct wanted *wanted, char *path) {
    if (file->path) {
        free(path);
        return;
    }
    *file = (struct debug_file){.path = path, .fd = file_open_regular(path)};
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    if (matches(file->elf, wanted))
        file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    else
        release_debug_file(file);
}

/* A stripped program has its own build id too, so a link to it must not pass for its other half. */
static void consider_with_dwarf(struct debug_file *file, const struct wanted *wanted, char *path) {
    consider(file, wanted, path);
    if (!file->dwarf)
        release_debug_file(file);
}

static void consider_in_folders(const struct debug_search *search, struct debug_file *file,
                                const struct wanted *wanted, const char *name) {
    for (size_t i = 0; i < search->folder_count; i++)
        consider(file, wanted, alloc_printf("%s/%s", search->folders[i], name));
}

/* NULL without a build id. */
static char *name_by_build_id(const struct wanted *wanted) {
    if (wanted->build_id_size <= 0)
        return NULL;
    const uint8_t *id = wanted->build_id;
    AUTO_FREE char *digits = alloc_zeroed(2 * wanted->build_id_size + 1);
    for (ssize_t i = 0; i < wanted->build_id_size; i++)
        sprintf(digits + 2 * i, "%02x", id[i]);
    return alloc_printf(".build-id/%.2s/%s.debug", digits, digits + 2);
}

static int report(const struct debug_search *search, const char *name,
                  const struct debug_file *file, const char *asked_for) {
    return search->take_debug_file(search->context, name, file->path ?: asked_for, file->fd);
}

/* The file that `objcopy --only-keep-debug` makes. */
static int find_separate(const struct debug_search *search, Elf *elf, const char *path,
                         struct debug_file *file) {
    struct wanted wanted = {0};
    wanted.build_id_size = dwelf_elf_gnu_build_id(elf, &wanted.build_id);
    const char *link = dwelf_elf_gnu_debuglink(elf, &wanted.crc);
    wanted.has_crc = link;
    AUTO_FREE char *by_id = name_by_build_id(&wanted), *folder = folder_of(path);
    AUTO_FREE char *by_link = link ? join(folder, link) : NULL;
    if (by_id)
        consider_in_folders(search, file, &wanted, by_id);
    if (link) {
        consider_with_dwarf(file, &wanted, alloc_printf("%s", by_link));
        consider(file, &wanted, alloc_printf("%s/.debug/%s", folder, link));
        consider_in_folders(search, file, &wanted, by_link);
        consider_in_folders(search, file, &wanted, link);
    }
    return file->path || link ? report(search, by_id ?: by_link, file, link) : 0;
}

/* The file in which dwz keeps what several have in common. */
static int find_common(const struct debug_search *search, Dwarf *dwarf, const char *path,
                       struct debug_file *file) {
    struct wanted wanted = {0};
    const char *link;
    wanted.build_id_size = dwelf_dwarf_gnu_debugaltlink(dwarf, &link, &wanted.build_id);
    AUTO_FREE char *by_id = name_by_build_id(&wanted);
    if (!by_id)
        return 0;
    /* A relative link starts from the file itself, not from a symbolic link to it. */
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_FREE char *folder = folder_of(real_path ?: path);
    consider(file, &wanted, join(folder, link));
    const char *in_debug_folder = strstr(link, "/.dwz/");
    if (in_debug_folder)
        consider_in_folders(search, file, &wanted, in_debug_folder);
    consider_in_folders(search, file, &wanted, by_id);
    return report(search, by_id, file, link);
}

/* The file in which dwp gathers all of a program's .dwo files. Returns 1 if there is one. */
static int find_package(const struct debug_search *search, const char *path) {
    AUTO_DEBUG_FILE(file);
    AUTO_FREE char *name = alloc_printf("%s.dwp", basename(path));
    consider(&file, &(struct wanted){0}, alloc_printf("%s.dwp", path));
    consider_in_folders(search, &file, &(struct wanted){0}, name);
    if (!file.path)
        return 0;
    TRY(report(search, name, &file, NULL));
    return 1;
}

static const char *string_of(Dwarf_Die *unit, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(unit, name, &attribute));
}

/* The file that -gsplit-dwarf makes for each unit. */
static int find_split(const struct debug_search *search, Dwarf_Die *unit, const char *path) {
    const char *name = string_of(unit, DW_AT_dwo_name) ?: string_of(unit, DW_AT_GNU_dwo_name);
    if (!name)
        return 0;
    AUTO_DEBUG_FILE(file);
    AUTO_FREE char *built = join(string_of(unit, DW_AT_comp_dir), name), *folder = folder_of(path);
    consider(&file, &(struct wanted){0}, alloc_printf("%s", built));
    consider(&file, &(struct wanted){0}, join(folder, name));
    consider_in_folders(search, &file, &(struct wanted){0}, name);
    return report(search, name, &file, built);
}

static int list_sources(const struct debug_search *search, Dwarf_Die *unit) {
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(unit, &files, &count) != 0)
        return 0;
    const char *folder = string_of(unit, DW_AT_comp_dir);
    size_t length = folder ? strlen(folder) : 0;
    for (size_t i = 0; i < count; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);
        /* Such as "???" for the unused entry 0, "<built-in>" and "<artificial>". */
        if (!name || strcmp(name, "???") == 0 || *basename(name) == '<')
            continue;
        /* libdw has put the unit's folder in front of some names already. */
        bool is_joined = folder && strncmp(name, folder, length) == 0 && name[length] == '/';
        AUTO_FREE char *path = join(is_joined ? NULL : folder, name);
        TRY(search->take_source(search->context, path));
    }
    return 0;
}

static int search_units(const struct debug_search *search, Dwarf *dwarf, const char *path) {
    int has_package = find_package(search, path);
    TRY(has_package);
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
        if (!has_package)
            TRY(find_split(search, &unit, path));
        TRY(list_sources(search, &unit));
    }
    return 1;
}

static bool has_units(Dwarf *dwarf) {
    Dwarf_CU *first;
    return dwarf && dwarf_get_units(dwarf, NULL, &first, NULL, NULL, NULL, NULL) == 0;
}

int debug_files_search(const struct debug_search *search, int fd, const char *path) {
    elf_version(EV_CURRENT);
    AUTO_DEBUG_FILE(common);
    AUTO_DEBUG_FILE(separate);
    AUTO_DEBUG_FILE(program);
    program.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    if (!gelf_getehdr(program.elf, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return 0;
    Dwarf *dwarf = program.dwarf = dwarf_begin_elf(program.elf, DWARF_C_READ, NULL);
    if (!has_units(dwarf)) {
        TRY(find_separate(search, program.elf, path, &separate));
        dwarf = separate.dwarf;
    }
    if (!dwarf)
        return 0;
    TRY(find_common(search, dwarf, separate.path ?: path, &common));
    if (common.dwarf)
        dwarf_setalt(dwarf, common.dwarf);
    return search_units(search, dwarf, path);
}

static int ignore_debug_file(void *context, const char *name, const char *path, int fd) {
    (void)context, (void)name, (void)path, (void)fd;
    return 0;
}

static int open_for_trace(const char *trace, Elf *elf, Dwarf *dwarf, const char *path) {
    AUTO_DEBUG_FILE(file);
    AUTO_FREE char *packed = join(trace, TRACEFMT_DEBUG);
    const char *folders[] = {packed, SYSTEM_DEBUG_FOLDER};
    struct debug_search search = {folders, ARRAY_LENGTH(folders),
                                  .take_debug_file = ignore_debug_file};
    if (dwarf)
        find_common(&search, dwarf, path, &file);
    else
        find_separate(&search, elf, path, &file);
    return file.path ? fcntl(file.fd, F_DUPFD_CLOEXEC, 0) : -1;
}

int debug_files_open_separate(const char *trace, Elf *elf, const char *path) {
    return open_for_trace(trace, elf, NULL, path);
}

int debug_files_open_common(const char *trace, Dwarf *dwarf, const char *path) {
    return open_for_trace(trace, NULL, dwarf, path);
}
