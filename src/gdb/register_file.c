#include "gdb/register_file.h"

#include <cpuid.h>
#include <string.h>

#include "base/alloc.h"

/* The components of an XSAVE area, and places in its first two. */
enum { X87, SSE, AVX, OPMASK = 5, ZMM_HIGH, ZMM_16_UP, PKRU = 9 };
enum { STATUS_WORD = 2, TAG_BYTE = 4, MXCSR = 24, ST0 = 32, XMM0 = 160, XSTATE_BV = 512 };

enum source { GENERAL, CONSTANT, VECTOR, X87_TAGS };

/* Registers that differ only in their number. */
struct bank {
    const char *feature; /* Given where a new one starts. */
    const char *name, *suffix;
    const char *type, *group;
    const char *role; /* For lldb, where it does not go by the name. */
    enum source source;
    unsigned component;
    int64_t offset;             /* In `general` or the component. For a constant, its value. */
    unsigned size, stored_size; /* The latter where it is not the same. */
    unsigned first, count, stride;
};

#define WORD(label, member, kind)                                                                  \
    .name = (label), .type = (kind), .size = 8,                                                    \
    .offset = offsetof(struct tracefmt_registers, member)
#define SELECTOR(label, value)                                                                     \
    .name = (label), .type = "int32", .size = 4, .source = CONSTANT, .offset = (value)
#define X87_WORD(label, place, bytes)                                                              \
    .name = (label), .type = "int", .group = "float", .size = 4, .source = VECTOR,                 \
    .offset = (place), .stored_size = (bytes)
#define VECTORS(label, kind, part, place, bytes)                                                   \
    .name = (label), .type = (kind), .source = VECTOR, .component = (part), .offset = (place),     \
    .size = (bytes)

static const struct bank banks[] = {
    {.feature = "core", WORD("rax", general[RAX], "int64")},
    {WORD("rbx", general[RBX], "int64")},
    {WORD("rcx", general[RCX], "int64")},
    {WORD("rdx", general[RDX], "int64")},
    {WORD("rsi", general[RSI], "int64")},
    {WORD("rdi", general[RDI], "int64")},
    {WORD("rbp", general[RBP], "data_ptr")},
    {WORD("rsp", general[RSP], "data_ptr")},
    {WORD("r", general[R8], "int64"), .first = 8, .count = 8, .stride = 8},
    {WORD("rip", pc, "code_ptr")},
    {.name = "eflags",
     .type = "i386_eflags",
     .size = 4,
     .offset = offsetof(struct tracefmt_registers, flags)},
    {SELECTOR("cs", 0x33)},
    {SELECTOR("ss", 0x2b)},
    {SELECTOR("ds", 0)},
    {SELECTOR("es", 0)},
    {SELECTOR("fs", 0)},
    {SELECTOR("gs", 0)},
    {VECTORS("st", "i387_ext", X87, ST0, 10), .count = 8, .stride = 16},
    {X87_WORD("fctrl", 0, 2)},
    {X87_WORD("fstat", STATUS_WORD, 2)},
    {.name = "ftag", .type = "int", .group = "float", .size = 4, .source = X87_TAGS},
    /* The last x87 instruction and its operand would show where the translation lies. */
    {SELECTOR("fiseg", 0), .group = "float"},
    {SELECTOR("fioff", 0), .group = "float"},
    {SELECTOR("foseg", 0), .group = "float"},
    {SELECTOR("fooff", 0), .group = "float"},
    {SELECTOR("fop", 0), .group = "float"},
    {.feature = "sse", VECTORS("xmm", "vec128", SSE, XMM0, 16), .count = 16, .stride = 16},
    {VECTORS("mxcsr", "i386_mxcsr", SSE, MXCSR, 4), .group = "vector"},
    {.feature = "linux",
     .name = "orig_rax",
     .type = "int",
     .size = 8,
     .source = CONSTANT,
     .offset = -1},
    {.feature = "segments", WORD("fs_base", fs_base, "int"), .role = "tp"},
    {WORD("gs_base", gs_base, "int")},
    {.feature = "avx",
     VECTORS("ymm", "uint128", AVX, 0, 16),
     .suffix = "h",
     .count = 16,
     .stride = 16},
    {.feature = "avx512",
     VECTORS("xmm", "vec128", ZMM_16_UP, 0, 16),
     .first = 16,
     .count = 16,
     .stride = 64},
    {VECTORS("ymm", "uint128", ZMM_16_UP, 16, 16), .suffix = "h", .first = 16, .count = 16,
     .stride = 64},
    {VECTORS("k", "uint64", OPMASK, 0, 8), .count = 8, .stride = 8},
    {VECTORS("zmm", "v2ui128", ZMM_HIGH, 0, 32), .suffix = "h", .count = 16, .stride = 32},
    {VECTORS("zmm", "v2ui128", ZMM_16_UP, 32, 32), .suffix = "h", .first = 16, .count = 16,
     .stride = 64},
    {.feature = "pkeys", VECTORS("pkru", "uint32", PKRU, 0, 4)},
};

