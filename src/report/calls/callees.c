#include "report/calls/callees.h"

#include <dwarf.h>
#include <string.h>

#include "base/alloc.h"
#include "tracee/mapping_set.h"
#include "tracee/registers.h"

struct plan {
    struct callee *callee;
    struct match *match;
    struct value_scope scope;
    struct tap_captures *captures;
    struct passing passing;
};

static void capture_return_address(struct tap_captures *captures) {
    tap_captures_add(captures, noted_register(RSP), 0, sizeof(uint64_t), false);
}

static struct site *site_at(struct searched_file *file, uint64_t address) {
    struct site *site = map_get_pointer(&file->sites, address);
    if (!site) {
        site = alloc_zeroed(sizeof *site);
        site->address = address;
        capture_return_address(&site->tap.captures);
        map_put_pointer(&file->sites, address, site);
    }
    return site;
}

static struct value raw_value(enum general_register number) {
    struct value value = {.shape = {TYPE_RAW, .size = sizeof(uint64_t), .is_signed = true}};
    vec_push(&value.pieces,
             (struct value_piece){sizeof(uint64_t), .source = noted_register(number)});
    return value;
}

static void plan_registers(struct callee *callee) {
    static const uint8_t order[] = {RDI, RSI, RDX, RCX, R8, R9};
    for (size_t i = 0; i < ARRAY_LENGTH(order); i++) {
        vec_push(&callee->arguments, raw_value(order[i]));
        callee->arguments.items[i].name = alloc_printf("arg%zu", i + 1);
    }
    callee->result = raw_value(RAX);
    callee->has_result = true;
}

static bool is_pack(Dwarf_Die *entry) {
    return dwarf_tag(entry) == DW_TAG_GNU_formal_parameter_pack;
}

static bool find_origin(Dwarf_Die *entry, Dwarf_Die *origin) {
    return dwarf_formref_die(dwarf_attr(entry, DW_AT_abstract_origin, &(Dwarf_Attribute){0}),
                             origin);
}

/* The one among a body's entries that stands for a parameter of its origin. */
static bool find_instance(Dwarf_Die *parent, const Dwarf_Die *parameter, Dwarf_Die *instance) {
    entry_each_child (child, parent) {
        Dwarf_Die origin;
        *instance = *child;
        if (child->addr == parameter->addr ||
            (find_origin(child, &origin) && origin.addr == parameter->addr) ||
            (is_pack(child) && !is_pack(parent) && find_instance(child, parameter, instance)))
            return true;
    }
    return false;
}

static char *name_argument(const struct callee *callee, const char *name) {
    size_t number = callee->arguments.count + 1;
    vec_each (other, &callee->arguments)
        if (name && strcmp(other->name, name) == 0)
            return alloc_printf("%s%zu", name, number);
    return name ? alloc_printf("%s", name) : alloc_printf("arg%zu", number);
}

static void plan_arguments(struct plan *plan, Dwarf_Die *parent) {
    entry_each_child (parameter, parent) {
        if (is_pack(parameter) && !is_pack(parent))
            plan_arguments(plan, parameter);
        if (dwarf_tag(parameter) != DW_TAG_formal_parameter ||
            entry_flag(parameter, DW_AT_variable_parameter)) /* One of Go's results. */
            continue;
        struct value value = {.name = name_argument(plan->callee, dwarf_diename(parameter))};
        Dwarf_Die instance;
        shape_of_entry(&value.shape, parameter);
        bool is_there = find_instance(&plan->match->entry, parameter, &instance);
        if (is_there && !plan->callee->has_early_arguments)
            value_locate(&value, &instance, &plan->scope, plan->captures);
        plan->passing.is_lost |= !is_there;
        value_locate_passed(&value, &plan->passing, plan->captures);
        value_follow_pointers(&value, plan->captures);
        if (is_there || !entry_flag(parameter, DW_AT_artificial))
            vec_push(&plan->callee->arguments, value);
        else
            value_free(&value);
    }
}

/* gcc gives a function another name if it changes how that is called. LLVM does not. */
static void plan_values(struct plan *plan) {
    struct callee *callee = plan->callee;
    struct value *result = &callee->result;
    Dwarf_Die *entry = &plan->match->entry, origin;
    callee->has_result = !callee->inlined && shape_of_entry(&result->shape, entry);
    if (callee->has_result && entry_number(entry, DW_AT_calling_convention, 0) != DW_CC_nocall)
        plan->passing.integers = value_locate_result(result, entry, &callee->on_return);
    value_follow_pointers(result, &callee->on_return);
    callee->may_drop_result = callee->has_result && plan->match->is_clone &&
                              result->shape.kind != TYPE_FLOAT && result->shape.kind < TYPE_TEXT;
    plan->passing.is_lost = callee->inlined || !plan->scope.is_entry || plan->match->is_clone ||
                            !entry_is_by_gcc(entry) ||
                            (callee->has_result && result->pieces.count == 0);
    plan_arguments(plan, find_origin(entry, &origin) ? &origin : entry);
}

