#include "unwind/cfi.h"

#define UNW_REMOTE_ONLY
#include <dwarf.h>
#include <libunwind.h>
#include <string.h>

#include "base/alloc.h"

/* Exported for remote unwinders, but declared in no installed header. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                                       unw_proc_info_t *info, int need_unwind_info, void *context);

/* libunwind reads the search table from the program's memory, so one that we built appears there,
 * at an address that no program can map. */
#define BUILT_INDEX_ADDRESS 0x8000000000000000

/* A DWARF expression can loop for ever, but not without reading its own bytes. */
enum { MAX_READS_PER_STEP = 1 << 20 };

struct step {
    struct unwind_memory *memory;
    const struct module *module;
    const struct frame *frame;
    unsigned reads;
    bool found_information;
};

/* The one layout that linkers write. */
struct eh_frame_hdr {
    uint8_t version, pointer_encoding, count_encoding, row_encoding;
    int32_t eh_frame;
    uint32_t row_count;
};

static bool find_table(const struct step *step, unw_dyn_remote_table_info_t *table) {
    _Static_assert(sizeof(struct eh_frame_row) == sizeof(unw_word_t), "lengths are in words");
    const struct module *module = step->module;
    if (!module->eh_frame_hdr) {
        table->segbase = module->bias + module->index.base;
        table->table_data = BUILT_INDEX_ADDRESS;
        table->table_len = module->index.rows.count;
        return table->table_len > 0;
    }
    struct eh_frame_hdr header;
    if (!unwind_memory_read(step->memory, module->eh_frame_hdr, &header, sizeof header))
        return false;
    table->segbase = module->eh_frame_hdr;
    table->table_data = module->eh_frame_hdr + sizeof header;
    table->table_len = header.row_count;
    return header.version == 1 && header.count_encoding == DW_EH_PE_udata4 &&
           header.row_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_unwind_info, void *context) {
    struct step *step = context;
    unw_dyn_info_t table = {.format = UNW_INFO_FORMAT_REMOTE_TABLE,
                            .start_ip = step->module->mapping->start,
                            .end_ip = step->module->mapping->end};
    if (pc < table.start_ip || pc >= table.end_ip || !find_table(step, &table.u.rti))
        return -UNW_ENOINFO;
    int status =
        UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, info, need_unwind_info, context);
    step->found_information |= status == 0;
    return status;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *context) {
    (void)space;
    struct step *step = context;
    if (write || ++step->reads > MAX_READS_PER_STEP)
        return -UNW_EINVAL;
    const struct eh_frame_index *index = &step->module->index;
    uint64_t row = (address - BUILT_INDEX_ADDRESS) / sizeof *value;
    if (row < index->rows.count) {
        memcpy(value, &index->rows.items[row], sizeof *value);
        return 0;
    }
    return unwind_memory_read(step->memory, address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *context) {
    (void)space;
    const struct step *step = context;
    if (write || number < 0 || number >= FRAME_REGISTERS)
        return -UNW_EBADREG;
    *value = number == FRAME_PC ? frame_place(step->frame) : step->frame->registers[number];
    return 0;
}

/* libunwind frees what its own table search allocates. */
static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *context) {
    (void)space, (void)info, (void)context;
}

static int find_no_dynamic_info(unw_addr_space_t space, unw_word_t *address, void *context) {
    (void)space, (void)context;
    *address = 0;
    return -UNW_ENOINFO;
}

static enum cfi_result step_in_space(unw_addr_space_t space, struct step *step,
                                     struct frame *caller) {
    unw_cursor_t cursor;
    int status = unw_init_remote(&cursor, space, step);
    if (status == 0)
        status = unw_step(&cursor);
    if (!step->found_information)
        return CFI_ABSENT; /* libunwind has then guessed, without checking the result. */
    if (status <= 0)
        return status == 0 ? CFI_OUTERMOST : CFI_FAILED;
    for (int number = 0; number < FRAME_REGISTERS; number++) {
        unw_word_t value;
        caller->registers[number] = unw_get_reg(&cursor, number, &value) == 0 ? value : 0;
    }
    return CFI_CALLER;
}

static unw_addr_space_t create_space(void) {
    unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                                 .put_unwind_info = put_unwind_info,
                                 .get_dyn_info_list_addr = find_no_dynamic_info,
                                 .access_mem = access_memory,
                                 .access_reg = access_register};
    return alloc_checked(unw_create_addr_space(&accessors, 0));
}

bool cfi_find_function(struct modules *modules, tracee_address pc, struct range *code) {
    struct step step = {.memory = modules->memory, .module = modules_find(modules, pc)};
    if (!step.module)
        return false;
    unw_addr_space_t space = create_space();
    unw_proc_info_t info = {0};
    int status = find_proc_info(space, pc, &info, false, &step);
    unw_destroy_addr_space(space);
    *code = (struct range){info.start_ip, info.end_ip};
    return status == 0;
}

enum cfi_result cfi_step(struct modules *modules, struct frame *frame) {
    struct step step = {.memory = modules->memory,
                        .module = modules_find(modules, frame_place(frame)),
                        .frame = frame};
    if (!step.module)
        return CFI_ABSENT;
    unw_addr_space_t space = create_space();
    struct frame caller = {.is_in_call = true};
    enum cfi_result result = step_in_space(space, &step, &caller);
    unw_destroy_addr_space(space);
    if (result == CFI_CALLER)
        *frame = caller;
    return result;
}
