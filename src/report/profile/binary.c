#include "report/profile/binary.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

struct binary *binary_open(int fd, const char *path, struct tracefmt_content content,
                           const char *trace) {
    struct binary *binary = alloc_zeroed(sizeof *binary);
    binary->path = alloc_printf("%s", path);
    binary->content = content;
    binary->symbols = module_open_symbols(fd, path, &binary->session);
    GElf_Addr bias;
    if (binary->symbols)
        binary->elf = dwfl_module_getelf(binary->symbols, &bias);
    else
        close(fd);
    if (!binary->elf) {
        binary_free(binary);
        return NULL;
    }
    binary->symbols = module_use_debug_files(&binary->debug_files, binary->symbols, path, trace);
    binary_find_spans(binary);
    return binary;
}

void binary_free(struct binary *binary) {
    dwfl_end(binary->session);
    module_close_debug_files(&binary->debug_files);
    vec_free(&binary->spans);
    map_free(&binary->generated);
    vec_free(&binary->passages);
    free(binary->path);
    free(binary);
}

bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

const uint8_t *binary_code_at(const struct binary *binary, uint64_t address, size_t *size) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
            address - header.sh_addr >= header.sh_size)
            continue;
        const Elf_Data *data = elf_rawdata(section, NULL);
        if (!data || !data->d_buf)
            return NULL;
        *size = header.sh_size - (address - header.sh_addr);
        return (const uint8_t *)data->d_buf + (address - header.sh_addr);
    }
    return NULL;
}

bool binary_has_section(const struct binary *binary, const char *name) {
    return binary->elf && module_find_section(binary->elf, name, &(GElf_Shdr){0});
}

/* gcc moves the unlikely parts of `f` to `f.cold`. Of several static functions of one name, theirs
 * is the nearest in the symbol table. */
static struct span *find_owner(const struct binary *binary, struct span *part) {
    const char *suffix = part->symbol ? strstr(part->symbol, ".cold") : NULL;
    if (!suffix)
        return part;
    size_t length = suffix - part->symbol;
    struct span *owner = part;
    vec_each (span, &binary->spans)
        if (span->symbol && strncmp(span->symbol, part->symbol, length) == 0 &&
            !span->symbol[length] &&
            (owner == part || abs(span->index - part->index) < abs(owner->index - part->index)))
            owner = span;
    return owner;
}

static char *copy_symbol(const struct span *span) {
    if (!span->symbol)
        return NULL;
    int without_version = (int)strcspn(span->symbol, "@");
    return alloc_printf("%.*s%s", without_version, span->symbol, span->is_stub ? "@plt" : "");
}

struct function *binary_function_at(struct binary *binary, struct functions *functions,
                                    uint64_t address, uint64_t *start, uint64_t *end) {
    size_t low = 1, high = binary->spans.count; /* The first starts at 0. */
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (binary->spans.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    *end = low < binary->spans.count ? binary->spans.items[low].start : UINT64_MAX;
    struct span *span = &binary->spans.items[low - 1];
    *start = span->start;
    if (span->function)
        return span->function;
    struct span *owner = find_owner(binary, span);
    if (!owner->function) {
        owner->function = functions_add(functions, binary, owner->start, copy_symbol(owner));
        owner->function->is_stub = owner->is_stub;
    }
    return span->function = owner->function;
}

static enum go_role role_in_go(const char *symbol) {
    static const struct {
        const char *name;
        enum go_role role;
    } roles[] = {
        {"runtime.systemstack", GO_BORROWS_STACK},
        {"runtime.asmcgocall", GO_BORROWS_STACK},
        {"runtime.nanotime1", GO_BORROWS_STACK},
        {"runtime.walltime", GO_BORROWS_STACK},
        {"time.now", GO_BORROWS_STACK},
        {"runtime.vgetrandom1", GO_BORROWS_STACK},
        {"runtime.mcall", GO_PARKS},
        {"runtime.morestack", GO_NEEDS_STACK},
        {"runtime.newstack", GO_KEEPS},
        {"runtime.recovery", GO_KEEPS},
        {"gogo", GO_RESUMES},
    };
    for (size_t i = 0; symbol && i < ARRAY_LENGTH(roles); i++) {
        size_t length = strlen(roles[i].name);
        if (strncmp(symbol, roles[i].name, length) == 0 &&
            (!symbol[length] || strcmp(symbol + length, ".abi0") == 0))
            return roles[i].role;
    }
    return GO_PLAIN;
}

struct function *functions_add(struct functions *functions, struct binary *binary, uint64_t address,
                               char *symbol) {
    struct function *function = alloc_zeroed(sizeof *function);
    function->binary = binary;
    function->address = address;
    function->symbol = symbol;
    function->go_role = role_in_go(symbol);
    function->id = functions->all.count;
    return vec_push(&functions->all, function);
}

void functions_free(struct functions *functions) {
    vec_each (function, &functions->all) {
        free((*function)->symbol);
        free((*function)->name);
        free(*function);
    }
    vec_free(&functions->all);
}

int functions_compare(const struct function *a, const struct function *b) {
    int order = strcmp(a->name, b->name);
    if (order || !a->binary || !b->binary)
        return order;
    const uint64_t keys[][2] = {{a->binary->process, b->binary->process},
                                {a->binary->object, b->binary->object},
                                {a->address, b->address},
                                {a->id, b->id}};
    for (size_t i = 0; !order && i < ARRAY_LENGTH(keys); i++)
        order = (keys[i][0] > keys[i][1]) - (keys[i][0] < keys[i][1]);
    return order;
}