static bool bank_exists(const struct bank *bank, uint64_t xcr0) {
    return bank->component <= SSE || (xcr0 >> bank->component & 1);
}

/* Turns `*number` into an index within the bank. NULL past the last register. */
static const struct bank *find_bank(uint64_t xcr0, uint64_t *number) {
    for (const struct bank *bank = banks; bank < banks + ARRAY_LENGTH(banks); bank++) {
        unsigned count = bank->count ? bank->count : 1;
        if (!bank_exists(bank, xcr0))
            continue;
        if (*number < count)
            return bank;
        *number -= count;
    }
    return NULL;
}

/* The area comes from this machine's kernel, so it has this CPU's layout. */
static size_t component_start(unsigned component) {
    static _Thread_local unsigned starts[PKRU + 1]; /* cpuid is slow in a virtual machine. */
    unsigned size, unused;
    if (component > SSE && !starts[component])
        __cpuid_count(0xd, component, size, starts[component], unused, unused);
    return starts[component];
}

static size_t place_in_file(const struct bank *bank, uint64_t index) {
    size_t start = bank->source == GENERAL
                       ? offsetof(struct register_file, general)
                       : offsetof(struct register_file, vector) + component_start(bank->component);
    return start + bank->offset + index * bank->stride;
}

enum x87_tag { TAG_VALID, TAG_ZERO, TAG_SPECIAL, TAG_EMPTY };

static enum x87_tag classify_x87(const uint8_t *value) {
    uint64_t significand;
    memcpy(&significand, value, sizeof significand);
    unsigned exponent = (value[9] & 0x7f) << 8 | value[8];
    if (exponent == 0 && significand == 0)
        return TAG_ZERO;
    return exponent == 0 || exponent == 0x7fff || !(significand >> 63) ? TAG_SPECIAL : TAG_VALID;
}

/* XSAVE keeps one bit for each physical register, where gdb wants the two of the 8087. */
static uint32_t expand_tags(const uint8_t *area) {
    unsigned top = area[STATUS_WORD + 1] >> 3 & 7;
    uint32_t tags = 0;
    for (unsigned i = 0; i < 8; i++) {
        const uint8_t *value = area + ST0 + 16 * ((i - top) & 7);
        tags |= (area[TAG_BYTE] >> i & 1 ? classify_x87(value) : TAG_EMPTY) << 2 * i;
    }
    return tags;
}

static uint8_t abridge_tags(const uint8_t *tags) {
    uint8_t in_use = 0;
    for (unsigned i = 0; i < 8; i++)
        in_use |= ((tags[i / 4] >> 2 * (i % 4) & 3) != TAG_EMPTY) << i;
    return in_use;
}

int register_file_fetch(struct register_file *file, const struct task *task) {
    file->general = task->registers;
    file->vector_size = sizeof file->vector;
    return task_get_vector_state(task, file->vector, &file->vector_size);
}

int register_file_store(const struct register_file *file, struct task *task) {
    task->registers = file->general;
    return task_set_vector_state(task, file->vector, file->vector_size);
}

size_t register_size(uint64_t xcr0, uint64_t number) {
    const struct bank *bank = find_bank(xcr0, &number);
    return bank ? bank->size : 0;
}

bool register_is_general(uint64_t xcr0, uint64_t number) {
    const struct bank *bank = find_bank(xcr0, &number);
    return bank && (bank->source == GENERAL || bank->source == CONSTANT);
}

void register_get(const struct register_file *file, uint64_t xcr0, uint64_t number, void *value) {
    const struct bank *bank = find_bank(xcr0, &number);
    if (!bank)
        return;
    memset(value, 0, bank->size);
    if (bank->source == CONSTANT)
        memcpy(value, &bank->offset, bank->size);
    else if (bank->source == X87_TAGS)
        memcpy(value, &(uint32_t){expand_tags(file->vector)}, bank->size);
    else
        memcpy(value, (const char *)file + place_in_file(bank, number),
               bank->stored_size ? bank->stored_size : bank->size);
}

void register_set(struct register_file *file, uint64_t xcr0, uint64_t number, const void *value) {
    const struct bank *bank = find_bank(xcr0, &number);
    if (!bank || bank->source == CONSTANT)
        return;
    if (bank->source == X87_TAGS)
        file->vector[TAG_BYTE] = abridge_tags(value);
    else
        memcpy((char *)file + place_in_file(bank, number), value,
               bank->stored_size ? bank->stored_size : bank->size);
    /* The kernel takes a component that is not marked as in use to be zeros. */
    if (bank->source != GENERAL)
        file->vector[XSTATE_BV + bank->component / 8] |= 1u << bank->component % 8;
}

