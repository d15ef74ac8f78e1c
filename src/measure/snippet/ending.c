#include "measure/snippet/ending.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "tracee/layout.h"

const char *const ending_names[ENDING_KINDS] = {
    [ENDING_FINISHED] = "finished",   [ENDING_CRASHED] = "crashed", [ENDING_EXITED] = "exited",
    [ENDING_TIMED_OUT] = "timed-out", [ENDING_SPAWNED] = "spawned",
};

static const struct {
    int signal, code;
    const char *cause;
} causes[] = {
    {SIGSEGV, SEGV_MAPERR,
     "nothing is mapped there; declare memory with LLVM-EXEGESIS-MEM-MAP, or with "
     "LLVM-EXEGESIS-LIVEIN RDI or RSP"},
    {SIGSEGV, SEGV_ACCERR, "code cannot be written, and data cannot be executed"},
    {SIGSEGV, SI_KERNEL,
     "the CPU gives no address for this: look for a non-canonical address, a misaligned vector "
     "operand or a privileged instruction"},
    {SIGILL, ILL_ILLOPN, "this CPU does not have that instruction"},
    {SIGFPE, FPE_INTDIV,
     "the divisor is zero or the quotient too large; set the operands with LLVM-EXEGESIS-DEFREG"},
    {SIGTRAP, SI_KERNEL, "it ran an int3 of its own, or jumped past its end"},
};

void snippet_ending_blame(struct snippet_ending *ending, const struct snippet_image *image,
                          uint64_t culprit) {
    ending->culprit = culprit;
    if (!snippet_image_contains(image, culprit))
        return;
    uint64_t offset = culprit - image->text.start;
    ending->line = snippet_code_line(image->code, offset % image->code->size);
    ending->repeat =
        1 + (image->repetition.mode == REPEAT_COPY
                 ? offset / image->code->size
                 : image->repetition.count - ending->registers.general[image->loop_register]);
}

bool snippet_ending_has_address(const struct snippet_ending *ending) {
    return ending->kind == ENDING_CRASHED && signal_is_fault(&ending->signal) &&
           ending->signal.si_code != SI_KERNEL;
}

static const char *find_cause(const struct snippet_ending *ending,
                              const struct snippet_image *image) {
    const siginfo_t *signal = &ending->signal;
    tracee_address address = (uint64_t)signal->si_addr;
    bool is_bad_address = signal->si_signo == SIGSEGV && snippet_ending_has_address(ending);
    /* rsp starts as 0, so a push goes to the very top. */
    if (is_bad_address && ending->registers.general[RSP] == 0 && -address - 1 < PAGE_BYTES)
        return "there is no stack; LLVM-EXEGESIS-LIVEIN RSP gives the snippet one";
    if (is_bad_address && address == ending->registers.pc)
        return "it jumped there, out of its code; a snippet ends by running past its last line";
    vec_each (block, &image->blocks)
        if (is_bad_address && address - block->end < PAGE_BYTES)
            return "that is past the 1 MiB of a LIVEIN block; lower -n, or declare more memory";
    for (size_t i = 0; i < ARRAY_LENGTH(causes); i++)
        if (causes[i].signal == signal->si_signo && causes[i].code == signal->si_code)
            return causes[i].cause;
    return NULL;
}

/* Prints what happened, and returns the cause or the next step, or NULL. */
static const char *print_event(FILE *out, const struct snippet_ending *ending,
                               const struct snippet_image *image) {
    if (ending->kind == ENDING_EXITED) {
        fprintf(out, "exited with status %d", ending->exit_status);
        return "nothing was counted: a snippet ends by running past its last line";
    }
    if (ending->kind == ENDING_TIMED_OUT) {
        fputs("timed out", out);
        return "if it is only slow, raise --timeout or lower -n";
    }
    if (ending->kind == ENDING_SPAWNED) {
        fputs("started a thread, a process or a program", out);
        return "a snippet is one thread; 'reprise stat' counts whole programs";
    }
    AUTO_FREE char *name = text_signal_name(ending->signal.si_signo);
    fprintf(out, "crashed with %s", name);
    if (snippet_ending_has_address(ending))
        fprintf(out, " at address 0x%lx", (uint64_t)ending->signal.si_addr);
    return find_cause(ending, image);
}

char *snippet_ending_describe(const struct snippet_ending *ending,
                              const struct snippet_image *image) {
    char *message;
    size_t size;
    FILE *out = alloc_checked(open_memstream(&message, &size));
    fputs(image->source->name, out);
    if (ending->line)
        fprintf(out, ":%u", ending->line);
    fputs(": the snippet ", out);
    const char *advice = print_event(out, ending, image);
    fprintf(out, " (pc 0x%lx", ending->registers.pc);
    if (ending->line && image->repetition.count > 1)
        fprintf(out, ", repeat %lu of %lu", ending->repeat, image->repetition.count);
    fputc(')', out);
    if (ending->line) {
        AUTO_FREE char *text = snippet_source_line(image->source, ending->line);
        fprintf(out, "\n    %s", text);
    }
    if (advice)
        fprintf(out, "\n%s", advice);
    fclose(out);
    return message;
}
