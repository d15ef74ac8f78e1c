/* binary.h: a body of the program's code, and its functions. It is an ELF file of the trace, whose
 * addresses are those at link time, or else all the code that one process generated. */
#pragma once

#include <elfutils/libdwfl.h>
#include <tracefmt.h>

#include "base/map.h"
#include "base/vec.h"
#include "unwind/module.h"

/* What a function of Go's runtime does to stacks. See goroutines.h. */
enum go_role {
    GO_PLAIN,
    GO_BORROWS_STACK, /* It calls on the thread's own stack, and returns. */
    GO_PARKS,         /* It leaves a goroutine for the scheduler. */
    GO_NEEDS_STACK,   /* It leaves one that needs a larger stack. */
    GO_KEEPS,         /* Where this resumes a goroutine, it is the one that the thread left. */
    GO_RESUMES,
};

struct function {
    struct binary *binary; /* NULL for the root of a program's call stacks. */
    uint64_t address;
    char *symbol; /* As the program has it, or NULL. */
    char *name;   /* To show, once names_assign has run. */
    bool is_stub; /* A PLT entry. */
    enum go_role go_role;
    uint32_t id;
    uint64_t calls, self, total;
    unsigned open_nodes; /* For call_tree.c. */
};

struct functions {
    VEC(struct function *) all; /* By id. */
};

/* The code from `start` to the next span belongs to one function. */
struct span {
    uint64_t start, size; /* A size of 0 is unknown. */
    const char *symbol;
    int index; /* In the symbol table. */
    int preference;
    bool is_stub;
    struct function *function;
};

struct binary {
    char *path;       /* As it was first mapped, */
    uint64_t object;  /* by this object's id. Generated code has none, */
    uint32_t process; /* but this. */
    struct tracefmt_content content;
    uint64_t instructions; /* That it ran. */
    bool is_chosen;        /* The report is about it. */
    Dwfl *session;
    struct module_debug_files debug_files;
    Dwfl_Module *symbols;   /* Of its separate debug file, if it has one. */
    Elf *elf;               /* NULL for generated code. */
    VEC(struct span) spans; /* In order. */
    struct map generated;   /* Functions, by their mapping's start or their perf map entry. */
    VEC(struct passage *) passages;
};

/* Takes the descriptor. Returns NULL if that is no ELF file. */
struct binary *binary_open(int fd, const char *path, struct tracefmt_content content,
                           const char *trace);
void binary_free(struct binary *binary);

/* Finds the address of the byte at `offset` in the file. */
bool binary_address_of(const struct binary *binary, uint64_t offset, uint64_t *address);

/* Returns the code at `address`, or NULL. `size` is what is left of its section. */
const uint8_t *binary_code_at(const struct binary *binary, uint64_t address, size_t *size);

bool binary_has_section(const struct binary *binary, const char *name);

/* `start` and `end` are those of its span. */
struct function *binary_function_at(struct binary *binary, struct functions *functions,
                                    uint64_t address, uint64_t *start, uint64_t *end);

/* Takes `symbol`. */
struct function *functions_add(struct functions *functions, struct binary *binary, uint64_t address,
                               char *symbol);
void functions_free(struct functions *functions);

/* For named ones. The order does not depend on which the replay met first. */
int functions_compare(const struct function *a, const struct function *b);

/* spans.c */

/* Divides the file by its symbols, its PLT entries and its unwind tables. */
void binary_find_spans(struct binary *binary);
