/* Turns a DWARF location into pieces of a note. What it cannot follow counts as optimised out. */
#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "report/calls/value.h"
#include "tracee/registers.h"

enum { FIRST_VECTOR = 17, VECTORS = 16, STACK_ROOM = 16, MOST_NESTING = 3, MOST_TERMS = 4096 };

struct planner {
    struct value *value;
    const struct value_scope *scope;
    struct tap_captures *captures;
    Dwarf_Attribute *attribute;
    int nesting;
    const struct term *stack[STACK_ROOM];
    size_t depth;
    int duplicates; /* Each can double the work of an evaluation. */
    bool has_failed;
};

static uint32_t source_of_register(uint64_t number) {
    static const uint8_t general[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP,
                                      R8,  R9,  R10, R11, R12, R13, R14, R15};
    if (number < ARRAY_LENGTH(general))
        return noted_register(general[number]);
    return number - FIRST_VECTOR < VECTORS ? noted_vector(number - FIRST_VECTOR) : 0;
}

static const struct term *make(struct planner *planner, struct term term) {
    return value_keep_term(planner->value, term);
}

static const struct term *constant(struct planner *planner, uint64_t number) {
    return make(planner, (struct term){.addend = number});
}

static const struct term *word(struct planner *planner, uint32_t source, uint64_t addend) {
    return source ? make(planner, (struct term){.size = sizeof addend, source, .addend = addend})
                  : NULL;
}

/* A word plus a constant stays one term, since a capture can start from that. */
static const struct term *combine(struct planner *planner, uint8_t operation,
                                  const struct term *left, const struct term *right) {
    if (!left || !right)
        return NULL;
    if ((operation != DW_OP_plus && operation != DW_OP_minus) || left->operation ||
        right->operation || right->size)
        return make(planner, (struct term){operation, .left = left, .right = right});
    struct term sum = *left;
    sum.addend += operation == DW_OP_plus ? right->addend : -right->addend;
    return make(planner, sum);
}

static void push(struct planner *planner, const struct term *term) {
    planner->has_failed |= !term || planner->depth == STACK_ROOM;
    if (!planner->has_failed)
        planner->stack[planner->depth++] = term;
}

static const struct term *pop(struct planner *planner) {
    return planner->depth ? planner->stack[--planner->depth] : NULL;
}

/* The first that holds, since an argument can change before any instruction has run. What holds for
 * no instruction at the head of a loop, gcc puts ahead of the loop's padding. */
static bool find_expression(Dwarf_Attribute *attribute, const struct value_scope *scope,
                            Dwarf_Op **ops, size_t *count) {
    Dwarf_Addr base, start, end, pc = scope->pc;
    Dwarf_Op *each;
    size_t length;
    bool is_found = false;
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(attribute, at, &base, &start, &end, &each, &length)) > 0;) {
        bool holds = start <= pc && (pc < end || pc == start);
        if (holds || (start == end && start < pc && pc - start <= scope->padding)) {
            *ops = each;
            *count = length;
            is_found = true;
        }
        if (holds)
            break;
    }
    return is_found;
}

static bool is_register(const Dwarf_Op *op) {
    return (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31) || op->atom == DW_OP_regx;
}

static uint32_t source_of(const Dwarf_Op *op) {
    return source_of_register(op->atom == DW_OP_regx ? op->number
                                                     : op->atom - (Dwarf_Word)DW_OP_reg0);
}

static void run(struct planner *planner, const Dwarf_Op *op);

/* A register stands for its value. */
static const struct term *run_nested(struct planner *outer, Dwarf_Attribute *attribute,
                                     const Dwarf_Op *ops, size_t count) {
    struct planner planner = {outer->value, outer->scope, outer->captures, attribute,
                              .nesting = outer->nesting + 1};
    if (count == 1 && is_register(ops))
        return word(outer, source_of(ops), 0);
    for (size_t i = 0; i < count && planner.nesting <= MOST_NESTING; i++)
        run(&planner, &ops[i]);
    return planner.has_failed ? NULL : pop(&planner);
}

