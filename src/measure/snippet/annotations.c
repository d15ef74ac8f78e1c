#include "measure/snippet/annotations.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/suggest.h"
#include "tracee/layout.h"

#define PREFIX "LLVM-EXEGESIS-"
#define DECIMAL_DIGITS "0123456789"
#define HEX_DIGITS DECIMAL_DIGITS "abcdefABCDEF"
#define NO_BREAK_SPACE "\xc2\xa0"

enum { MOST_OPERANDS = 3 };

struct annotation {
    struct snippet_source *source;
    unsigned line;
    const char *operands[MOST_OPERANDS]; /* NULL for one that was left out. */
};

#define REJECT(annotation, ...)                                                                    \
    SNIPPET_REJECT((annotation)->source, (annotation)->line, __VA_ARGS__)

static const char *skip_hex_prefix(const char *word) {
    return strncasecmp(word, "0x", 2) == 0 ? word + 2 : word;
}

static bool consists_of(const char *word, const char *digits) {
    return *word && !word[strspn(word, digits)];
}

static int read_number(const struct annotation *annotation, const char *word, int base,
                       uint64_t *number) {
    const char *digits = skip_hex_prefix(word);
    base = digits == word ? base : 16;
    if (!consists_of(digits, base == 16 ? HEX_DIGITS : DECIMAL_DIGITS))
        return REJECT(annotation, "'%s' is not a %s number", word,
                      base == 16 ? "hexadecimal" : "decimal");
    *number = strtoull(digits, NULL, base); /* Every caller refuses the value of an overflow. */
    return 0;
}

static int read_address(const struct annotation *annotation, const char *word, int base,
                        uint64_t size, tracee_address *address) {
    TRY(read_number(annotation, word, base, address));
    if (*address > SNIPPET_ADDRESS_END - size)
        return REJECT(annotation, "memory at %s would pass the end of user space, %#lx", word,
                      SNIPPET_ADDRESS_END);
    if (*address % PAGE_BYTES)
        return REJECT(annotation,
                      "the address %s, read as %#lx, is not a multiple of the page size, %d; this "
                      "annotation takes %s",
                      word, *address, PAGE_BYTES, base == 16 ? "hexadecimal" : "decimal, or 0x");
    return 0;
}

static int read_digits(const struct annotation *annotation, const char *word, const char **digits) {
    *digits = skip_hex_prefix(word);
    if (!consists_of(*digits, HEX_DIGITS))
        return REJECT(annotation, "the value '%s' is not hexadecimal", word);
    return 0;
}

static unsigned digit_value(char digit) {
    return strtoul((char[]){digit, '\0'}, NULL, 16);
}

/* Fills `size` zeroed bytes, lowest first. `padding` stands for the digits that are missing. */
static void digits_to_bytes(const char *digits, unsigned padding, uint8_t *bytes, size_t size) {
    size_t count = strlen(digits);
    for (size_t i = 0; i < 2 * size; i++)
        bytes[i / 2] |= (i < count ? digit_value(digits[count - 1 - i]) : padding) << i % 2 * 4;
}

static int read_register(const struct annotation *annotation, struct snippet_register *found) {
    if (snippet_register_find(annotation->operands[0], found))
        return 0;
    return REJECT(annotation,
                  "unknown register '%s'; write a name such as RAX, R8D, XMM1, K2 or EFLAGS",
                  annotation->operands[0]);
}

static int define_register(const struct annotation *annotation) {
    struct register_value value = {0};
    const char *digits;
    TRY(read_register(annotation, &value.target));
    TRY(read_digits(annotation, annotation->operands[1] ?: "0", &digits));
    if (strlen(digits + strspn(digits, "0")) > 2 * value.target.bytes)
        return REJECT(annotation, "the value %s does not fit the %u bits of %s", digits,
                      8 * value.target.bytes, annotation->operands[0]);
    /* The manual has every value sign-extended, but llvm-exegesis itself zero-extends those of
     * general registers, and files rely on it: RCX 9 means nine. */
    bool is_signed = value.target.bank != BANK_GENERAL && value.target.bank != BANK_HIGH_BYTE;
    unsigned padding = is_signed && digit_value(digits[0]) >= 8 ? 0xf : 0;
    digits_to_bytes(digits, padding, value.bytes, value.target.bytes);
    vec_push(&annotation->source->registers, (struct register_definition){annotation->line, value});
    return 0;
}

static bool is_whole_general(const struct snippet_register *target) {
    return target->bank == BANK_GENERAL && target->bytes == sizeof(uint64_t);
}

static int keep_register(const struct annotation *annotation) {
    struct snippet_register target;
    TRY(read_register(annotation, &target));
    if (is_whole_general(&target))
        annotation->source->live_in |= 1U << target.index;
    return 0;
}

static const struct memory_definition *find_definition(const struct annotation *annotation) {
    vec_each (definition, &annotation->source->definitions)
        if (strcmp(definition->name, annotation->operands[0]) == 0)
            return definition;
    return NULL;
}

