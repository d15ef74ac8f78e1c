#include "unwind/module.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "unwind/debug_files.h"

/* debug_files.c does that. libdw would look in fewer places, or ask debuginfod servers. */
static int find_no_debug_file(Dwfl_Module *symbols, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word crc, char **found) {
    (void)symbols, (void)data, (void)name, (void)base, (void)path, (void)link, (void)crc,
        (void)found;
    return -1;
}

static const Dwfl_Callbacks own_debug_info = {.find_debuginfo = find_no_debug_file};

struct file_source {
    struct unwind_memory *memory;
    const struct backtrace_mapping *mapping;
    int fd;
};

/* Without the file, reads the nearest mapping of those bytes at or below the module's own. */
static bool read_file(const struct file_source *source, uint64_t offset, void *bytes, size_t size) {
    if (source->fd >= 0)
        return pread(source->fd, bytes, size, (off_t)offset) == (ssize_t)size;
    const struct backtrace_mapping *mappings = source->memory->thread->mappings;
    for (size_t i = source->mapping - mappings + 1; i-- > 0;) {
        uint64_t within = offset - mappings[i].offset;
        if (strcmp(mappings[i].name, source->mapping->name) == 0 &&
            within < mappings[i].end - mappings[i].start)
            return unwind_memory_read(source->memory, mappings[i].start + within, bytes, size);
    }
    return false;
}

/* Returns whether `address` is in a loadable segment of an ELF file. */
static bool read_layout(struct module *module, const struct file_source *source,
                        tracee_address address) {
    Elf64_Ehdr header;
    if (!read_file(source, 0, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;

    uint64_t offset = address - module->mapping->start + module->mapping->offset;
    tracee_address eh_frame_hdr = 0;
    bool is_loaded = false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_file(source, header.e_phoff + i * sizeof segment, &segment, sizeof segment))
            return false;
        if (segment.p_type == PT_GNU_EH_FRAME)
            eh_frame_hdr = segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            module->bias = address - (offset - segment.p_offset + segment.p_vaddr);
            is_loaded = true;
        }
    }
    if (is_loaded && eh_frame_hdr)
        module->eh_frame_hdr = module->bias + eh_frame_hdr;
    return is_loaded;
}

Dwfl_Module *module_open_symbols(int fd, const char *name, Dwfl **session) {
    *session = alloc_checked(dwfl_begin(&own_debug_info));
    Dwfl_Module *symbols = dwfl_report_elf(*session, name, name, fd, 0, true);
    dwfl_report_end(*session, NULL, NULL);
    return symbols;
}

Elf_Scn *module_find_section(Elf *elf, const char *name, GElf_Shdr *header) {
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;
        const char *found = elf_strptr(elf, names, header->sh_name);
        if (found && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

Dwfl_Module *module_use_debug_files(struct module_debug_files *files, Dwfl_Module *symbols,
                                    const char *path, const char *trace) {
    Elf *elf = dwfl_module_getelf(symbols, &(GElf_Addr){0});
    int fd = module_find_section(elf, ".debug_line", &(GElf_Shdr){0})
                 ? -1
                 : debug_files_open_separate(trace, elf, path);
    Dwfl_Module *separate = fd < 0 ? NULL : module_open_symbols(fd, path, &files->session);
    if (separate)
        symbols = separate;
    else
        release_descriptor(&fd);
    elf = dwfl_module_getelf(symbols, &(GElf_Addr){0});
    Dwarf *dwarf = elf && module_find_section(elf, ".gnu_debugaltlink", &(GElf_Shdr){0})
                       ? dwfl_module_getdwarf(symbols, &(Dwarf_Addr){0})
                       : NULL;
    fd = dwarf ? debug_files_open_common(trace, dwarf, path) : -1;
    if (fd >= 0 && (files->common = dwarf_begin(fd, DWARF_C_READ))) {
        elf_cntl(dwarf_getelf(files->common), ELF_C_FDREAD); /* It is done with the descriptor. */
        dwarf_setalt(dwarf, files->common);
    }
    release_descriptor(&fd);
    return symbols;
}

void module_close_debug_files(struct module_debug_files *files) {
    dwfl_end(files->session);
    dwarf_end(files->common);
}

/* Returns whether libdw took the descriptor. */
static bool open_symbols(struct module *module, int fd, const char *trace) {
    module->symbols = module_open_symbols(fd, module->mapping->name, &module->session);
    if (!module->symbols)
        return false;
    GElf_Addr bias;
    Elf *elf = dwfl_module_getelf(module->symbols, &bias);
    if (elf && !module->eh_frame_hdr)
        eh_frame_index_build(elf, &module->index);
    if (elf && trace)
        module->symbols = module_use_debug_files(&module->debug_files, module->symbols,
                                                 module->mapping->name, trace);
    return true;
}

static struct module *open_module(struct unwind_memory *memory,
                                  const struct backtrace_mapping *mapping, tracee_address address) {
    struct module *module = alloc_zeroed(sizeof *module);
    module->mapping = mapping;
    module->bias = mapping->start - mapping->offset;
    int fd = memory->thread->open_file(memory->thread->context, mapping);
    bool is_elf = read_layout(module, &(struct file_source){memory, mapping, fd}, address);
    if (fd >= 0 && !(is_elf && open_symbols(module, fd, memory->thread->trace)))
        close(fd);
    return module;
}

const struct module *modules_find(struct modules *modules, tracee_address address) {
    vec_each (module, &modules->opened)
        if (address >= (*module)->mapping->start && address < (*module)->mapping->end)
            return *module;

    const struct backtrace_thread *thread = modules->memory->thread;
    for (size_t i = 0; i < thread->mapping_count; i++) {
        const struct backtrace_mapping *mapping = &thread->mappings[i];
        if (address >= mapping->start && address < mapping->end) {
            struct module *module = open_module(modules->memory, mapping, address);
            vec_push(&modules->opened, module);
            return module;
        }
    }
    return NULL;
}

void modules_free(struct modules *modules) {
    vec_each (module, &modules->opened) {
        dwfl_end((*module)->session);
        module_close_debug_files(&(*module)->debug_files);
        vec_free(&(*module)->index.rows);
        free(*module);
    }
    vec_free(&modules->opened);
}