static const struct term *find_frame_base(struct planner *planner) {
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    return dwarf_attr(planner->scope->function, DW_AT_frame_base, &attribute) &&
                   find_expression(&attribute, planner->scope, &ops, &count)
               ? run_nested(planner, &attribute, ops, count)
               : NULL;
}

static const struct term *find_call_frame(struct planner *planner) {
    const struct value_scope *scope = planner->scope;
    if (scope->is_entry)
        return word(planner, noted_register(RSP), sizeof(uint64_t));
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *ops;
    size_t count;
    return scope->frames && dwarf_cfi_addrframe(scope->frames, scope->pc, &frame) == 0 &&
                   dwarf_frame_cfa(frame, &ops, &count) == 0
               ? run_nested(planner, planner->attribute, ops, count)
               : NULL;
}

static const struct term *find_entry_value(struct planner *planner, const Dwarf_Op *op) {
    Dwarf_Attribute inner;
    Dwarf_Op *ops;
    size_t count;
    return planner->scope->is_entry &&
                   dwarf_getlocation_attr(planner->attribute, op, &inner) == 0 &&
                   dwarf_getlocation(&inner, &ops, &count) == 0
               ? run_nested(planner, &inner, ops, count)
               : NULL;
}

static const struct term *load(struct planner *planner, uint64_t size) {
    uint32_t source = value_piece_at(planner->captures, pop(planner), size).source;
    return source && size <= sizeof(uint64_t)
               ? make(planner, (struct term){.size = size, source, .is_copied = true})
               : NULL;
}

static const struct term *find_address(struct planner *planner, const Dwarf_Op *op) {
    Dwarf_Attribute indexed;
    Dwarf_Addr address = op->number;
    if (op->atom != DW_OP_addr && (dwarf_getlocation_attr(planner->attribute, op, &indexed) != 0 ||
                                   dwarf_formaddr(&indexed, &address) != 0))
        return NULL;
    return word(planner, offsetof(struct tap_note, base), address);
}

/* To another integer. clang has the true number of bits only in the type's name. */
static const struct term *convert(struct planner *planner, const Dwarf_Op *op) {
    Dwarf_Die type;
    if (op->number == 0)
        return pop(planner);
    if (dwarf_getlocation_die(planner->attribute, op, &type) != 0)
        return NULL;
    uint64_t encoding = entry_number(&type, DW_AT_encoding, 0);
    const char *name = dwarf_diename(&type) ?: "";
    uint64_t bits = strncmp(name, "DW_ATE_", strlen("DW_ATE_")) == 0
                        ? strtoull(strrchr(name, '_') + 1, NULL, 10)
                        : 8 * entry_number(&type, DW_AT_byte_size, 0);
    if (encoding < DW_ATE_signed || encoding > DW_ATE_unsigned_char || bits == 0 || bits > 64)
        return NULL;
    const struct term *shift = constant(planner, 64 - bits);
    return combine(planner, encoding <= DW_ATE_signed_char ? DW_OP_shra : DW_OP_shr,
                   combine(planner, DW_OP_shl, pop(planner), shift), shift);
}

