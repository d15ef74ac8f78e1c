#include "measure/snippet/image.h"

#include <string.h>

#include "base/alloc.h"
#include "tracee/layout.h"
#include "translate/zydis.h"

/* Code lies low, so that the addresses of its labels fit 32-bit operands. The rest lies far from
 * the addresses that files declare, and from those that a slip is likely to reach. */
#define DEFAULT_CODE_ADDRESS 0x60000000
#define HIGH_ADDRESS 0x200000000000

enum { INT3 = 0xcc, LOOP_BYTES = 9 };

const char *const repeat_mode_names[REPEAT_MODES] = {
    [REPEAT_COPY] = "copy", [REPEAT_LOOP] = "loop"};

static bool is_near(struct range range, tracee_address start, tracee_address end) {
    return range.start < end + PAGE_BYTES && start < range.end + PAGE_BYTES;
}

/* The first room from `start` on that has an unmapped page on each side. */
static struct range find_room(const struct snippet_image *image, tracee_address start,
                              uint64_t size) {
    for (;;) {
        struct range room = {start, start + size}, reserved;
        vec_each (map, &image->source->maps)
            if (is_near(room, map->start, map->end))
                start = map->end + PAGE_BYTES;
        vec_each (block, &image->blocks)
            if (is_near(room, block->start, block->end))
                start = block->end + PAGE_BYTES;
        if (is_near(room, image->text.start, image->text.end))
            start = image->text.end + PAGE_BYTES;
        if (layout_find_reserved(&(struct layout){0}, room.start, room.end, &reserved))
            start = reserved.end;
        if (start == room.start)
            return room;
    }
}

static int place_text(struct snippet_image *image, uint64_t size) {
    const struct snippet_source *source = image->source;
    if (!source->address) {
        image->text = find_room(image, DEFAULT_CODE_ADDRESS, size);
        return 0;
    }
    struct range text = image->text = (struct range){source->address, source->address + size};
    if (text.end > SNIPPET_ADDRESS_END)
        return SNIPPET_REJECT(source, source->address_line,
                              "the code at %#lx-%#lx passes the end of user space; move it down",
                              text.start, text.end);
    vec_each (map, &source->maps)
        if (map->start < text.end && text.start < map->end)
            return SNIPPET_REJECT(
                source, source->address_line,
                "the code at %#lx-%#lx overlaps '%s' at %#lx-%#lx, from %s:%u; move one of them%s",
                text.start, text.end, source->definitions.items[map->definition].name, map->start,
                map->end, source->name, map->line,
                size > PAGE_BYTES ? ", or use '--repeat-mode loop'" : "");
    return 0;
}

struct register_use {
    unsigned used;                      /* A bit for each general register. */
    uint64_t writer[GENERAL_REGISTERS]; /* The end of an instruction that writes it, or 0. */
};

static void note_use(struct register_use *use, ZydisRegister name, uint64_t writer) {
    name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
        return;
    use->used |= 1U << (name - ZYDIS_REGISTER_RAX);
    if (writer)
        use->writer[name - ZYDIS_REGISTER_RAX] = writer;
}

static struct register_use survey_registers(const struct snippet_code *code) {
    struct register_use use = {0};
    for (size_t offset = 0; offset < code->size;) {
        ZydisDecodedInstruction instruction;
        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(zydis_decoder(), code->bytes + offset,
                                                 code->size - offset, &instruction, operands))) {
            offset++;
            continue;
        }
        offset += instruction.length;
        /* The kernel reads and writes registers that the instruction does not name. */
        if (instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
            note_use(&use, ZYDIS_REGISTER_RAX, offset);
            use.used |= 1U << R8 | 1U << R9 | 1U << R10;
        }
        for (ZydisDecodedOperand *each = operands; each < operands + instruction.operand_count;
             each++)
            if (each->type == ZYDIS_OPERAND_TYPE_REGISTER) {
                note_use(&use, each->reg.value,
                         each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? offset : 0);
            } else if (each->type == ZYDIS_OPERAND_TYPE_MEMORY) {
                note_use(&use, each->mem.base, 0);
                note_use(&use, each->mem.index, 0);
            }
    }
    return use;
}

static int choose_loop_register(struct snippet_image *image) {
    static const enum general_register choices[] = {R8,  R9,  R10, R11, R12, R13, R14, R15,
                                                    RBX, RBP, RCX, RDX, RSI, RDI, RAX};
    const struct snippet_source *source = image->source;
    struct register_use use = survey_registers(image->code);
    if (source->loop_register_line) {
        uint64_t writer = use.writer[image->loop_register = source->loop_register];
        if (!writer)
            return 0;
        return SNIPPET_REJECT(source, snippet_code_line(image->code, writer - 1),
                              "this line writes %s, which line %u makes the loop's counter; name "
                              "another register there, or use '--repeat-mode copy'",
                              register_names[source->loop_register], source->loop_register_line);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(choices); i++)
        if (!(use.used >> (image->loop_register = choices[i]) & 1))
            return 0;
    return error_hint(
        error_set(EINVAL, "%s leaves no register for the loop's counter", source->name),
        "use '--repeat-mode copy'");
}

