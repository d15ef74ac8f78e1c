#include "cli/snippet_report.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cli/json.h"

static void print_row(FILE *out, const char *label, bool is_time, struct snippet_count count,
                      uint64_t repeats) {
    AUTO_FREE char *name = text_escape(label);
    fprintf(out, "%16lu %16.3f %16lu  %s%s\n", count.total, (double)count.total / (double)repeats,
            count.harness, name, is_time ? " (ns)" : "");
}

void snippet_print_table(FILE *out, const struct snippet_request *request,
                         const struct snippet_image *image, const struct snippet_result *result) {
    AUTO_FREE char *name = text_escape(image->source->name);
    uint64_t repeats = image->repetition.count;
    fprintf(out, "%s: %lu repeat%s by %s, least of %lu run%s", name, repeats,
            repeats == 1 ? "" : "s", repeat_mode_names[image->repetition.mode], request->runs,
            request->runs == 1 ? "" : "s");
    if (result->counter)
        fprintf(out, ", ticks by %s", result->counter);
    fprintf(out, "\n%16s %16s %16s  %s\n", "TOTAL", "PER REPEAT", "LEFT OUT", "EVENT");
    for (size_t i = 0; i < result->counts.count; i++) {
        const struct column *column = &result->events.columns.items[i];
        print_row(out, column->name, column->is_time, result->counts.items[i], repeats);
    }
    print_row(out, "elapsed", true, result->elapsed_ns, repeats);
}

static json_t *json_from_quotient(uint64_t total, uint64_t repeats) {
    return total % repeats ? json_real((double)total / (double)repeats)
                           : json_integer((json_int_t)(total / repeats));
}

/* As text, since many JSON readers round integers past 2^53. */
static json_t *json_from_address(tracee_address address) {
    return json_sprintf("0x%lx", address);
}

static void add_counts(json_t *document, uint64_t repeats, const struct snippet_result *result) {
    json_t *totals = json_object(), *per_repeat = json_object(), *harness = json_object();
    for (size_t i = 0; i < result->counts.count; i++) {
        const char *name = result->events.columns.items[i].name;
        struct snippet_count count = result->counts.items[i];
        json_object_set_new(totals, name, json_integer((json_int_t)count.total));
        json_object_set_new(per_repeat, name, json_from_quotient(count.total, repeats));
        json_object_set_new(harness, name, json_integer((json_int_t)count.harness));
    }
    json_object_set_new(document, "totals", totals);
    json_object_set_new(document, "per_repeat", per_repeat);
    json_object_set_new(document, "harness", harness);
    json_object_set_new(document, "elapsed_ns", json_integer((json_int_t)result->elapsed_ns.total));
}

static void add_ending(json_t *document, const struct snippet_ending *ending) {
    json_object_set_new(document, "totals", json_null());
    json_object_set_new(document, "per_repeat", json_null());
    json_object_set_new(document, "pc", json_from_address(ending->registers.pc));
    if (ending->line) {
        json_object_set_new(document, "line", json_integer(ending->line));
        json_object_set_new(document, "repeat", json_integer((json_int_t)ending->repeat));
    }
    if (ending->kind == ENDING_EXITED)
        json_object_set_new(document, "exit_status", json_integer(ending->exit_status));
    if (ending->kind == ENDING_CRASHED) {
        AUTO_FREE char *name = text_signal_name(ending->signal.si_signo);
        json_object_set_new(document, "signal", json_string(name));
    }
    if (snippet_ending_has_address(ending))
        json_object_set_new(document, "address",
                            json_from_address((uint64_t)ending->signal.si_addr));
}

void snippet_print_json(FILE *out, const struct snippet_request *request,
                        const struct snippet_image *image, const struct snippet_result *result) {
    json_t *document =
        json_pack("{s:o, s:I, s:s, s:I, s:s?, s:s}", "file", json_from_text(image->source->name),
                  "repeats", (json_int_t)image->repetition.count, "repeat_mode",
                  repeat_mode_names[image->repetition.mode], "runs", (json_int_t)request->runs,
                  "counter", result->counter, "outcome", ending_names[result->ending.kind]);
    if (result->ending.kind == ENDING_FINISHED)
        add_counts(document, image->repetition.count, result);
    else
        add_ending(document, &result->ending);
    json_print(out, document);
}