/* ---- The description ---- */

static void describe_flags(byte_buffer *xml, const char *id, const char *const *names,
                           size_t count) {
    put_format(xml, "<flags id=\"%s\" size=\"4\">", id);
    for (size_t bit = 0; bit < count; bit++)
        if (names[bit])
            put_format(xml, "<field name=\"%s\" start=\"%zu\" end=\"%zu\"/>", names[bit], bit, bit);
    put_format(xml, "</flags>\n");
}

static void describe_vectors(byte_buffer *xml) {
    static const struct {
        const char *name, *element;
        int count;
    } views[] = {
        {"v8_bfloat16", "bfloat16", 8}, {"v8_half", "ieee_half", 8},
        {"v4_float", "ieee_single", 4}, {"v2_double", "ieee_double", 2},
        {"v16_int8", "int8", 16},       {"v8_int16", "int16", 8},
        {"v4_int32", "int32", 4},       {"v2_int64", "int64", 2},
    };
    put_format(xml, "<vector id=\"v2ui128\" type=\"uint128\" count=\"2\"/>\n");
    for (size_t i = 0; i < ARRAY_LENGTH(views); i++)
        put_format(xml, "<vector id=\"%s\" type=\"%s\" count=\"%d\"/>\n", views[i].name,
                   views[i].element, views[i].count);
    put_format(xml, "<union id=\"vec128\">");
    for (size_t i = 0; i < ARRAY_LENGTH(views); i++)
        put_format(xml, "<field name=\"%s\" type=\"%s\"/>", views[i].name, views[i].name);
    put_format(xml, "<field name=\"uint128\" type=\"uint128\"/></union>\n");
}

/* A feature cannot use the types of another. */
static void open_feature(byte_buffer *xml, const struct bank *first) {
    static const char *const eflags[] = {"CF", NULL, "PF", NULL,  "AF",  NULL, "ZF", "SF",
                                         "TF", "IF", "DF", "OF",  NULL,  NULL, "NT", NULL,
                                         "RF", "VM", "AC", "VIF", "VIP", "ID"};
    static const char *const mxcsr[] = {"IE", "DE", "ZE", "OE", "UE", "PE", "DAZ", "IM",
                                        "DM", "ZM", "OM", "UM", "PM", NULL, NULL,  "FZ"};
    put_format(xml, "<feature name=\"org.gnu.gdb.i386.%s\">\n", first->feature);
    if (first == banks)
        describe_flags(xml, "i386_eflags", eflags, ARRAY_LENGTH(eflags));
    if (first->component == SSE)
        describe_flags(xml, "i386_mxcsr", mxcsr, ARRAY_LENGTH(mxcsr));
    if (strcmp(first->type, "vec128") == 0)
        describe_vectors(xml);
}

static void describe_register(byte_buffer *xml, const struct bank *bank, unsigned index) {
    put_format(xml, "<reg name=\"%s", bank->name);
    if (bank->count)
        put_format(xml, "%u%s", bank->first + index, bank->suffix ? bank->suffix : "");
    put_format(xml, "\" bitsize=\"%u\" type=\"%s\"", 8 * bank->size, bank->type);
    if (bank->group)
        put_format(xml, " group=\"%s\"", bank->group);
    if (bank->role)
        put_format(xml, " generic=\"%s\"", bank->role);
    put_format(xml, "/>\n");
}

static void describe_feature(uint64_t xcr0, const struct bank *first, byte_buffer *xml) {
    open_feature(xml, first);
    for (const struct bank *bank = first;
         bank < banks + ARRAY_LENGTH(banks) && (bank == first || !bank->feature); bank++)
        for (unsigned i = 0; bank_exists(bank, xcr0) && i < (bank->count ?: 1); i++)
            describe_register(xml, bank, i);
    put_format(xml, "</feature>\n");
}

void register_describe(uint64_t xcr0, const char *document, byte_buffer *xml) {
    bool is_main = strcmp(document, "target.xml") == 0;
    if (is_main)
        put_format(xml, "<?xml version=\"1.0\"?>\n<target>\n"
                        "<architecture>i386:x86-64</architecture>\n<osabi>GNU/Linux</osabi>\n");
    for (const struct bank *bank = banks; bank < banks + ARRAY_LENGTH(banks); bank++) {
        if (!bank->feature || !bank_exists(bank, xcr0))
            continue;
        AUTO_FREE char *name = alloc_printf("%s.xml", bank->feature);
        if (is_main)
            put_format(xml, "<xi:include href=\"%s\"/>\n", name);
        else if (strcmp(document, name) == 0)
            describe_feature(xcr0, bank, xml);
    }
    if (is_main)
        put_format(xml, "</target>\n");
}
