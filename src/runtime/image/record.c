/* Makes the calls that cannot sleep, and logs them. It gives up on anything out of the ordinary,
 * before or after making the call, and the supervisor then records it the slow way. */
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/image/image.h"
#include "syscall/display.h"
#include "syscall/table.h"

#define DESCRIPTORS ((uint16_t *)RUNTIME_DESCRIPTORS)

enum { MEMORY_DEVICES = 1, PROCFS_BLOCK_SIZE = 1024, MOST_LOGGED_BYTES = RUNTIME_BUFFER_BYTES / 2 };

static unsigned classify(uint32_t fd) {
    if (fd >= RUNTIME_DESCRIPTOR_COUNT)
        return CLASS_UNKNOWN;
    if (DESCRIPTORS[fd] & CLASS_MASK)
        return DESCRIPTORS[fd];
    struct stat file = {0};
    if (own_call(SYS_fstat, (uint64_t[6]){fd, (uintptr_t)&file}) != 0)
        return CLASS_UNKNOWN;
    unsigned class = S_ISREG(file.st_mode) || S_ISDIR(file.st_mode) ? CLASS_FILE : CLASS_POLLED;
    if (S_ISCHR(file.st_mode) && file.st_rdev >> 8 == MEMORY_DEVICES)
        class = CLASS_DEVICE;
    /* These may be the terminal, or a process's memory. */
    else if (S_ISCHR(file.st_mode) || file.st_blksize == PROCFS_BLOCK_SIZE)
        class |= CLASS_NO_WRITES;
    return DESCRIPTORS[fd] |= class | file.st_ino % GUARD_SLOTS << CLASS_BITS;
}

static bool is_ready(uint32_t fd, short events) {
    struct pollfd wanted = {.fd = (int)fd, .events = events};
    own_call(SYS_poll, (uint64_t[6]){(uintptr_t)&wanted, 1});
    return wanted.revents & events;
}

/* Only `write` logs what it sends to a stream. */
static bool can_write(unsigned entry) {
    unsigned guards = SHARED->guarded[entry >> CLASS_BITS];
    if (entry & CLASS_NO_WRITES)
        return false;
    if (entry & CLASS_STREAM)
        return DATA->registers.general[RAX] == SYS_write && guards % GUARD_OF_STREAM == 0;
    return guards == 0;
}

static bool is_edited(unsigned entry) {
    unsigned slot = entry >> CLASS_BITS;
    return (entry & CLASS_NO_WRITES) && (SHARED->edited[slot / 8] >> slot % 8 & 1);
}

/* The supervisor's interrupt must find the call done or not begun, never cut it short. */
static bool can_transfer(uint32_t fd, uint64_t length, bool writes) {
    unsigned entry = classify(fd);
    if (writes && !can_write(entry))
        return false;
    switch (entry & CLASS_MASK) {
    case CLASS_FILE:
        return !is_edited(entry);
    case CLASS_DEVICE:
        return length <= PAGE_BYTES;
    case CLASS_POLLED:
        /* A terminal can poll as ready, and then wait for more. */
        return writes ? length <= PIPE_BUF && is_ready(fd, POLLOUT)
                      : !(entry & CLASS_NO_WRITES) && is_ready(fd, POLLIN);
    default:
        return false;
    }
}

static bool may_await_partner(const struct call_rule *rule, const uint64_t *arguments) {
    const uint64_t *path = &arguments[rule->length_argument];
    uint64_t folder = path == arguments ? (uint64_t)AT_FDCWD : arguments[0];
    struct stat file = {0};
    return !(path[1] & (O_NONBLOCK | O_DIRECTORY | O_PATH | O_EXCL)) &&
           own_call(SYS_newfstatat, (uint64_t[6]){folder, *path, (uintptr_t)&file}) == 0 &&
           S_ISFIFO(file.st_mode);
}

static bool is_allowed(const struct call_rule *rule, uint64_t *arguments, uint64_t *object) {
    uint64_t operand = arguments[rule->length_argument];
    unsigned entry;
    switch (rule->policy) {
    case POLICY_READ:
    case POLICY_WRITE:
        return can_transfer(arguments[0], operand, rule->policy == POLICY_WRITE);
    case POLICY_FILE:
        entry = classify(operand);
        return (entry & CLASS_MASK) == CLASS_FILE && can_write(entry);
    case POLICY_OPEN:
        return !SHARED->avoids_fifos || !may_await_partner(rule, arguments);
    case POLICY_SHORT:
        return operand <= PAGE_BYTES;
    case POLICY_RANGE:
        return range_is_plain(arguments[0], arguments[1]);
    case POLICY_MAP:
        return mapping_is_plain(arguments, object);
    case POLICY_QUERY:
        return operand == 0;
    case POLICY_NEVER:
        return false;
    default:
        return rule->number != SYS_brk || break_is_plain(arguments[0]);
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
        const struct call_output *output = &rule->outputs[i];
        uint64_t units = arguments[output->limit_argument];
        if (overlaps(sealed, arguments[output->argument],
                     output->size + (units < UINT32_MAX ? units : UINT32_MAX) * output->unit))
            return true;
    }
    return rule->number == SYS_rt_sigprocmask || rule->number == SYS_brk ||
           (rule->number == SYS_futex && overlaps(sealed, arguments[0], sizeof(uint32_t)));
}