static const struct term *compute(struct planner *planner, const Dwarf_Op *op) {
    enum { MOST_DUPLICATES = 8 };
    const struct term *top;
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return constant(planner, op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return constant(planner, op->number);
    case DW_OP_addr:
    case DW_OP_addrx:
        return find_address(planner, op);
    case DW_OP_breg0 ... DW_OP_breg31:
        return word(planner, source_of_register(op->atom - DW_OP_breg0), op->number);
    case DW_OP_bregx:
        return word(planner, source_of_register(op->number), op->number2);
    case DW_OP_fbreg:
        return combine(planner, DW_OP_plus, find_frame_base(planner),
                       constant(planner, op->number));
    case DW_OP_call_frame_cfa:
        return find_call_frame(planner);
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return find_entry_value(planner, op);
    case DW_OP_deref:
    case DW_OP_deref_size:
        return load(planner, op->atom == DW_OP_deref ? sizeof(uint64_t) : op->number);
    case DW_OP_plus_uconst:
        return combine(planner, DW_OP_plus, pop(planner), constant(planner, op->number));
    case DW_OP_neg:
        return combine(planner, DW_OP_minus, constant(planner, 0), pop(planner));
    case DW_OP_not:
        return combine(planner, DW_OP_xor, pop(planner), constant(planner, UINT64_MAX));
    case DW_OP_dup:
        return planner->depth && ++planner->duplicates <= MOST_DUPLICATES
                   ? planner->stack[planner->depth - 1]
                   : NULL;
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert(planner, op);
    case DW_OP_and ... DW_OP_mul:
    case DW_OP_or ... DW_OP_plus:
    case DW_OP_shl ... DW_OP_xor:
    case DW_OP_eq ... DW_OP_ne:
        top = pop(planner);
        return combine(planner, op->atom, pop(planner), top);
    default:
        return NULL;
    }
}

static void run(struct planner *planner, const Dwarf_Op *op) {
    push(planner, planner->value->terms.count < MOST_TERMS ? compute(planner, op) : NULL);
}

static struct value_piece plan_piece(struct planner planner, const Dwarf_Op *ops, size_t count,
                                     uint64_t size) {
    struct value_piece piece = {.size = size};
    Dwarf_Block block;
    if (count == 1 && is_register(ops)) {
        piece.source = size <= (source_of(ops) < noted_vector(0) ? 8 : 16) ? source_of(ops) : 0;
    } else if (count == 1 && ops->atom == DW_OP_implicit_value) {
        if (dwarf_getlocation_implicit_value(planner.attribute, ops, &block) == 0 &&
            block.length >= size)
            piece.literal = block.data;
    } else if (count > 0) {
        bool is_value = ops[count - 1].atom == DW_OP_stack_value;
        for (size_t i = 0; i < count - is_value; i++)
            run(&planner, &ops[i]);
        piece.term = planner.has_failed ? NULL : pop(&planner);
        if (!is_value)
            return value_piece_at(planner.captures, piece.term, size);
    }
    return piece;
}

static void plan_constant(struct planner *planner) {
    struct value_piece piece = {.size = planner->value->shape.size};
    Dwarf_Block block;
    Dwarf_Word number;
    if (dwarf_formblock(planner->attribute, &block) == 0)
        piece = (struct value_piece){block.length, .literal = block.data};
    else if (dwarf_formudata(planner->attribute, &number) == 0)
        piece.term = constant(planner, number);
    vec_push(&planner->value->pieces, piece);
}

void value_locate(struct value *value, Dwarf_Die *variable, const struct value_scope *scope,
                  struct tap_captures *captures) {
    Dwarf_Attribute attribute;
    struct planner planner = {value, scope, captures, .attribute = &attribute};
    Dwarf_Op *ops;
    size_t count, first = 0;
    if (dwarf_attr_integrate(variable, DW_AT_const_value, &attribute))
        plan_constant(&planner);
    if (value->pieces.count || !dwarf_attr(variable, DW_AT_location, &attribute) ||
        !find_expression(&attribute, scope, &ops, &count))
        return;
    for (size_t i = 0; scope->is_entry && i < count; i++)
        if (ops[i].atom == DW_OP_fbreg && (int64_t)ops[i].number < 0 &&
            (i + 1 == count || ops[i + 1].atom == DW_OP_piece))
            return; /* The prologue has yet to put it there. */
    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom == DW_OP_bit_piece)
            return;
        if (ops[i].atom != DW_OP_piece)
            continue;
        vec_push(&value->pieces, plan_piece(planner, ops + first, i - first, ops[i].number));
        first = i + 1;
    }
    if (first == 0)
        vec_push(&value->pieces, plan_piece(planner, ops, count, value->shape.size));
}