/* dec REGISTER; jnz start. Unlike sub, dec keeps the carry flag. */
static void write_loop(const struct snippet_image *image, uint8_t *out) {
    enum general_register counter = image->loop_register;
    const uint8_t opcodes[] = {0x48 | counter >> 3, 0xff, 0xc8 | (counter & 7), 0x0f, 0x85};
    int32_t distance = -(int32_t)(image->code->size + LOOP_BYTES);
    memcpy(mempcpy(out, opcodes, sizeof opcodes), &distance, sizeof distance);
}

static uint64_t copy_count(const struct snippet_image *image) {
    return image->repetition.mode == REPEAT_COPY && image->code->size ? image->repetition.count : 1;
}

static int write_text(struct snippet_image *image) {
    size_t size = image->text.end - image->text.start, offset = 0;
    /* A jump past the end then traps at once. */
    image->bytes = memset(alloc_zeroed(size), INT3, size);
    for (uint64_t copy = 0; copy < copy_count(image); copy++, offset += image->code->size)
        TRY(snippet_code_place(image->code, image->source, image->text.start + offset,
                               image->bytes + offset));
    if (image->repetition.mode == REPEAT_LOOP) {
        write_loop(image, image->bytes + offset);
        image->start.registers.general[image->loop_register] = image->repetition.count;
        offset += LOOP_BYTES;
    }
    image->start.registers.pc = image->text.start;
    image->end_pc = image->text.start + offset + 1;
    return 0;
}

static int define_registers(struct snippet_image *image) {
    /* A stack pointer starts in the middle, so that the code can both push and pop. */
    static const struct {
        enum general_register pointer;
        uint64_t offset;
    } blocks[] = {{RDI, 0}, {RSP, LIVE_IN_BLOCK_BYTES / 2}};
    start_state_init(&image->start);
    for (size_t i = 0; i < ARRAY_LENGTH(blocks); i++) {
        if (!(image->source->live_in >> blocks[i].pointer & 1))
            continue;
        struct range block = find_room(image, HIGH_ADDRESS << i, LIVE_IN_BLOCK_BYTES);
        vec_push(&image->blocks, block);
        image->start.registers.general[blocks[i].pointer] = block.start + blocks[i].offset;
    }
    vec_each (definition, &image->source->registers) {
        const char *feature = snippet_register_missing_feature(&definition->value.target);
        if (feature)
            return SNIPPET_REJECT(image->source, definition->line,
                                  "this register needs %s, which this machine lacks", feature);
        start_state_define(&image->start, &definition->value);
    }
    return 0;
}

int snippet_image_build(struct snippet_image *image, const struct snippet_source *source,
                        const struct snippet_code *code, struct repetition repetition) {
    *image = (struct snippet_image){.source = source, .code = code, .repetition = repetition};
    if (code->size > SNIPPET_CODE_LIMIT / copy_count(image))
        return error_hint(error_set(E2BIG, "%lu copies of %zu bytes are more than %d MiB of code",
                                    copy_count(image), code->size, SNIPPET_CODE_LIMIT >> 20),
                          "lower -n, or use '--repeat-mode loop'");
    bool loops = repetition.mode == REPEAT_LOOP;
    if (loops)
        TRY(choose_loop_register(image));
    TRY(place_text(image, page_ceiling(code->size * copy_count(image) + loops * LOOP_BYTES + 1)));
    TRY(define_registers(image));
    image->spare_page = find_room(image, HIGH_ADDRESS, PAGE_BYTES).start;
    return write_text(image);
}

int snippet_image_build_harness(struct snippet_image *image, const struct snippet_image *full,
                                uint64_t repeats) {
    static const struct snippet_code nothing;
    *image = *full;
    image->code = &nothing;
    image->repetition.count = repeats;
    image->blocks = (__typeof__(image->blocks)){0};
    vec_each (block, &full->blocks)
        vec_push(&image->blocks, *block);
    image->text = find_room(full, full->spare_page + PAGE_BYTES, PAGE_BYTES);
    return write_text(image);
}

void snippet_image_free(struct snippet_image *image) {
    free(image->bytes);
    vec_free(&image->blocks);
}

bool snippet_image_uses_reserved(const struct snippet_image *image) {
    vec_each (map, &image->source->maps)
        if (layout_is_reserved(&(struct layout){0}, map->start, map->end))
            return true;
    return layout_is_reserved(&(struct layout){0}, image->text.start, image->text.end);
}

bool snippet_image_contains(const struct snippet_image *image, tracee_address pc) {
    return pc - image->text.start < image->code->size * copy_count(image);
}

uint64_t snippet_image_own_ticks(const struct snippet_image *image) {
    return image->repetition.mode == REPEAT_LOOP ? image->repetition.count : 0;
}
