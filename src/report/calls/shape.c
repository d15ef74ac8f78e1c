#include "report/calls/shape.h"

#include <dwarf.h>
#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"

enum { MOST_PARTS = 256, MOST_ELEMENTS = 32, MOST_DEPTH = 12, MOST_REFERENCES = 2 };

struct room {
    int *parts_left;
    int depth, references;
};

uint64_t entry_number(Dwarf_Die *entry, unsigned name, uint64_t fallback) {
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}), &number)
               ? fallback
               : number;
}

bool entry_flag(Dwarf_Die *entry, unsigned name) {
    bool flag;
    return dwarf_formflag(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}), &flag) == 0 &&
           flag;
}

bool entry_follow(Dwarf_Die *entry, unsigned name, Dwarf_Die *target) {
    return dwarf_formref_die(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}), target);
}

int entry_language(Dwarf_Die *entry) {
    Dwarf_Die unit;
    return dwarf_diecu(entry, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

const char *entry_producer(Dwarf_Die *entry) {
    Dwarf_Die unit;
    return dwarf_formstring(dwarf_attr_integrate(dwarf_diecu(entry, &unit, NULL, NULL),
                                                 DW_AT_producer, &(Dwarf_Attribute){0}))
               ?: "";
}

bool entry_is_by_gcc(Dwarf_Die *entry) {
    return strncmp(entry_producer(entry), "GNU C", strlen("GNU C")) == 0;
}

/* Past typedefs and qualifiers. Returns false for void. */
static bool find_type(Dwarf_Die *entry, Dwarf_Die *type) {
    if (!entry_follow(entry, DW_AT_type, type) || dwarf_peel_type(type, type) != 0)
        return false;
    entry_follow(type, DW_AT_signature, type);
    return true;
}

static bool is_named(Dwarf_Die *entry, const char *pattern) {
    return fnmatch(pattern, dwarf_diename(entry) ?: "", FNM_EXTMATCH) == 0;
}

static bool is_character(Dwarf_Die *type) {
    return dwarf_tag(type) == DW_TAG_base_type && is_named(type, "char?(8_t)") &&
           dwarf_bytesize(type) == 1;
}

static bool read_shape(struct shape *shape, Dwarf_Die *entry, struct room room);

static struct shape *add_part(struct shape *shape, Dwarf_Die *entry, uint64_t offset,
                              struct room room) {
    struct shape part = {.offset = offset};
    if (--*room.parts_left < 0 || ++room.depth > MOST_DEPTH) {
        shape->is_cut = true;
        return NULL;
    }
    read_shape(&part, entry, room);
    vec_push(&shape->parts, part);
    return &shape->parts.items[shape->parts.count - 1];
}

static void read_base(struct shape *shape, Dwarf_Die *type) {
    static const uint8_t kinds[] = {
        [DW_ATE_boolean] = TYPE_BOOLEAN,        [DW_ATE_float] = TYPE_FLOAT,
        [DW_ATE_complex_float] = TYPE_ARRAY,    [DW_ATE_signed] = TYPE_SIGNED,
        [DW_ATE_signed_char] = TYPE_SIGNED,     [DW_ATE_unsigned] = TYPE_UNSIGNED,
        [DW_ATE_unsigned_char] = TYPE_UNSIGNED, [DW_ATE_UTF] = TYPE_CHARACTER,
    };
    uint64_t encoding = entry_number(type, DW_AT_encoding, 0), half = shape->size / 2;
    shape->kind = encoding < ARRAY_LENGTH(kinds) ? kinds[encoding] : TYPE_UNKNOWN;
    shape->is_signed = shape->kind == TYPE_SIGNED;
    if (is_character(type))
        shape->kind = TYPE_CHARACTER;
    if (shape->kind == TYPE_FLOAT && is_named(type, "long double"))
        shape->kind = TYPE_EXTENDED;
    if (shape->size == 0) /* Rust's (). */
        shape->kind = TYPE_RECORD;
    for (uint64_t i = 0; shape->kind == TYPE_ARRAY && i < 2; i++)
        vec_push(&shape->parts, (struct shape){half > sizeof(double) ? TYPE_EXTENDED : TYPE_FLOAT,
                                               .offset = shape->offset + i * half, .size = half});
}

static void read_pointer(struct shape *shape, Dwarf_Die *type, struct room room) {
    Dwarf_Die target;
    shape->kind = TYPE_POINTER;
    shape->size = sizeof(uint64_t);
    if (!find_type(type, &target))
        return;
    if (dwarf_tag(type) == DW_TAG_pointer_type && !is_named(type, "&*")) {
        shape->kind = is_character(&target) ? TYPE_STRING : TYPE_POINTER;
    } else if (++room.references <= MOST_REFERENCES &&
               dwarf_tag(&target) != DW_TAG_subroutine_type &&
               !dwarf_hasattr(&target, DW_AT_declaration) && add_part(shape, type, 0, room)) {
        shape->kind = TYPE_REFERENCE;
    }
}

/* One with several dimensions is shown flat. */
static void read_array(struct shape *shape, Dwarf_Die *type, struct room room) {
    Dwarf_Die element;
    Dwarf_Word size;
    if (!find_type(type, &element) || dwarf_aggregate_size(&element, &size) != 0 || size == 0)
        return;
    shape->kind = is_character(&element) ? TYPE_TEXT : TYPE_ARRAY;
    shape->is_vector = entry_flag(type, DW_AT_GNU_vector);
    for (uint64_t i = 0; shape->kind == TYPE_ARRAY && i < shape->size / size && !shape->is_cut; i++)
        if (i == MOST_ELEMENTS || !add_part(shape, type, shape->offset + i * size, room))
            shape->is_cut = true;
}

static struct shape *add_member(struct shape *shape, Dwarf_Die *member, struct room room) {
    uint64_t bits = entry_number(member, DW_AT_bit_size, 0);
    uint64_t bit = entry_number(member, DW_AT_data_bit_offset,
                                8 * entry_number(member, DW_AT_data_member_location, 0));
    if (dwarf_hasattr(member, DW_AT_bit_offset)) /* From the top of its word. */
        bit += 8 * dwarf_bytesize(member) - bits - entry_number(member, DW_AT_bit_offset, 0);
    struct shape *part = add_part(shape, member, shape->offset + bit / 8, room);
    if (!part)
        return NULL;
    part->name = dwarf_diename(dwarf_tag(member) == DW_TAG_inheritance ? &part->type : member);
    part->first_bit = bit % 8;
    part->bits = bits;
    part->size = bits ? (bit % 8 + bits + 7) / 8 : part->size;
    shape->needs_address |= part->needs_address;
    return part;
}

static void read_variants(struct shape *shape, Dwarf_Die *variants, struct room room) {
    shape->kind = TYPE_VARIANTS;
    entry_each_child (child, variants) {
        struct shape *part = NULL;
        if (dwarf_tag(child) == DW_TAG_member && (part = add_member(shape, child, room)))
            part->name = NULL;
        Dwarf_Die member;
        if (dwarf_tag(child) != DW_TAG_variant || dwarf_child(child, &member) != 0 ||
            !(part = add_member(shape, &member, room)))
            continue;
        part->has_tag = dwarf_hasattr(child, DW_AT_discr_value);
        part->tag = entry_number(child, DW_AT_discr_value, 0);
    }
}

/* gcc does not say how a class is passed, so look for what keeps it from being copied as bytes. */
static bool forbids_registers(Dwarf_Die *type, Dwarf_Die *method) {
    const char *own = dwarf_diename(type) ?: "", *name = dwarf_diename(method) ?: "";
    if (entry_number(method, DW_AT_virtuality, 0))
        return true;
    if (entry_flag(method, DW_AT_artificial) || entry_flag(method, DW_AT_deleted) ||
        entry_number(method, DW_AT_defaulted, 0) == DW_DEFAULTED_in_class)
        return false;
    if (*name == '~')
        return true;
    if (strlen(name) != strcspn(own, "<") || strncmp(name, own, strlen(name)) != 0)
        return false;
    size_t count = 0, copies = 0;
    entry_each_child (parameter, method) {
        Dwarf_Die reference, target;
        if (dwarf_tag(parameter) != DW_TAG_formal_parameter ||
            entry_flag(parameter, DW_AT_artificial))
            continue;
        count++;
        copies += find_type(parameter, &reference) &&
                  dwarf_tag(&reference) != DW_TAG_pointer_type && find_type(&reference, &target) &&
                  target.addr == type->addr;
    }
    return count == 1 && copies == 1;
}

static const struct shape *find_leaf(const struct shape *shape, const char *names) {
    vec_each (part, &shape->parts) {
        const struct shape *found = part->kind == TYPE_RECORD ? find_leaf(part, names) : part;
        if (found && found->name && fnmatch(names, found->name, FNM_EXTMATCH) == 0)
            return found;
    }
    return NULL;
}

static void recognise_string(struct shape *shape, Dwarf_Die *type) {
    int language = entry_language(type);
    if (!is_named(type, language == DW_LANG_Rust ? "@(&str|&mut str|String)"
                        : language == DW_LANG_Go ? "string"
                                                 : "basic_string?(_view)<char,*"))
        return;
    const struct shape *text = find_leaf(shape, "@(_M_p|_M_str|data_ptr|pointer|str)");
    const struct shape *length = find_leaf(shape, "@(_M_string_length|_M_len|length|len)");
    if (!text || !length)
        return;
    struct shape parts[] = {{TYPE_POINTER, .offset = text->offset, .size = sizeof(uint64_t)},
                            {TYPE_UNSIGNED, .offset = length->offset, .size = sizeof(uint64_t)}};
    shape_free(shape);
    shape->kind = TYPE_COUNTED;
    memcpy(vec_extend(&shape->parts, ARRAY_LENGTH(parts)), parts, sizeof parts);
}

static void read_record(struct shape *shape, Dwarf_Die *type, struct room room) {
    shape->kind = dwarf_hasattr(type, DW_AT_declaration) ? TYPE_UNKNOWN : TYPE_RECORD;
    entry_each_child (child, type) {
        int tag = dwarf_tag(child);
        if (tag == DW_TAG_subprogram)
            shape->needs_address |= forbids_registers(type, child);
        else if (tag == DW_TAG_variant_part)
            read_variants(shape, child, room);
        else if (tag == DW_TAG_inheritance && entry_number(child, DW_AT_virtuality, 0))
            shape->needs_address = true;
        else if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
                 !dwarf_hasattr(child, DW_AT_declaration) && !dwarf_hasattr(child, DW_AT_external))
            add_member(shape, child, room);
    }
    uint64_t convention = entry_number(type, DW_AT_calling_convention, 0);
    shape->needs_address =
        convention ? convention == DW_CC_pass_by_reference : shape->needs_address;
    recognise_string(shape, type);
}

static bool read_shape(struct shape *shape, Dwarf_Die *entry, struct room room) {
    Dwarf_Die *type = &shape->type, underlying;
    Dwarf_Word size;
    if (!find_type(entry, type))
        return false;
    shape->size = dwarf_aggregate_size(type, &size) == 0 ? size : 0;
    int tag = dwarf_tag(type);
    if (tag == DW_TAG_base_type) {
        read_base(shape, type);
    } else if (tag == DW_TAG_enumeration_type) {
        shape->kind = TYPE_ENUMERATION;
        uint64_t encoding =
            entry_number(find_type(type, &underlying) ? &underlying : type, DW_AT_encoding, 0);
        shape->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
               tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_unspecified_type) {
        read_pointer(shape, type, room);
    } else if (tag == DW_TAG_array_type) {
        read_array(shape, type, room);
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
               tag == DW_TAG_union_type) {
        read_record(shape, type, room);
    }
    return true;
}

bool shape_of_entry(struct shape *shape, Dwarf_Die *entry) {
    *shape = (struct shape){0};
    return read_shape(shape, entry, (struct room){.parts_left = &(int){MOST_PARTS}});
}

void shape_free(struct shape *shape) {
    vec_each (part, &shape->parts)
        shape_free(part);
    vec_free(&shape->parts);
}
