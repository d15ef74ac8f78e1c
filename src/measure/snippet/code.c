#include "measure/snippet/code.h"

#include <elf.h>
#include <string.h>

#include "base/alloc.h"

static const struct fixup_form {
    unsigned bytes; /* 0 for a type that only a linker can serve. */
    bool is_relative, is_signed;
} fixup_forms[] = {
    [R_X86_64_64] = {8, false, false},  [R_X86_64_32] = {4, false, false},
    [R_X86_64_32S] = {4, false, true},  [R_X86_64_PC32] = {4, true, true},
    [R_X86_64_PLT32] = {4, true, true}, [R_X86_64_PC64] = {8, true, true},
};

void snippet_code_free(struct snippet_code *code) {
    free(code->bytes);
    vec_free(&code->fixups);
    vec_free(&code->lines);
}

unsigned snippet_code_line(const struct snippet_code *code, uint64_t offset) {
    unsigned line = 1;
    vec_each (row, &code->lines)
        if (row->offset <= offset)
            line = row->line;
    return line;
}

int snippet_code_place(const struct snippet_code *code, const struct snippet_source *source,
                       tracee_address address, uint8_t *copy) {
    if (code->size > 0)
        memcpy(copy, code->bytes, code->size);
    vec_each (fixup, &code->fixups) {
        struct fixup_form form =
            fixup_forms[fixup->type < ARRAY_LENGTH(fixup_forms) ? fixup->type : R_X86_64_NONE];
        if (form.bytes == 0 || fixup->offset + form.bytes > code->size)
            return SNIPPET_REJECT(source, snippet_code_line(code, fixup->offset),
                                  "this operand needs a linker (relocation type %u); use a plain "
                                  "label or number",
                                  fixup->type);
        uint64_t value = fixup->target + (fixup->is_inside ? address : 0) -
                         (form.is_relative ? address + fixup->offset : 0);
        uint64_t narrowed = form.is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
        if (form.bytes < sizeof value && narrowed != value)
            return SNIPPET_REJECT(source, snippet_code_line(code, fixup->offset),
                                  "with the code at %#lx this operand does not fit 32 bits; move "
                                  "the code with LLVM-EXEGESIS-SNIPPET-ADDRESS",
                                  address);
        memcpy(copy + fixup->offset, &value, form.bytes);
    }
    return 0;
}
