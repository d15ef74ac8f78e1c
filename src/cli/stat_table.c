#include "cli/stat_report.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/text.h"

enum { VALUE_WIDTH = 18 };

/* "1,234,567", or "1.234 ms". Not by locale, so that the table looks the same everywhere. */
static char *format_value(uint64_t value, bool is_time) {
    char digits[24], grouped[32];
    uint64_t microseconds = (value + 500) / 1000;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, is_time ? microseconds / 1000 : value);
    int used = 0;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            grouped[used++] = ',';
        grouped[used++] = digits[i];
    }
    if (is_time)
        return alloc_printf("%.*s.%03" PRIu64 " ms", used, grouped, microseconds % 1000);
    return alloc_printf("%.*s", used, grouped);
}

static int column_width(const struct column *column) {
    return MAX(VALUE_WIDTH, (int)strlen(column->name));
}

static void print_heading(FILE *out, const struct stat_request *request,
                          const struct stat_result *result) {
    size_t words = 0;
    while (request->argv && request->argv[words])
        words++;
    AUTO_FREE char *subject = words ? text_quote_command((const char *const *)request->argv, words)
                                    : alloc_printf("process %d", request->pid);
    fprintf(out, "\n Counts for %s", subject);
    if (result->counter)
        fprintf(out, " (ticks by %s)", result->counter);
    fputs(":\n\n", out);
}

static void print_threads(FILE *out, const struct stat_result *result) {
    fprintf(out, "%8s %8s", "PID", "TID");
    vec_each (column, &result->events.columns) {
        AUTO_FREE char *name = text_escape(column->name);
        fprintf(out, " %*s", column_width(column), name);
    }
    fputs(result->runs > 1 ? "  NAME (last run)\n" : "  NAME\n", out);
    vec_each (entry, &result->ledger.threads) {
        const struct ledger_thread *thread = *entry;
        if (thread->coverage == COVERAGE_PENDING)
            continue;
        fprintf(out, "%8d %8d", thread->pid, thread->tid);
        vec_each (column, &result->events.columns) {
            AUTO_FREE char *value =
                format_value(ledger_value(&result->ledger, thread, column), column->is_time);
            fprintf(out, " %*s", column_width(column),
                    thread->coverage == COVERAGE_MISSED ? "<not counted>" : value);
        }
        AUTO_FREE char *name = text_escape(thread->name);
        fprintf(out, "  %s\n", name);
    }
    fputc('\n', out);
}

static void print_total(FILE *out, const struct stat_result *result, size_t column,
                        const char *label, bool is_time) {
    struct spread spread = stat_spread(result, column);
    AUTO_FREE char *mean = format_value(spread.mean, is_time);
    AUTO_FREE char *name = text_escape(label);
    if (result->runs == 1) {
        fprintf(out, "%*s  %s\n", VALUE_WIDTH + 3, mean, name);
        return;
    }
    AUTO_FREE char *min = format_value(spread.min, is_time);
    AUTO_FREE char *max = format_value(spread.max, is_time);
    fprintf(out, "%*s  %-20s ( +- %5.2f%%, %s to %s )\n", VALUE_WIDTH + 3, mean, name,
            spread.mean ? 100 * spread.deviation / (double)spread.mean : 0, min, max);
}

void stat_print_table(FILE *out, const struct stat_request *request,
                      const struct stat_result *result) {
    print_heading(out, request, result);
    print_threads(out, result);
    if (result->runs > 1)
        fprintf(out, " Mean of %zu runs", result->runs);
    else
        fputs(" Total", out);
    fputs(result->ledger.misses ? ", INCOMPLETE:\n" : ":\n", out);
    size_t count = result->events.columns.count;
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &result->events.columns.items[i];
        print_total(out, result, i, column->name, column->is_time);
    }
    print_total(out, result, count, "elapsed", true);
    fputc('\n', out);
}
