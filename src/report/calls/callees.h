/* callees.h: the functions that are asked for in each of a trace's files, and the taps for them. */
#pragma once

#include "outline/outline.h"
#include "report/calls/pattern.h"
#include "report/calls/value.h"
#include "report/profile/binary.h"

/* One body of code: a function, a clone of it, or a place where it was inlined. */
struct callee {
    char *name;           /* Demangled, with no parameters. */
    uint64_t entry, stop; /* The second is where a debugger's breakpoint would be. */
    int role;             /* From the search's `classify`. */
    const struct binary *binary;
    unsigned inlined;         /* How deep, or 0. */
    bool loops_to_entry;      /* So not every arrival there is a call. */
    bool has_early_arguments; /* They are in the entry's note, though it stops later. */
    bool has_moving_stack;    /* As in Go. Its return cannot be watched. */
    bool has_result;          /* It is not void. */
    bool may_drop_result;     /* The compiler may have seen that no caller wants it. */
    VEC(struct value) arguments;
    struct value result;
    struct tap_captures on_return;
};

/* The first capture of an entry's note, and of a return's, is the return address. */
struct site {
    struct tap tap;
    uint64_t address;
    struct callee *entered;       /* Or NULL. */
    VEC(struct callee *) stopped; /* From the outermost. */
};

struct searched_file {
    struct tracefmt_content content;
    struct binary *binary; /* NULL if nothing matches. */
    VEC(struct callee *) callees;
    struct map sites; /* By address. */
};

struct callees {
    struct tracefmt_reader *reader;
    const char *trace;
    /* One of these. The second is for symbols only, and gives a role or 0. Its functions get no
     * values, and stop at their entry. */
    const struct pattern *pattern;
    int (*classify)(const char *symbol);

    VEC(struct searched_file *) files;
    size_t count;
    char *nearest; /* The name of a function that was not matched, or NULL. */
};

/* Searches the file if it is new. */
const struct searched_file *callees_in(struct callees *callees, struct tracefmt_content content,
                                       const char *path);
void callees_free(struct callees *callees);

/* Of the code in that mapping of the file. Returns false if it has none. */
bool searched_file_bias(const struct searched_file *file, const struct mapping *mapping,
                        uint64_t *bias);

/* matches.c */

struct match {
    uint64_t address, size;
    char *name;
    int role;
    unsigned inlined;
    bool is_clone, has_entry;
    bool may_wrap;             /* It may only pass the call on. */
    Dwarf_Die entry, function; /* The second has the frame. */
};

typedef VEC(struct match) match_list;

/* The caller frees their names. */
void matches_find(struct callees *callees, struct binary *binary, match_list *matches);

/* The code of a function, or of a call that is inlined in it, by the debug information. */
struct body {
    Dwarf_Die entry, function;
    uint64_t address;
    unsigned inlined;
    char *linkage;                /* Only if it has the pattern's word. */
    size_t first_kin, end_of_kin; /* The indices of all in that function. */
};

/* copies.c */

typedef VEC(uint64_t) copy_list;

/* Where each copy of an inlined call begins. `body` is one of `bodies`. */
void copies_find(const struct body *bodies, const struct body *body, copy_list *copies);

/* prologue.c */

/* The first row at that address or after it, and a row's address, or 0. */
size_t lines_find(Dwarf_Lines *lines, size_t count, uint64_t address);
uint64_t lines_address(Dwarf_Lines *lines, size_t index);

/* Sets `stop` and `loops_to_entry`. It keeps what it learns of the file in `units`. */
void prologue_examine(struct callee *callee, struct match *match, struct map *units);

/* Where an inlined call begins. LLVM tells only its lowest address, which can be in the padding
 * before its caller's loop, or in a branch that few calls take. */
uint64_t code_find_way_in(const struct binary *binary, Dwarf_Die *inlined, uint64_t address);

/* In bytes. */
unsigned code_padding_before(const struct binary *binary, uint64_t address);

/* Whether the code at `address`, to which a call returns, may use a result. */
bool code_may_use_result(const struct binary *binary, uint64_t address);
