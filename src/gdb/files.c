#include "gdb/files.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/trace_error.h"

enum { PIECE_BYTES = 1 << 18 };

static int open_stored(const struct files *files, struct tracefmt_content content) {
    struct tracefmt_error error;
    int fd = tracefmt_reader_open_file(files->reader, content, &error);
    return fd < 0 ? error_from_trace(&error) : fd;
}

/* A name from a trace could be that of a device or a pipe. */
static int open_regular(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(ENOENT, "there is no file %s", path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? error_from_errno("cannot open %s", path) : fd;
}

static bool matches_disk(const struct files *files, const struct named_file *file) {
    AUTO_CLOSE int on_disk = open_regular(file->name);
    AUTO_CLOSE int stored = on_disk < 0 ? -1 : open_stored(files, file->content);
    AUTO_FREE char *ours = alloc_zeroed(PIECE_BYTES), *theirs = alloc_zeroed(PIECE_BYTES);
    for (off_t offset = 0; stored >= 0; offset += PIECE_BYTES) {
        ssize_t size = pread(stored, ours, PIECE_BYTES, offset);
        if (size < 0 || pread(on_disk, theirs, PIECE_BYTES, offset) != size ||
            memcmp(ours, theirs, size) != 0)
            break;
        if (size == 0)
            return true;
    }
    return false;
}

static struct named_file *find(const struct files *files, const char *name) {
    vec_each (file, &files->named)
        if (strcmp(file->name, name) == 0)
            return file;
    return NULL;
}

static bool is_unchanged(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

bool files_add(struct files *files, const char *path, struct tracefmt_content content) {
    struct named_file *file = find(files, path);
    if (!file) {
        file = vec_extend(&files->named, 1);
        *file = (struct named_file){.name = alloc_printf("%s", path)};
    }
    /* These paths would mean another file to gdb than to us. */
    bool is_fixed =
        *path == '/' && strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/dev/", 5) != 0;
    struct stat now = {0};
    if (is_fixed)
        stat(path, &now);
    if (memcmp(&file->content, &content, sizeof content) != 0 ||
        !is_unchanged(&file->compared, &now)) {
        file->content = content;
        file->compared = now;
        file->is_on_disk = is_fixed && matches_disk(files, file);
    }
    return file->is_on_disk;
}

char *files_name(struct files *files, const char *path, struct tracefmt_content content) {
    AUTO_FREE char *printable = text_escape(path);
    return alloc_printf("%s%s", files_add(files, printable, content) ? "" : TARGET_PREFIX,
                        printable);
}

char *files_local_name(struct files *files, const char *path, struct tracefmt_content content) {
    AUTO_FREE char *printable = text_escape(path);
    /* Debuggers differ in how they quote these. */
    if (!strpbrk(printable, "'\"\\`") && files_add(files, printable, content))
        return alloc_printf("%s", printable);
    int fd = (int)map_get(&files->held, content.low) - 1;
    if (fd < 0 && (fd = open_stored(files, content)) >= 0)
        map_put(&files->held, content.low, fd + 1);
    return alloc_printf("/proc/%d/fd/%d", getpid(), fd);
}

bool files_knows(const struct files *files, const char *path) {
    return find(files, path);
}

static void note_debug_link(struct named_file *file, int fd) {
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Word checksum;
    const char *link = elf ? dwelf_elf_gnu_debuglink(elf, &checksum) : NULL;
    free(file->debug_link);
    file->debug_link = link ? alloc_printf("%s", link) : NULL;
    elf_end(elf);
}

int files_open(struct files *files, const char *path) {
    struct named_file *named = find(files, path);
    if (named) {
        int fd = open_stored(files, named->content);
        if (fd >= 0)
            note_debug_link(named, fd);
        return fd;
    }
    vec_each (file, &files->named)
        if (file->debug_link && strcmp(file->debug_link, basename(path)) == 0)
            return open_regular(path);
    return error_set(ENOENT, "%s is not in the trace", path);
}

char *files_loader_path(struct files *files, struct tracefmt_content executable) {
    AUTO_CLOSE int fd = open_stored(files, executable);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    char path[PATH_MAX] = "";
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP &&
            pread(fd, path, sizeof path - 1, (off_t)segment.p_offset) > 0)
            break;
    elf_end(elf);
    return *path ? alloc_printf("%s", path) : NULL;
}

uint64_t files_symbol_from_entry(struct files *files, struct tracefmt_content content,
                                 const char *name) {
    AUTO_CLOSE int fd = open_stored(files, content);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    uint64_t distance = 0;
    GElf_Ehdr header;
    GElf_Shdr table;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL;
         gelf_getehdr(elf, &header) && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &table) || table.sh_type != SHT_DYNSYM)
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++)
            if (symbol.st_shndx != SHN_UNDEF &&
                strcmp(elf_strptr(elf, table.sh_link, symbol.st_name) ?: "", name) == 0)
                distance = symbol.st_value - header.e_entry;
    }
    elf_end(elf);
    return distance;
}

int files_in_memory(const void *bytes, size_t size) {
    int fd = memfd_create("reprise-gdb", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size)
        return fd;
    int status = error_from_errno("cannot make a file in memory");
    release_descriptor(&fd);
    return status;
}

int files_fill(int fd, byte_buffer *text) {
    bool is_whole = pwrite(fd, text->items, text->count, 0) == (ssize_t)text->count;
    vec_free(text);
    return is_whole ? 0 : error_from_errno("cannot write the debugger's commands");
}

void files_free(struct files *files) {
    vec_each (file, &files->named) {
        free(file->name);
        free(file->debug_link);
    }
    vec_free(&files->named);
    for (size_t i = 0; i < files->held.capacity; i++)
        if (files->held.slots[i].value)
            close((int)files->held.slots[i].value - 1);
    map_free(&files->held);
}
