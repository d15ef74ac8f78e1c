#include "syscall/plan.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "syscall/kinds.h"
#include "syscall/shapes.h"

/* Applies the arguments that change how any call with such an argument behaves. */
static void apply_flags(struct syscall_planner *planner) {
    for (size_t i = 0; i < planner->form->argument_count; i++) {
        uint32_t value = (uint32_t)planner->call->arguments[i];
        enum syscall_kind kind = planner->form->arguments[i];
        if ((kind == MESSAGE_FLAGS && (value & MSG_DONTWAIT)) ||
            (kind == WAIT_FLAGS && (value & WNOHANG)) || (kind == TIMEOUT_MS && value == 0))
            planner->plan->blocks = false;
        /* TCP then counts the bytes but discards them. */
        if (kind == MESSAGE_FLAGS && (value & MSG_TRUNC))
            planner->extra_traits |= OUTPUT_IS_READ;
    }
}

void syscall_plan_make(struct syscall_plan *plan, const struct syscall_call *call,
                       const struct syscall_memory *memory) {
    struct syscall_form form;
    syscall_form_find(&form, call);
    *plan = (struct syscall_plan){.row = form.rows[0], .buffers = plan->buffers};
    plan->buffers.count = 0;
    if (!plan->row) {
        plan->refusal = ENOSYS;
        plan->reason = "the call is unknown to reprise";
        return;
    }

    const struct syscall_row *last = form.rows[form.depth - 1];
    if (plan->row->operations)
        plan->request = (uint32_t)call->arguments[plan->row->operations->argument];
    if (form.depth > 1)
        plan->operation = last->name;
    if (last->refusal) {
        plan->refusal = last->refusal;
        plan->reason = last->flags & SYSCALL_ROUTINE_REFUSAL ? NULL : last->reason;
        return;
    }
    plan->blocks = last->flags & SYSCALL_BLOCKS;
    plan->guessed = last->flags & SYSCALL_GUESSED;

    struct syscall_planner planner = {.plan = plan, .call = call, .form = &form, .memory = memory};
    apply_flags(&planner);
    for (size_t level = 0; level < form.depth; level++) {
        const struct syscall_output *outputs = form.rows[level]->outputs;
        for (size_t i = 0; i < SYSCALL_OUTPUTS && outputs[i].shape != SHAPE_NONE; i++)
            syscall_planner_add(&planner, &outputs[i]);
    }
    vec_each (buffer, &plan->buffers)
        buffer->in_place = planner.pinned;
}

static enum syscall_trait outcome_of(int64_t result) {
    if (!syscall_failed(result))
        return OUTPUT_ON_SUCCESS;
    return syscall_interrupted(result) ? OUTPUT_ON_INTERRUPT : OUTPUT_ON_ERROR;
}

static uint64_t bytes_written(const struct syscall_buffer *buffer, int64_t result,
                              const struct syscall_memory *memory) {
    const struct syscall_sizing *sizing = &buffer->sizing;
    if (result == -EFAULT && (sizing->traits & OUTPUT_ALWAYS))
        return buffer->capacity;
    if (!(sizing->traits & outcome_of(result)))
        return 0;
    if (sizing->least_result > 0 && result < sizing->least_result)
        return 0;

    uint32_t count;
    if (sizing->traits & OUTPUT_BY_RESULT)
        count = (uint32_t)MIN((uint64_t)result, (uint64_t)UINT32_MAX);
    else if (!sizing->count_address ||
             !syscall_memory_get(memory, sizing->count_address, &count, sizeof count))
        return buffer->capacity;
    uint64_t total = sizing->header + (uint64_t)count * sizing->unit;
    return total > sizing->skipped ? MIN(total - sizing->skipped, buffer->capacity) : 0;
}

void syscall_plan_finish(struct syscall_plan *plan, const struct syscall_call *call,
                         const struct syscall_memory *memory) {
    vec_each (buffer, &plan->buffers)
        buffer->written = bytes_written(buffer, call->result, memory);
}

void syscall_plan_free(struct syscall_plan *plan) {
    vec_free(&plan->buffers);
}
