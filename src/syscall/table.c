#include "syscall/table.h"

#include "base/debug.h"
#include "syscall/rows.h"

/* Numbers from 512 belong to the x32 ABI. It is filled before main, and only read afterwards. */
static const struct syscall_row *rows_by_number[512];

__attribute__((constructor)) static void index_rows(void) {
    static const struct syscall_rows *const families[] = {
        &syscall_file_rows,   &syscall_io_rows,      &syscall_ipc_rows,    &syscall_memory_rows,
        &syscall_signal_rows, &syscall_socket_rows,  &syscall_system_rows, &syscall_task_rows,
        &syscall_time_rows,   &syscall_refused_rows,
    };
    for (size_t family = 0; family < ARRAY_LENGTH(families); family++) {
        for (size_t i = 0; i < families[family]->count; i++) {
            const struct syscall_row *row = &families[family]->rows[i];
            ASSERT(row->key < ARRAY_LENGTH(rows_by_number) && !rows_by_number[row->key]);
            rows_by_number[row->key] = row;
        }
    }
}

const struct syscall_row *syscall_row(uint64_t number) {
    return number < ARRAY_LENGTH(rows_by_number) ? rows_by_number[number] : NULL;
}

static const struct syscall_row *find_operation(const struct syscall_operations *operations,
                                                const struct syscall_call *call) {
    uint32_t code = (uint32_t)call->arguments[operations->argument] & ~operations->modifiers;
    for (size_t i = 0; i < operations->known.count; i++)
        if (operations->known.rows[i].key == code)
            return &operations->known.rows[i];
    return operations->otherwise;
}

void syscall_form_add(struct syscall_form *form, const struct syscall_row *row) {
    ASSERT(form->depth < SYSCALL_DEPTH);
    form->rows[form->depth++] = row;
    for (size_t i = 0; i < SYSCALL_ARGUMENTS && row->arguments[i]; i++) {
        ASSERT(form->argument_count < SYSCALL_ARGUMENTS);
        form->arguments[form->argument_count++] = row->arguments[i];
    }
}

void syscall_form_find(struct syscall_form *form, const struct syscall_call *call) {
    *form = (struct syscall_form){0};
    for (const struct syscall_row *row = syscall_row(call->number); row;
         row = row->operations ? find_operation(row->operations, call) : NULL)
        syscall_form_add(form, row);
}
