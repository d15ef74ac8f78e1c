/* Makes the calls that cannot sleep, and logs them. It gives up on anything out of the ordinary,
 * before or after making the call, and the supervisor then records it the slow way. */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"
#include "syscall/kinds.h"

static bool may_await_partner(const struct call_rule *rule, const uint64_t *arguments) {
    const uint64_t *path = &arguments[rule->operand];
    uint64_t folder = path == arguments ? (uint64_t)AT_FDCWD : arguments[0];
    struct stat file = {0};
    return !(path[1] & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL)) &&
           own_call(SYS_newfstatat, (uint64_t[6]){folder, *path, (uintptr_t)&file}) == 0 &&
           S_ISFIFO(file.st_mode);
}

static enum readiness judge(const struct call_rule *rule, struct buffer_record *record,
                            uint64_t *object) {
    uint64_t *arguments = record->words, operand = arguments[rule->operand];
    unsigned entry;
    switch (rule->policy) {
    case POLICY_NEVER:
        return CALL_MUST_STOP;
    case POLICY_READ:
    case POLICY_WRITE:
        return judge_transfer(rule, arguments);
    case POLICY_WAIT:
    case POLICY_POLL:
    case POLICY_SLEEP:
    case POLICY_YIELD:
        return judge_wait(rule, record);
    case POLICY_NONBLOCKING:
        return is_nonblocking(operand);
    case POLICY_FILE:
        entry = classify(operand);
        return (entry & CLASS_MASK) == CLASS_FILE && can_write(entry);
    case POLICY_OPEN:
        return !SHARED->avoids_fifos || !may_await_partner(rule, arguments);
    case POLICY_SHORT:
        return operand <= PAGE_BYTES;
    case POLICY_RANGE:
        return range_is_plain(arguments[0], arguments[1]) &&
               (rule->number == SYS_mprotect || !range_has_code(arguments[0], arguments[1]));
    case POLICY_MAP:
        return mapping_is_plain(arguments, object);
    case POLICY_BREAK:
        return break_is_plain(operand);
    case POLICY_QUERY:
        return operand == 0;
    case POLICY_KILL:
        return !DATA->mask_may_be_ours && signal_is_for_itself(&arguments[rule->operand]);
    case POLICY_MASK:
    case POLICY_SIGRETURN:
        return !DATA->mask_may_be_ours;
    default:
        return CALL_IS_READY;
    }
}

static bool closing_is_public(uint32_t fd) {
    return SHARED->has_file_locks || (classify(fd) & CLASS_MASK) == CLASS_POLLED;
}

/* Whether another process could see what the call does. */
static bool is_public(const struct call_rule *rule, const uint64_t *arguments) {
    switch (rule->policy) {
    case POLICY_WRITE:
        return !(classify(arguments[0]) & CLASS_NULL);
    case POLICY_READ: /* It makes room for a writer. */
        return (classify(arguments[0]) & CLASS_MASK) == CLASS_POLLED;
    case POLICY_OPEN:
        return arguments[rule->operand + 1] & (O_CREAT | O_TRUNC);
    case POLICY_CLOSE:
        return closing_is_public(arguments[0]);
    case POLICY_DUP:
        return rule->kinds[1] == FD && closing_is_public(arguments[1]);
    default:
        return rule->is_public || rule->policy == POLICY_FILE || rule->policy == POLICY_NONBLOCKING;
    }
}

static bool overlaps(const struct runtime_range *sealed, uint64_t address, uint64_t size) {
    return address < sealed->end && address + size > sealed->start;
}