static int define_memory(const struct annotation *annotation) {
    const struct memory_definition *earlier = find_definition(annotation);
    if (earlier)
        return REJECT(annotation, "line %u defines '%s' already; give this one another name",
                      earlier->line, earlier->name);
    struct memory_definition definition = {.line = annotation->line};
    const char *digits;
    TRY(read_number(annotation, annotation->operands[1], 10, &definition.size));
    if (definition.size == 0 || definition.size > SNIPPET_MEMORY_LIMIT)
        return REJECT(annotation, "the size must be from 1 to %d bytes, not %s",
                      SNIPPET_MEMORY_LIMIT, annotation->operands[1]);
    TRY(read_digits(annotation, annotation->operands[2], &digits));
    if (strlen(digits) % 2)
        return REJECT(annotation,
                      "the value %s is not whole bytes; pad it with zeros to the width that "
                      "should repeat, such as 16 digits for 64-bit words",
                      digits);
    definition.name = alloc_printf("%s", annotation->operands[0]);
    definition.pattern_size = strlen(digits) / 2;
    definition.pattern = alloc_zeroed(definition.pattern_size);
    digits_to_bytes(digits, 0, definition.pattern, definition.pattern_size);
    vec_push(&annotation->source->definitions, definition);
    return 0;
}

static int map_memory(const struct annotation *annotation) {
    struct snippet_source *source = annotation->source;
    const struct memory_definition *definition = find_definition(annotation);
    if (!definition)
        return REJECT(annotation, "no " PREFIX "MEM-DEF above this line defines '%s'",
                      annotation->operands[0]);
    struct memory_map map = {.line = annotation->line,
                             .definition = definition - source->definitions.items};
    uint64_t size = page_ceiling(definition->size), total = size;
    TRY(read_address(annotation, annotation->operands[1], 10, size, &map.start));
    map.end = map.start + size;
    vec_each (other, &source->maps) {
        total += other->end - other->start;
        if (other->start < map.end && map.start < other->end)
            return REJECT(annotation, "'%s' at %#lx-%#lx overlaps '%s' at %#lx-%#lx, from %s:%u",
                          definition->name, map.start, map.end,
                          source->definitions.items[other->definition].name, other->start,
                          other->end, source->name, other->line);
    }
    if (total > SNIPPET_MEMORY_LIMIT)
        return REJECT(annotation, "the maps add up to more than %d bytes; make them smaller",
                      SNIPPET_MEMORY_LIMIT);
    vec_push(&source->maps, map);
    return 0;
}

static int claim_setting(const struct annotation *annotation, unsigned *line) {
    if (*line)
        return REJECT(annotation, "line %u has this annotation already; keep one of them", *line);
    *line = annotation->line;
    return 0;
}

static int set_address(const struct annotation *annotation) {
    struct snippet_source *source = annotation->source;
    TRY(claim_setting(annotation, &source->address_line));
    return read_address(annotation, annotation->operands[0], 16, PAGE_BYTES, &source->address);
}

static int set_loop_register(const struct annotation *annotation) {
    struct snippet_register target;
    TRY(claim_setting(annotation, &annotation->source->loop_register_line));
    TRY(read_register(annotation, &target));
    if (!is_whole_general(&target))
        return REJECT(annotation, "the loop needs a 64-bit general register, such as R12, not %s",
                      annotation->operands[0]);
    annotation->source->loop_register = target.index;
    return 0;
}

static const struct form {
    const char *keyword, *usage;
    size_t min_operands, max_operands;
    int (*parse)(const struct annotation *annotation);
} forms[] = {
    {PREFIX "DEFREG", "REGISTER [HEX-VALUE]", 1, 2, define_register},
    {PREFIX "LIVEIN", "REGISTER", 1, 1, keep_register},
    {PREFIX "MEM-DEF", "NAME DECIMAL-SIZE HEX-VALUE", 3, 3, define_memory},
    {PREFIX "MEM-MAP", "NAME DECIMAL-ADDRESS", 2, 2, map_memory},
    {PREFIX "SNIPPET-ADDRESS", "HEX-ADDRESS", 1, 1, set_address},
    {PREFIX "LOOP-REGISTER", "REGISTER", 1, 1, set_loop_register},
};

static char *next_word(char **rest) {
    return strtok_r(NULL, " \t\f\v", rest);
}

static int parse_form(const struct form *form, struct annotation *annotation, char *rest) {
    size_t count = 0;
    for (const char *word; (word = next_word(&rest)) && *word != '#'; count++)
        if (count < MOST_OPERANDS)
            annotation->operands[count] = word;
    if (count < form->min_operands || count > form->max_operands)
        return REJECT(annotation, "expected '%s %s'", form->keyword, form->usage);
    return form->parse(annotation);
}

int snippet_annotation_parse(struct snippet_source *source, unsigned line, char *comment) {
    struct annotation annotation = {.source = source, .line = line};
    /* Text pasted from a web page has these, and one would hide an annotation with no sign. */
    for (char *space = comment; (space = strstr(space, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    const char *keyword = next_word(&comment);
    if (!keyword || strncasecmp(keyword, PREFIX, strlen(PREFIX)) != 0)
        return 0;
    struct suggestion suggestion = {.typed = keyword + strlen(PREFIX)};
    for (const struct form *form = forms; form < forms + ARRAY_LENGTH(forms); form++) {
        if (strcasecmp(keyword, form->keyword) == 0)
            return parse_form(form, &annotation, comment);
        suggestion_offer(&suggestion, form->keyword + strlen(PREFIX));
    }
    if (suggestion.nearest)
        return REJECT(&annotation, "unknown annotation '%s'; did you mean '" PREFIX "%s'?", keyword,
                      suggestion.nearest);
    if (strncmp(keyword, PREFIX, strlen(PREFIX)) != 0)
        return 0; /* Prose, such as "llvm-exegesis-style". */
    return REJECT(&annotation, "unknown annotation '%s'; 'reprise snippet --help' lists them",
                  keyword);
}
