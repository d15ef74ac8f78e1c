#include "report/races/sites.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "report/races/shadow.h"
#include "translate/operands.h"

enum { NO_ELF_FILE = 1 };

static enum code_kind kind_of(const struct binary *binary) {
    static const struct {
        const char *name;
        enum code_kind kind;
    } kinds[] = {
        {"libc.so*", CODE_C_LIBRARY},        {"libc-[0-9]*.so", CODE_C_LIBRARY},
        {"libpthread[.-]*", CODE_C_LIBRARY}, {"ld-musl-*", CODE_C_LIBRARY},
        {"libgcc_s[.-]*", CODE_C_LIBRARY},   {"ld-linux*.so*", CODE_C_LIBRARY},
        {"ld-[0-9]*.so", CODE_C_LIBRARY},    {"libstdc++.so*", CODE_RUNTIME},
        {"libm.so*", CODE_C_LIBRARY},        {"libasan.so*", CODE_C_LIBRARY},
        {"libjvm.so", CODE_FOREIGN},         {"libcoreclr.so", CODE_FOREIGN},
        {"libgo.so*", CODE_FOREIGN},         {"beam.smp", CODE_FOREIGN},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        if (fnmatch(kinds[i].name, basename(binary->path), 0) == 0)
            return kinds[i].kind;
    if (binary_has_section(binary, ".go.buildinfo") || binary_has_section(binary, ".gopclntab"))
        return CODE_FOREIGN;
    Elf *elf = dwfl_module_getelf(binary->symbols, &(GElf_Addr){0});
    return elf && module_find_section(elf, ".debug_line", &(GElf_Shdr){0}) ? CODE_PROGRAM
                                                                           : CODE_STRIPPED;
}

/* In a stripped library only the resolver has the name. It takes the address of each variant. */
static void add_variants(struct code_file *file, uint64_t resolver, uint64_t length,
                         const struct role *role) {
    enum { OPCODE_LEA = 0x8d };
    size_t size = 0;
    const uint8_t *code = binary_code_at(file->binary, resolver, &size);
    struct instruction at = {.length = 1};
    for (size_t offset = 0; offset < MIN(size, length) && at.length > 0; offset += at.length) {
        instruction_decode(&at, resolver + offset, code + offset, size - offset);
        if (at.rip_relative && at.bytes[at.modrm - 1] == OPCODE_LEA)
            map_put_pointer(&file->roles, at.target, (void *)role);
    }
}

static void survey(struct code_file *file) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->binary->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            file->end = MAX(file->end, segment.p_vaddr + segment.p_memsz);
    int count = dwfl_module_getsymtab(file->binary->symbols);
    for (int i = 1; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name =
            dwfl_module_getsym_info(file->binary->symbols, i, &symbol, &address, NULL, NULL, NULL);
        file->uses_asan |= name && strcmp(name, "__asan_init") == 0;
        if (name && (strcmp(name, "__tsan_init") == 0 || strcmp(name, "__msan_init") == 0))
            file->kind = CODE_FOREIGN;
        int type = name && symbol.st_shndx != SHN_UNDEF ? GELF_ST_TYPE(symbol.st_info) : STT_NOTYPE;
        const struct role *role =
            type == STT_FUNC || type == STT_GNU_IFUNC ? role_find(name) : NULL;
        if (role && type == STT_GNU_IFUNC)
            add_variants(file, address, symbol.st_size, role);
        else if (role && !strstr(name, ".cold"))
            map_put_pointer(&file->roles, address, (void *)role);
    }
}

static struct code_file *open_file(struct race_sites *sites, const struct object *object) {
    struct tracefmt_content content = object->content;
    vec_each (file, &sites->files)
        if (memcmp(&(*file)->binary->content, &content, sizeof content) == 0)
            return *file;
    int fd = content.low || content.high
                 ? tracefmt_reader_open_file(sites->reader, content, &(struct tracefmt_error){0})
                 : -1;
    struct binary *binary =
        fd < 0 ? NULL : binary_open(fd, object->name, content, sites->sources.trace);
    if (!binary)
        return NULL;
    struct code_file *file = vec_push(&sites->files, alloc_zeroed(sizeof *file));
    file->binary = binary;
    file->kind = kind_of(binary);
    survey(file);
    return file;
}

static struct code_file *file_of(struct race_sites *sites, const struct object *object) {
    uint64_t known = map_get(&sites->by_object, object->id);
    if (!known) {
        known = (uintptr_t)open_file(sites, object) ?: NO_ELF_FILE;
        map_put(&sites->by_object, object->id, known);
    }
    return known == NO_ELF_FILE ? NULL : (struct code_file *)known;
}

static const struct span *span_at(const struct code_file *file, uint64_t address) {
    return &file->binary->spans
                .items[vec_count_leading(span, &file->binary->spans, span->start <= address) - 1];
}

static struct site *add_site(struct race_sites *sites, struct site site) {
    site.number = sites->all.count < LABEL_MERGED ? sites->all.count : SITE_BLURRED;
    return vec_push(&sites->all, alloc_copy(&site, sizeof site));
}

struct site *race_sites_find(struct race_sites *sites, struct space *space, tracee_address pc) {
    const struct mapping *mapping = space_find(space, pc);
    struct code_file *file = mapping && mapping->object ? file_of(sites, mapping->object) : NULL;
    uint64_t address;
    if (!file || !binary_address_of(file->binary, pc - mapping->start + mapping->offset, &address))
        return sites->all.items[SITE_GENERATED];
    struct site *site = map_get_pointer(&file->sites, address);
    if (!site) {
        site = add_site(sites, (struct site){.kind = file->kind,
                                             .is_stub = span_at(file, address)->is_stub,
                                             .file = file,
                                             .role = map_get_pointer(&file->roles, address),
                                             .address = address});
        map_put_pointer(&file->sites, address, site);
    }
    return site;
}

void code_file_decode(void *file, tracee_address address, struct instruction *instruction) {
    size_t size = 0;
    const uint8_t *code = binary_code_at(((struct code_file *)file)->binary, address, &size);
    *instruction = (struct instruction){0};
    if (code)
        instruction_decode(instruction, address, code, size);
}

/* One whose outcome the thread never looks at cannot tell it that something has happened. Such is a
 * new reference's count. */
unsigned site_locked_ways(struct site *site) {
    if (!site->locked_ways)
        site->locked_ways =
            site->file && operands_outcome_is_unused(site->address, code_file_decode, site->file)
                ? CONDUCT_RELEASES
                : CONDUCT_ORDERS;
    return site->locked_ways;
}

void race_sites_start(struct race_sites *sites, struct tracefmt_reader *reader, const char *trace) {
    *sites = (struct race_sites){.reader = reader};
    sources_start(&sites->sources, reader, trace);
    add_site(sites, (struct site){.verdict = SITE_ATOMIC});
    add_site(sites, (struct site){.kind = CODE_STRIPPED,
                                  .verdict = SITE_UNKNOWN,
                                  .doubt = alloc_printf("generated code, which has no source")});
}

void race_sites_free(struct race_sites *sites) {
    vec_each (site, &sites->all) {
        free((*site)->doubt);
        free(*site);
    }
    vec_each (file, &sites->files) {
        binary_free((*file)->binary);
        map_free(&(*file)->sites);
        map_free(&(*file)->roles);
        free(*file);
    }
    vec_free(&sites->all);
    vec_free(&sites->files);
    map_free(&sites->by_object);
    sources_free(&sites->sources);
}
