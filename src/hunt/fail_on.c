#include "hunt/fail_on.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/text.h"

enum { ANY = -1, HIGHEST_STATUS = 255 };

struct run {
    const struct record_outcome *outcome;
    FILE *const *outputs;
};

struct fail_condition {
    const struct form *form;
    int number;
    const char *pattern;
    regex_t *compiled;
};

struct form {
    const char *name;
    int (*parse)(struct fail_condition *, const char *value); /* `value` may be NULL. */
    char *(*judge)(const struct fail_condition *, struct run);
};

/* Returns 0 unless all of the text is a number up to `most`. */
static int small_number(const char *text, int most) {
    char *end;
    long number = strtol(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && number <= most ? (int)number : 0;
}

static int parse_status(struct fail_condition *condition, const char *value) {
    condition->number = value ? small_number(value, HIGHEST_STATUS) : ANY;
    if (condition->number == 0 && strcmp(value, "0") != 0)
        return error_set(EINVAL, "a status is a number from 0 to %d", HIGHEST_STATUS);
    return 0;
}

static char *judge_status(const struct fail_condition *condition, struct run run) {
    int status = run.outcome->wait_status, wanted = condition->number;
    bool applies =
        WIFEXITED(status) && (wanted == ANY ? status != 0 : WEXITSTATUS(status) == wanted);
    return applies ? text_wait_status(status) : NULL;
}

static int signal_named(const char *text) {
    for (int number = 1; number < NSIG; number++) {
        AUTO_FREE char *name = text_signal_name(number);
        if (strcasecmp(text, name) == 0 || strcasecmp(text, name + strlen("SIG")) == 0)
            return number;
    }
    return small_number(text, NSIG - 1);
}

static int parse_signal(struct fail_condition *condition, const char *value) {
    condition->number = value ? signal_named(value) : ANY;
    return condition->number ? 0 : error_set(EINVAL, "no such signal; 'kill -l' lists them");
}

static char *judge_signal(const struct fail_condition *condition, struct run run) {
    int status = run.outcome->wait_status, wanted = condition->number;
    bool applies = WIFSIGNALED(status) && (wanted == ANY || WTERMSIG(status) == wanted);
    return applies ? text_wait_status(status) : NULL;
}

static int parse_output(struct fail_condition *condition, const char *value) {
    if (!value || !*value)
        return error_set(EINVAL, "the pattern is missing, as in output:FAILED");
    regex_t compiled;
    int code = regcomp(&compiled, value, REG_EXTENDED | REG_NOSUB);
    if (code != 0) {
        char problem[128];
        regerror(code, &compiled, problem, sizeof problem);
        return error_set(EINVAL, "%s; the pattern is as for 'grep -E'", problem);
    }
    condition->pattern = value;
    condition->compiled = alloc_copy(&compiled, sizeof compiled);
    return 0;
}

static bool has_match(const regex_t *pattern, FILE *file) {
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    rewind(file);
    for (ssize_t length; (length = getline(&line, &room, file)) > 0;) {
        length -= line[length - 1] == '\n';
        length -= length > 0 && line[length - 1] == '\r';
        regmatch_t whole = {0, (regoff_t)length}; /* It may hold zero bytes. */
        if (regexec(pattern, line, 1, &whole, REG_STARTEND) == 0)
            return true;
    }
    return false;
}

static char *judge_output(const struct fail_condition *condition, struct run run) {
    if (!has_match(condition->compiled, run.outputs[0]) &&
        !has_match(condition->compiled, run.outputs[1]))
        return NULL;
    return alloc_printf("printed a line that matches '%s'", condition->pattern);
}

static int parse_crash(struct fail_condition *condition, const char *value) {
    (void)condition;
    return value ? error_set(EINVAL, "crash takes no value") : 0;
}

static char *judge_crash(const struct fail_condition *condition, struct run run) {
    (void)condition;
    if (!run.outcome->crashed_process)
        return NULL;
    return alloc_printf("had a crash in process %d", run.outcome->crashed_process);
}

enum { FORM_STATUS, FORM_SIGNAL };
static const struct form forms[] = {
    [FORM_STATUS] = {"status", parse_status, judge_status},
    [FORM_SIGNAL] = {"signal", parse_signal, judge_signal},
    {"output", parse_output, judge_output},
    {"crash", parse_crash, judge_crash},
};

static int parse(struct fail_condition *condition, const char *text) {
    size_t length = strcspn(text, ":=");
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        condition->form = &forms[i];
        if (strlen(forms[i].name) == length && strncmp(text, forms[i].name, length) == 0)
            return forms[i].parse(condition, text[length] ? text + length + 1 : NULL);
    }
    bool is_status = isdigit((unsigned char)*text);
    if (!is_status && !signal_named(text))
        return error_set(EINVAL, "choose status:N, signal:NAME, output:PATTERN or crash");
    condition->form = &forms[is_status ? FORM_STATUS : FORM_SIGNAL];
    return condition->form->parse(condition, text);
}

int fail_on_add(struct fail_on *set, const char *text) {
    struct fail_condition condition = {0};
    TRY(error_prepend(parse(&condition, text), "bad --fail-on '%s'", text));
    vec_push(&set->conditions, condition);
    return 0;
}

void fail_on_free(struct fail_on *set) {
    vec_each (condition, &set->conditions) {
        if (condition->compiled)
            regfree(condition->compiled);
        free(condition->compiled);
    }
    vec_free(&set->conditions);
}

char *fail_on_judge(const struct fail_on *set, const struct record_outcome *outcome,
                    FILE *const outputs[2]) {
    if (outcome->hung)
        return alloc_printf("did not end in time");
    if (set->conditions.count == 0)
        return outcome->wait_status ? text_wait_status(outcome->wait_status) : NULL;
    vec_each (condition, &set->conditions) {
        char *reason = condition->form->judge(condition, (struct run){outcome, outputs});
        if (reason)
            return reason;
    }
    return NULL;
}