/* The kernel could not read such memory either. No input is over a page, unless it has a length. */
static bool meets_guards(const struct call_rule *rule, const uint64_t *arguments) {
    const struct runtime_range *guarded = &DATA->guarded;
    if (!guarded->end)
        return false;
    for (int i = 0; i < 6; i++)
        if (overlaps(guarded, arguments[i], PAGE_BYTES))
            return true;
    if (rule->policy == POLICY_RANGE || rule->policy == POLICY_MAP)
        return overlaps(guarded, arguments[0], arguments[1]);
    return disturbs(guarded, rule, arguments) ||
           (rule->policy == POLICY_WRITE && overlaps(guarded, arguments[1], arguments[2]));
}

static const struct call_rule *find_rule(uint64_t number, const uint64_t *arguments) {
    if (number >= RULE_NUMBERS || !SHARED->first_rule[number] || !SHARED->buffers_calls ||
        DATA->stopping_calls[number / 8] >> number % 8 & 1)
        return NULL;
    for (const struct call_rule *rule = &SHARED->rules[SHARED->first_rule[number]];
         rule->number == number; rule++)
        if (rule->key_argument == NO_ARGUMENT ||
            (uint32_t)arguments[rule->key_argument] == rule->key)
            return rule;
    return NULL;
}

static struct buffer_record *begin_record(void) {
    if (DATA->cursor + sizeof(struct buffer_record) > RUNTIME_BUFFER_BYTES)
        return NULL;
    struct buffer_record *record = (void *)(RUNTIME_BUFFER + DATA->cursor);
    record->size = sizeof *record;
    return record;
}

static bool add_piece(struct buffer_record *record, enum piece_kind kind, uint64_t address,
                      const void *bytes, size_t size) {
    if (size > MOST_LOGGED_BYTES ||
        DATA->cursor + record->size + piece_room(size) > RUNTIME_BUFFER_BYTES)
        return false;
    struct buffer_piece *piece = (void *)((char *)record + record->size);
    *piece = (struct buffer_piece){address, size, kind};
    copy_bytes(piece + 1, bytes, size);
    record->size += piece_room(size);
    return true;
}

static size_t string_length(const volatile char *text) {
    size_t length = 0;
    while (length < PATH_MAX && text[length])
        length++;
    return length;
}

static bool ends_with(const char *text, size_t length, const char *ending) {
    size_t count = string_length(ending);
    for (size_t i = 1; i <= count; i++)
        if (i > length || text[length - i] != ending[count - i])
            return false;
    return true;
}

/* The files of record/hooks/proc_views.h. */
static bool may_name_view(const char *path, size_t length) {
    return ends_with(path, length, "maps") || ends_with(path, length, "status") ||
           ends_with(path, length, "stat") || ends_with(path, length, "limits");
}

static bool add_inputs(struct buffer_record *record, const struct call_rule *rule) {
    for (unsigned strings = rule->strings; strings; strings &= strings - 1) {
        unsigned index = __builtin_ctz(strings);
        const char *text = (const char *)record->words[index];
        size_t length = text ? string_length(text) : 0;
        if ((rule->policy == POLICY_OPEN && may_name_view(text, length)) ||
            (text && !add_piece(record, PIECE_ARGUMENT, index, text, length)))
            return false;
    }
    unsigned index = rule->data_argument;
    /* A device such as /dev/null accepts bytes that cannot be read. */
    if (index == NO_ARGUMENT || record->result <= 0 ||
        (rule->policy == POLICY_WRITE && (classify(record->words[0]) & CLASS_MASK) == CLASS_DEVICE))
        return true;
    return add_piece(record, PIECE_ARGUMENT, index, (void *)record->words[index],
                     record->result < SYSCALL_DISPLAYED_DATA ? record->result
                                                             : SYSCALL_DISPLAYED_DATA);
}

/* A piece that the kernel gave up on is still there to be read. */
static uint64_t uncounted_reach(const struct buffer_record *record, const struct call_rule *rule) {
    enum { LARGEST_ENTRY = 512 };
    uint32_t fd = record->words[0];
    return rule->policy == POLICY_READ && (classify(fd) & CLASS_MASK) == CLASS_POLLED &&
                   is_ready(fd, POLLIN)
               ? SYSCALL_LARGEST_PIECE
               : LARGEST_ENTRY;
}

