#include "outline/place.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/trace_error.h"

/* Times are shown in microseconds, and one that has been shown must lead back to its event. */
enum { UNSHOWN_NS = 999 };

static const struct unit {
    const char *names; /* Each between blanks. */
    uint64_t ns;
} units[] = {
    {" h hr hrs hour hours ", 3600ULL * NS_PER_SECOND},
    {" m min mins minute minutes ", 60ULL * NS_PER_SECOND},
    {" s sec secs second seconds ", NS_PER_SECOND},
    {" ms msec ", 1000000},
    {" us usec \u00b5s ", 1000},
    {" ns ", 1},
};

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t");
}

static bool take(const char **text, const char *word) {
    bool is_there = strncmp(*text, word, strlen(word)) == 0;
    *text += is_there ? strlen(word) : 0;
    return is_there;
}

static bool take_number(const char **text, int base, uint64_t *number) {
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *number = strtoull(*text, &end, base);
    *text = end;
    return errno == 0;
}

static bool parse_event(const char *text, struct place *place) {
    *place = (struct place){.kind = PLACE_EVENT};
    return take_number(&text, strncasecmp(text, "0x", 2) ? 10 : 16, &place->event) &&
           !*skip_blanks(text);
}

static bool take_way(const char **text, struct place *place) {
    if (strncmp(*text, "0x", 2) != 0)
        return take_number(text, 10, &place->steps);
    if (!take_number(text, 16, &place->pc) || !place->pc)
        return false;
    if (take(text, ":")) {
        char *end;
        if (strspn(*text, "0123456789abcdef") != 2 * sizeof place->hash)
            return false;
        place->hash = strtoul(*text, &end, 16);
        *text = end;
    }
    return (!take(text, ".") || (take_number(text, 10, &place->steps) && place->steps-- > 0)) &&
           (!take(text, "i") || take_number(text, 10, &place->inlined));
}

static bool parse_exact(const char *text, struct place *place) {
    uint64_t thread;
    *place = (struct place){.kind = PLACE_EXACT};
    if (!take_number(&text, 10, &place->event) || !take(&text, "+"))
        return false;
    place->arrived = take(&text, "end");
    if (!place->arrived &&
        !(take_number(&text, 10, &place->ticks) && take(&text, "+") && take_way(&text, place)))
        return false;
    if (!take(&text, "@") || !take_number(&text, 10, &thread) || thread > UINT32_MAX)
        return false;
    place->thread = thread;
    return !*skip_blanks(text);
}

/* Returns the length of a number such as 12, 12.5 or .5, or 0. */
static size_t measure_decimal(const char *text) {
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, digits) : 0;
    return whole + fraction ? whole + (text[whole] == '.') + fraction : 0;
}

/* Each unit is smaller than the last, as in 1m30s. */
static bool parse_time(const char *text, struct place *place) {
    *place = (struct place){.kind = take(&text, "-") ? PLACE_TIME_LEFT : PLACE_TIME};
    const struct unit *unit = units, *end = units + ARRAY_LENGTH(units);
    long double ns = 0;
    do {
        size_t length = measure_decimal(text);
        AUTO_FREE char *number = alloc_checked(strndup(text, length));
        text = skip_blanks(text + length);
        size_t letters = strcspn(text, " \t.0123456789");
        AUTO_FREE char *name = alloc_printf(" %.*s ", (int)letters, text);
        while (unit < end && !strstr(unit->names, name))
            unit++;
        if (!length || unit == end)
            return false;
        ns += strtold(number, NULL) * unit++->ns;
        text = skip_blanks(text + letters);
    } while (*text);
    place->ns = ns < INT64_MAX ? (uint64_t)(ns + 0.5L) : INT64_MAX;
    return true;
}

static int refuse(const char *text) {
    const char *rest = text + (*text == '-');
    size_t length = measure_decimal(rest);
    if (length && !*skip_blanks(rest + length) && (rest > text || strchr(rest, '.')))
        return error_set(EINVAL, "'%s' is no event; a time needs its unit, as in %.*ss", text,
                         (int)(rest + length - text), text);
    if (length && rest[length] == ':')
        return error_set(EINVAL, "'%s' could mean several times; give units, as in 1m30s or 1h30m",
                         text);
    return error_set(EINVAL,
                     "'%s' is not a place; give an event (4711), a time (12.5s, 1m30s, or -10s "
                     "from the end), or what 'when' prints (4711+120+3@4107)",
                     text);
}

int place_parse(const char *text, struct place *place) {
    text = skip_blanks(text);
    return parse_event(text, place) || parse_exact(text, place) || parse_time(text, place)
               ? 0
               : refuse(text);
}

static char *time_text(const char *sign, uint64_t ns) {
    AUTO_FREE char *number =
        alloc_printf("%s%lu.%09lu", sign, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
    int length = (int)strlen(number);
    while (number[length - 1] == '0')
        length--;
    return alloc_printf("%.*ss", length - (number[length - 1] == '.'), number);
}

char *place_text(const struct place *place) {
    if (place->kind == PLACE_EVENT)
        return alloc_printf("%lu", place->event);
    if (place->kind != PLACE_EXACT)
        return time_text(place->kind == PLACE_TIME_LEFT ? "-" : "", place->ns);
    if (place->arrived)
        return alloc_printf("%lu+end@%u", place->event, place->thread);
    if (place->pc)
        return alloc_printf("%lu+%lu+%#lx%s%.*x%s%.0lu%s%.0lu@%u", place->event, place->ticks,
                            place->pc, place->hash ? ":" : "", place->hash ? 8 : 0, place->hash,
                            place->steps ? "." : "", place->steps ? place->steps + 1 : 0,
                            place->inlined ? "i" : "", place->inlined, place->thread);
    return alloc_printf("%lu+%lu+%lu@%u", place->event, place->ticks, place->steps, place->thread);
}

int place_resolve(struct place *place, const struct times *times, struct tracefmt_reader *reader) {
    struct tracefmt_summary summary;
    struct tracefmt_error error;
    if (place->kind != PLACE_TIME && place->kind != PLACE_TIME_LEFT)
        return 0;
    if (tracefmt_reader_summary(reader, &summary, &error) < 0)
        return error_from_trace(&error);
    if (place->ns > summary.wall_ns + UNSHOWN_NS) {
        AUTO_FREE char *asked = place_text(place);
        AUTO_FREE char *length = time_text("", summary.wall_ns - summary.wall_ns % 1000);
        return error_set(ERANGE, "%s is not in the recording, which lasts %s", asked, length);
    }
    uint64_t ns =
        UNSHOWN_NS + (place->kind == PLACE_TIME ? place->ns : summary.wall_ns - place->ns);
    *place = (struct place){.kind = PLACE_EVENT};
    return times_find_event(times, reader, ns, &place->event);
}

int place_settle(struct place *place, const struct outline *outline, struct tracefmt_reader *reader,
                 bool is_start) {
    int status = place_resolve(place, &outline->times, reader);
    if (status == -ERANGE && is_start && place->kind == PLACE_TIME_LEFT)
        *place = (struct place){PLACE_EVENT, .event = 1};
    else
        TRY(status);
    if (place->event < 1 || place->event > outline->events)
        return error_set(ERANGE, "event %lu is not in the trace, which has events 1 to %lu",
                         place->event, outline->events);
    return 0;
}
