/* The smallest ELF object that objdump and gdb can disassemble: one section, with its address. */
#include <elf.h>
#include <stddef.h>
#include <stdio.h>

#include "measure/snippet/image.h"

#define SECTION_NAMES "\0.text\0.shstrtab"
enum { TEXT_SECTION = 1, NAMES_SECTION, SECTIONS };

struct object_head {
    Elf64_Ehdr file;
    Elf64_Shdr sections[SECTIONS];
    char names[sizeof SECTION_NAMES];
} __attribute__((packed));

int snippet_image_dump(const struct snippet_image *image, const char *path) {
    size_t size = image->end_pc - image->text.start;
    const struct object_head head = {
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_type = ET_REL,
                 .e_machine = EM_X86_64,
                 .e_version = EV_CURRENT,
                 .e_shoff = offsetof(struct object_head, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = SECTIONS,
                 .e_shstrndx = NAMES_SECTION},
        .sections[TEXT_SECTION] = {.sh_name = sizeof "",
                                   .sh_type = SHT_PROGBITS,
                                   .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                   .sh_addr = image->text.start,
                                   .sh_offset = sizeof head,
                                   .sh_size = size},
        .sections[NAMES_SECTION] = {.sh_name = sizeof "\0.text",
                                    .sh_type = SHT_STRTAB,
                                    .sh_offset = offsetof(struct object_head, names),
                                    .sh_size = sizeof head.names},
        .names = SECTION_NAMES,
    };
    FILE *out = fopen(path, "we");
    if (!out)
        return error_from_errno("cannot write '%s'", path);
    bool is_whole = fwrite(&head, sizeof head, 1, out) && fwrite(image->bytes, size, 1, out);
    return fclose(out) == 0 && is_whole ? 0 : error_from_errno("cannot write '%s'", path);
}