/* The kernel must not meet a sealed page, and the fault that guards one must not be blocked. */
static bool disturbs(const struct runtime_range *sealed, const struct call_rule *rule,
                     const uint64_t *arguments) {
    if (!sealed->end)
        return false;
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &outputs_of(rule)[i];
        bool has_length = output->shape == SHAPE_MEASURED || output->shape == SHAPE_ADDRESS;
        if (rule->is_indirect ||
            (has_length && overlaps(sealed, arguments[output->count], sizeof(uint32_t))) ||
            overlaps(sealed, arguments[output->argument],
                     has_length ? PAGE_BYTES : output_capacity(output, arguments)))
            return true;
    }
    return rule->policy == POLICY_MASK || rule->policy == POLICY_SIGRETURN ||
           rule->number == SYS_brk ||
           (rule->number == SYS_futex && overlaps(sealed, arguments[0], sizeof(uint32_t)));
}

/* The kernel could not read such memory either. No input is over a page, unless it has a length. */
static bool meets_guards(const struct call_rule *rule, const uint64_t *arguments) {
    const struct runtime_range *guarded = &DATA->guarded;
    if (!guarded->end)
        return false;
    for (int i = 0; i < 6; i++)
        if (overlaps(guarded, arguments[i], rule->kinds[i] == DATA_IN ? arguments[i + 1] : 0) ||
            overlaps(guarded, arguments[i], PAGE_BYTES))
            return true;
    if (rule->policy == POLICY_RANGE || rule->policy == POLICY_MAP)
        return overlaps(guarded, arguments[0], arguments[1]);
    return rule->is_indirect || disturbs(guarded, rule, arguments);
}

static const struct call_rule *find_rule(uint64_t number, const uint64_t *arguments) {
    if (number >= RULE_NUMBERS || !SHARED->buffers_calls || call_is_stopped(number))
        return NULL;
    return call_rule_find(SHARED, number, arguments);
}

static bool has_opened_guarded_file(const struct buffer_record *record,
                                    const struct call_rule *rule) {
    if (rule->policy != POLICY_OPEN || record->result < 0)
        return false;
    bool truncates = record->words[rule->operand + 1] & O_TRUNC;
    if (!truncates && !SHARED->watches_openings)
        return false;
    unsigned entry = classify(record->result);
    uint64_t marks = marks_of(entry >> CLASS_BITS) % MARK_KNOWN;
    return !(entry & CLASS_MASK) || marks >= (truncates ? MARK_GUARDED : MARK_WATCHED);
}

bool record_call(void) {
    struct runtime_data *data = DATA;
    const uint64_t *general = data->registers.general;
    struct buffer_record *record = begin_record();
    if (!record)
        return false;
    data->high_fd = 0;
    uint64_t *arguments = record->words;
    take_arguments(record);
    const struct call_rule *rule = find_rule(general[RAX], arguments);
    if (!rule || disturbs((void *)RUNTIME_SEALED, rule, arguments) ||
        meets_guards(rule, arguments) || (BATON->has_company && is_public(rule, arguments)))
        return false;
    uint64_t object = 0;
    enum readiness readiness = judge(rule, record, &object);
    if (readiness == CALL_IS_READY && rule->policy == POLICY_SIGRETURN)
        return record_sigreturn(record);
    describe_position(record);
    record->number = general[RAX];
    if (readiness == CALL_WOULD_SLEEP)
        sleep_in_call(rule, record);
    if (readiness != CALL_IS_READY)
        return false;
    if (rule->policy == POLICY_KILL)
        record_own_signal(record, arguments[rule->operand + 1]);
    if (rule->policy != POLICY_ABSENT)
        runtime_make_call(arguments);
    arguments[0] = general[RDI];
    record->result = rule->policy == POLICY_ABSENT ? -ENOSYS : data->result;
    if (rule->policy == POLICY_CLOSE)
        forget_class(arguments[0]);
    if (record->result == -EFAULT || syscall_interrupted(record->result) ||
        has_opened_guarded_file(record, rule) || !add_inputs(record, rule) ||
        !add_outputs(record, rule))
        return false;
    if (rule->policy == POLICY_MAP &&
        layout_is_reserved(&data->layout, record->result, record->result + arguments[1]))
        return false; /* The supervisor moves it. */
    if (rule->number == SYS_mprotect && protection_spoils_code(arguments))
        return false; /* That takes one stop, and two if the supervisor makes the call. */
    if (rule->needs_hook && (record->result < 0 || !add_piece(record, PIECE_HOOK, object, NULL, 0)))
        return false;
    if (rule->policy == POLICY_DUP && !copy_class(arguments[0], record->result))
        return false;
    data->answer[RAX] = record->result;
    data->cursor += record->size;
    return true;
}

