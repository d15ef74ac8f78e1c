#include "record/state/affinity.h"

#include <sys/syscall.h>

#include "runtime/vdso.h"

bool affinity_note_mask(struct thread *thread) {
    if (CPU_EQUAL(&thread->affinity, &thread->recorder->allowed_cpus))
        return false;
    process_stop_call(thread->process, SYS_getcpu);
    process_stop_call(thread->process, CALL_VDSO_GETCPU);
    return true;
}

unsigned affinity_shown_cpu(const struct thread *thread) {
    unsigned cpu = thread->lane->cpu;
    if (!CPU_ISSET(cpu, &thread->affinity))
        for (cpu = 0; cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, &thread->affinity);)
            cpu++;
    return cpu;
}

void affinity_follow_instruction(struct thread *thread, const struct instruction *instruction) {
    enum { CPU_BITS = 0xfff }; /* The node lies above them. */
    if (instruction->intercepted != TRACEFMT_RDTSCP && instruction->intercepted != TRACEFMT_RDPID)
        return;
    int target =
        instruction->intercepted == TRACEFMT_RDPID ? __builtin_ctz(instruction->writes) : RCX;
    uint64_t *value = &thread->task->registers.general[target];
    *value = (*value & ~(uint64_t)CPU_BITS) | affinity_shown_cpu(thread);
}
