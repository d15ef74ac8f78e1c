#include "translate/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/tally.h"

#define CACHE_CAP_BYTES (1L << 30)

struct file_header {
    uint64_t checksum; /* Of the parts, seeded with the hash of the key. */
    uint64_t spot_count, annex_bytes;
    struct unit_header unit;
};

enum { PARTS = 5, MOST_ANNEX_FOR_A_BYTE = 8 };

/* The linker's build id is among the executable's notes, and changes with any of its code. */
static int hash_notes(struct dl_phdr_info *executable, size_t size, void *hash) {
    (void)size;
    for (int i = 0; i < executable->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &executable->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            *(uint64_t *)hash =
                XXH3_64bits_withSeed((void *)(executable->dlpi_addr + segment->p_vaddr),
                                     segment->p_memsz, *(uint64_t *)hash);
    }
    return 1;
}

static uint64_t hash_key(const struct unit_key *key) {
    uint64_t build = __builtin_cpu_is("amd") != 0;
    dl_iterate_phdr(hash_notes, &build);
    return XXH3_64bits_withSeed(key, sizeof *key, build);
}

static char *entry_path(const char *folder, const struct unit_key *key) {
    return alloc_printf("%s/%016lx.unit", folder, hash_key(key));
}

static bool is_trusted(const char *folder) {
    struct stat status;
    return stat(folder, &status) == 0 && file_is_ours_alone(&status);
}

/* Whoever owns a folder above ours can swap it at any moment, so the open file has the last word.
 */
static int open_entry(const char *folder, const char *path) {
    struct stat status;
    int fd = is_trusted(folder) ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0 || (fstat(fd, &status) == 0 && file_is_ours_alone(&status)))
        return fd;
    close(fd);
    return -1;
}

/* Returns their total size. */
static size_t list_parts(const struct unit *unit, const struct file_header *header,
                         struct iovec parts[PARTS]) {
    uint32_t cold = unit_cold_start(unit);
    parts[0] = (struct iovec){unit->memory, header->unit.hot_end};
    parts[1] = (struct iovec){unit->memory + cold, header->unit.cold_end - cold};
    parts[2] = (struct iovec){unit->memory + header->unit.table_offset,
                              header->unit.table_mask + sizeof(struct unit_entry)};
    parts[3] = (struct iovec){unit->spots.items, header->spot_count * sizeof(struct unit_spot)};
    parts[4] = (struct iovec){unit->annex.items, header->annex_bytes};
    size_t size = 0;
    for (int i = 0; i < PARTS; i++)
        size += parts[i].iov_len;
    return size;
}

static uint64_t checksum(const struct unit_key *key, const struct unit_header *header,
                         const struct iovec parts[PARTS]) {
    uint64_t hash = XXH3_64bits_withSeed(header, sizeof *header, hash_key(key));
    for (int i = 0; i < PARTS; i++)
        hash = XXH3_64bits_withSeed(parts[i].iov_base, parts[i].iov_len, hash);
    return hash;
}

static bool fits(const struct unit *unit, const struct file_header *header) {
    const struct unit_header *saved = &header->unit;
    return saved->table_offset == unit->header->table_offset &&
           saved->hot_end <= unit_cold_start(unit) && saved->cold_end >= unit_cold_start(unit) &&
           saved->cold_end <= saved->table_offset &&
           saved->table_mask + sizeof(struct unit_entry) <= unit->size - saved->table_offset &&
           header->spot_count <= unit->size &&
           header->annex_bytes <= (uint64_t)unit->size * MOST_ANNEX_FOR_A_BYTE;
}

void cache_load(const char *folder, const struct unit_key *key, struct unit *unit) {
    AUTO_FREE char *path = entry_path(folder, key);
    AUTO_CLOSE int fd = open_entry(folder, path);
    struct file_header header;
    if (fd < 0 || read(fd, &header, sizeof header) != sizeof header || !fits(unit, &header))
        return;
    struct iovec parts[PARTS];
    vec_extend(&unit->spots, header.spot_count);
    if (header.annex_bytes > 0)
        vec_extend(&unit->annex, header.annex_bytes);
    ssize_t size = (ssize_t)list_parts(unit, &header, parts);
    if (readv(fd, parts, PARTS) == size && checksum(key, &header.unit, parts) == header.checksum) {
        tallies[TALLY_UNITS_LOADED]++;
        futimens(fd, NULL);
        return;
    }
    *unit->header = header.unit; /* So that all that was read is cleared. */
    unit_clear(unit);
}

void cache_save(const char *folder, const struct unit_key *key, const struct unit *unit) {
    AUTO_FREE char *path = entry_path(folder, key);
    AUTO_FREE char *draft = alloc_printf("%s.XXXXXX", path);
    bool is_usable =
        !file_is_foreign(folder) && file_make_folders(folder, 0700) == 0 && is_trusted(folder);
    AUTO_CLOSE int fd = is_usable ? mkostemp(draft, O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    struct file_header header = {
        .spot_count = unit->spots.count, .annex_bytes = unit->annex.count, .unit = *unit->header};
    struct iovec parts[1 + PARTS] = {{&header, sizeof header}};
    ssize_t size = (ssize_t)(sizeof header + list_parts(unit, &header, parts + 1));
    header.checksum = checksum(key, &header.unit, parts + 1);
    if (writev(fd, parts, 1 + PARTS) != size || rename(draft, path) != 0)
        unlink(draft);
}

struct cached_file {
    time_t used;
    off_t size;
    char name[64];
};

static int compare_newest_first(const void *left, const void *right) {
    time_t a = ((const struct cached_file *)left)->used;
    time_t b = ((const struct cached_file *)right)->used;
    return (a < b) - (a > b);
}

void cache_trim(const char *folder) {
    DIR *listing = is_trusted(folder) ? opendir(folder) : NULL;
    if (!listing)
        return;
    VEC(struct cached_file) files = {0};
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct cached_file file;
        struct stat status;
        if (fnmatch("*.unit*", entry->d_name, 0) != 0 ||
            !memccpy(file.name, entry->d_name, '\0', sizeof file.name) ||
            fstatat(dirfd(listing), file.name, &status, 0) != 0)
            continue;
        file.used = status.st_mtime;
        file.size = status.st_size;
        vec_push(&files, file);
    }
    if (files.items)
        qsort(files.items, files.count, sizeof *files.items, compare_newest_first);
    off_t total = 0;
    vec_each (file, &files)
        if ((total += file->size) > CACHE_CAP_BYTES)
            unlinkat(dirfd(listing), file->name, 0);
    vec_free(&files);
    closedir(listing);
}