/* For a buffer that was not filled: see record/calls/overruns.h. A page that the kernel could not
 * write faults here too, which leaves the call to the supervisor. */
static bool count_is_exact(const struct buffer_record *record, const struct call_rule *rule,
                           uint64_t address, uint64_t size, uint64_t capacity) {
    uint32_t fd = record->words[0];
    if (rule->policy == POLICY_READ && capacity % SYSCALL_SECTOR == 0 &&
        (classify(fd) & CLASS_MASK) == CLASS_FILE)
        return !(own_call(SYS_fcntl, (uint64_t[6]){fd, F_GETFL}) & O_DIRECT);
    uint64_t page = page_ceiling(address + size);
    if (page - address >= capacity)
        return true;
    uint64_t end = address + MIN(capacity, size + uncounted_reach(record, rule));
    for (; page < end; page += PAGE_BYTES)
        __asm__ volatile("lock orb $0, %0" : "+m"(*(char *)page));
    return true;
}

static bool add_outputs(struct buffer_record *record, const struct call_rule *rule) {
    if (rule->policy == POLICY_WRITE && record->result > 0 &&
        (classify(record->words[0]) & CLASS_STREAM))
        return add_piece(record, PIECE_OUTPUT, record->words[1], (void *)record->words[1],
                         record->result);
    for (int i = 0; i < rule->output_count; i++) {
        const struct call_output *output = &rule->outputs[i];
        if (record->result < 0 ? !output->on_error : output->if_positive && record->result == 0)
            continue;
        uint64_t address = record->words[output->argument],
                 limit = record->words[output->limit_argument];
        uint64_t size = output->size + MIN((uint64_t)record->result, limit) * output->unit;
        uint64_t capacity = output->size + limit * output->unit;
        if (size && size < capacity && !count_is_exact(record, rule, address, size, capacity))
            return false;
        if (address && size && !add_piece(record, PIECE_WRITE, address, (void *)address, size))
            return false;
    }
    return true;
}

static bool has_opened_guarded_file(const struct buffer_record *record,
                                    const struct call_rule *rule) {
    if (rule->policy != POLICY_OPEN || record->result < 0)
        return false;
    bool truncates = record->words[rule->length_argument + 1] & O_TRUNC;
    if (!truncates && !SHARED->watches_openings)
        return false;
    unsigned entry = classify(record->result), slot = entry >> CLASS_BITS;
    return entry == CLASS_UNKNOWN || (truncates && SHARED->guarded[slot]) ||
           (SHARED->watched[slot / 8] >> slot % 8 & 1);
}

bool record_call(void) {
    struct runtime_data *data = DATA;
    const uint64_t *general = data->registers.general;
    struct buffer_record *record = begin_record();
    if (!record)
        return false;
    uint64_t *arguments = record->words;
    arguments[0] = general[RDI];
    arguments[1] = general[RSI];
    arguments[2] = general[RDX];
    arguments[3] = general[R10];
    arguments[4] = general[R8];
    arguments[5] = general[R9];
    const struct call_rule *rule = find_rule(general[RAX], arguments);
    uint64_t object = 0;
    if (!rule || disturbs((void *)RUNTIME_SEALED, rule, arguments) ||
        meets_guards(rule, arguments) || !is_allowed(rule, arguments, &object))
        return false;
    describe_position(record);
    runtime_make_call(arguments);
    arguments[0] = general[RDI];
    if (rule->policy == POLICY_CLOSE && (uint32_t)arguments[0] < RUNTIME_DESCRIPTOR_COUNT)
        DESCRIPTORS[(uint32_t)arguments[0]] = CLASS_UNKNOWN;
    record->number = general[RAX];
    record->result = data->result;
    if (record->result == -EFAULT || record->result == -EINTR ||
        has_opened_guarded_file(record, rule) || !add_inputs(record, rule) ||
        !add_outputs(record, rule))
        return false;
    if (rule->policy == POLICY_MAP &&
        layout_is_reserved(&data->layout, record->result, record->result + arguments[1]))
        return false; /* The supervisor moves it. */
    if (rule->needs_hook && (record->result < 0 || !add_piece(record, PIECE_HOOK, object, NULL, 0)))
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
    uint64_t value = reads_xcr0 ? DATA->xcr0 : __builtin_ia32_rdtsc();
    answer[RAX] = (uint32_t)value;
    answer[RDX] = value >> 32;
    if (name == TRACEFMT_RDTSCP)
        answer[RCX] = SHARED->cpu;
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