/* There a breakpoint comes before some arguments are where the debug information has them. */
static bool is_for_sanitizer(Dwarf_Die *entry) {
    return entry_is_by_gcc(entry) && strstr(entry_producer(entry), "-fsanitize=") &&
           strstr(entry_producer(entry), "address");
}

static void add_callee(const struct callees *callees, struct searched_file *file,
                       struct match *match, Dwarf_CFI *frames, struct map *units) {
    struct callee *callee = vec_push(&file->callees, alloc_zeroed(sizeof *callee));
    *callee = (struct callee){match->name, match->address, match->address,
                              match->role, file->binary,   .inlined = match->inlined};
    if (!callee->inlined) {
        struct site *entry = site_at(file, callee->entry);
        entry->entered = callee;
        callee->has_moving_stack = match->has_entry
                                       ? entry_language(&match->entry) == DW_LANG_Go
                                       : binary_has_section(file->binary, ".gopclntab");
        entry->tap.on_return = callee->has_moving_stack ? NULL : &callee->on_return;
        capture_return_address(&callee->on_return);
    }
    if (!callee->inlined && callees->pattern)
        prologue_examine(callee, match, units);
    struct site *stop = site_at(file, callee->stop);
    *vec_make_room(&stop->stopped, callee->inlined ? stop->stopped.count : 0, 1) = callee;
    Dwarf_Addr first = 0;
    if (match->has_entry) {
        dwarf_entrypc(&match->function, &first);
        callee->has_early_arguments =
            callee->stop != callee->entry && is_for_sanitizer(&match->entry);
        if (callee->has_early_arguments)
            stop = site_at(file, callee->entry);
        bool is_entry = stop->address == (callee->inlined ? first : callee->entry);
        unsigned padding = callee->inlined ? code_padding_before(file->binary, stop->address) : 0;
        plan_values(&(struct plan){callee,
                                   match,
                                   {stop->address, is_entry, &match->function, frames, padding},
                                   .captures = &stop->tap.captures});
    } else if (callees->pattern) {
        plan_registers(callee);
    } else { /* What the first argument points to, for those that answer there. */
        tap_captures_add(&callee->on_return, offsetof(struct tap_note, base), 0, sizeof(uint64_t),
                         false);
    }
}

static void search_file(struct callees *callees, struct searched_file *file) {
    match_list matches = {0};
    matches_find(callees, file->binary, &matches);
    Dwarf_CFI *own = matches.count ? dwarf_getcfi_elf(file->binary->elf) : NULL;
    Dwarf_CFI *frames = own ?: dwfl_module_dwarf_cfi(file->binary->symbols, &(Dwarf_Addr){0});
    struct map units = {0};
    vec_each (match, &matches)
        add_callee(callees, file, match, frames, &units);
    map_free(&units);
    if (own)
        dwarf_cfi_end(own);
    callees->count += matches.count;
    vec_free(&matches);
}

const struct searched_file *callees_in(struct callees *callees, struct tracefmt_content content,
                                       const char *path) {
    vec_each (known, &callees->files)
        if (memcmp(&(*known)->content, &content, sizeof content) == 0)
            return *known;
    struct searched_file *file = vec_push(&callees->files, alloc_zeroed(sizeof *file));
    file->content = content;
    /* The replay reports a file that is missing. */
    int fd = content.low || content.high
                 ? tracefmt_reader_open_file(callees->reader, content, &(struct tracefmt_error){0})
                 : -1;
    file->binary = fd < 0 ? NULL : binary_open(fd, path, content, callees->trace);
    if (file->binary)
        search_file(callees, file);
    if (file->binary && file->callees.count == 0) {
        binary_free(file->binary);
        file->binary = NULL;
    }
    return file;
}

bool searched_file_bias(const struct searched_file *file, const struct mapping *mapping,
                        uint64_t *bias) {
    GElf_Phdr segment;
    for (int i = 0; file->binary && gelf_getphdr(file->binary->elf, i, &segment); i++) {
        *bias = mapping->start - mapping->offset + segment.p_offset - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            segment.p_offset < mapping->offset + (mapping->end - mapping->start) &&
            mapping->offset < segment.p_offset + segment.p_filesz)
            return true;
    }
    return false;
}

static void free_callee(struct callee *callee) {
    vec_each (argument, &callee->arguments)
        value_free(argument);
    vec_free(&callee->arguments);
    value_free(&callee->result);
    vec_free(&callee->on_return.list);
    free(callee->name);
    free(callee);
}

static void free_file(struct searched_file *file) {
    vec_each (callee, &file->callees)
        free_callee(*callee);
    vec_free(&file->callees);
    for (size_t i = 0; i < file->sites.capacity; i++) {
        struct site *site = (void *)file->sites.slots[i].value;
        if (!site)
            continue;
        vec_free(&site->stopped);
        vec_free(&site->tap.captures.list);
        free(site);
    }
    map_free(&file->sites);
    if (file->binary)
        binary_free(file->binary);
    free(file);
}

void callees_free(struct callees *callees) {
    vec_each (file, &callees->files)
        free_file(*file);
    vec_free(&callees->files);
    free(callees->nearest);
}