/* Up to a word is read in one go, as the instruction would. */
static void load_operand(void *to, uint64_t from, size_t size) {
    if (size == sizeof(uint16_t))
        __builtin_memcpy(to, &(uint16_t){*(volatile uint16_t *)from}, sizeof(uint16_t));
    else if (size == sizeof(uint32_t))
        __builtin_memcpy(to, &(uint32_t){*(volatile uint32_t *)from}, sizeof(uint32_t));
    else
        copy_bytes(to, (void *)from, size);
}

/* With no window the instruction keeps its operand, and faults if that is guarded. */
bool record_operand(void) {
    struct runtime_data *data = DATA;
    uint64_t address = data->operand, size = data->operand_size;
    const struct runtime_window *window = find_window();
    if (!window)
        return true;
    struct buffer_record *record = begin_record();
    if (!record || (data->operand_is_written && !window->is_writable))
        return false;
    /* For a store too: past the end of the file, this is where it must fault. */
    void *copy = stand_in_for(address);
    load_operand(copy, address + window->shift, size);
    if (!data->operand_is_written && !add_piece(record, PIECE_WRITE, address, copy, size))
        return false;
    describe_position(record);
    for (int i = 0; i < 6; i++)
        record->words[i] = i == 0 ? address : i == 1 ? size : 0;
    data->operand = data->operand_is_written ? address + window->shift : (uintptr_t)copy;
    data->cursor += record->size;
    return true;
}

static bool answer_cpuid(uint64_t *answer) {
    for (const struct tracefmt_cpuid *known = SHARED->cpuid;
         known < SHARED->cpuid + SHARED->cpuid_count; known++) {
        if (known->leaf == (uint32_t)answer[RAX] &&
            (known->subleaf == ANY_SUBLEAF || known->subleaf == (uint32_t)answer[RCX])) {
            answer[RAX] = known->eax;
            answer[RBX] = known->ebx;
            answer[RCX] = known->ecx;
            answer[RDX] = known->edx;
            return true;
        }
    }
    return false;
}

static bool answer_instruction(unsigned name, uint64_t *answer) {
    if (name == TRACEFMT_CPUID)
        return answer_cpuid(answer);
    bool reads_xcr0 = name == TRACEFMT_XGETBV && (uint32_t)answer[RCX] == 0;
    if (!reads_xcr0 && name != TRACEFMT_RDTSC && name != TRACEFMT_RDTSCP)
        return false;
    if (name == TRACEFMT_RDTSCP && call_is_stopped(CALL_VDSO_GETCPU))
        return false;
    uint64_t value = reads_xcr0 ? DATA->xcr0 : __builtin_ia32_rdtsc();
    answer[RAX] = (uint32_t)value;
    answer[RDX] = value >> 32;
    if (name == TRACEFMT_RDTSCP)
        answer[RCX] = BATON->cpu;
    return true;
}

bool record_instruction(void) {
    struct runtime_data *data = DATA;
    struct buffer_record *record = begin_record();
    if (!record)
        return false;
    describe_position(record);
    if (!answer_instruction(data->instruction, data->answer) ||
        !add_piece(record, PIECE_REGISTERS, 0, &data->registers, sizeof data->registers))
        return false;
    for (int i = 0; i < ANSWERED_REGISTERS; i++)
        record->words[i] = data->answer[i];
    record->result = data->instruction_length;
    data->cursor += record->size;
    return true;
}
