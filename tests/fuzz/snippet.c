/* Takes any bytes for a snippet. The parser must refuse them with a message that names the file, or
 * give what its header promises, and CRLF line ends must change nothing. */
#include <string.h>

#include "base/alloc.h"
#include "fuzz.h"
#include "measure/snippet/source.h"
#include "tracee/layout.h"

#define NAME "input.s"

static void check_maps(const struct snippet_source *source) {
    uint64_t total = 0;
    vec_each (map, &source->maps) {
        REQUIRE(map->definition < source->definitions.count);
        REQUIRE(map->start % PAGE_BYTES == 0 && map->start < map->end &&
                map->end <= SNIPPET_ADDRESS_END);
        REQUIRE(map->end - map->start >= source->definitions.items[map->definition].size);
        for (const struct memory_map *other = source->maps.items; other < map; other++)
            REQUIRE(other->end <= map->start || map->end <= other->start);
        total += map->end - map->start;
    }
    REQUIRE(total <= SNIPPET_MEMORY_LIMIT);
}

static void check_source(const struct snippet_source *source) {
    unsigned lines = 0;
    for (const char *at = source->assembly; (at = strchr(at, '\n')); at++)
        lines++;
    REQUIRE(lines > 0);
    vec_each (definition, &source->registers)
        REQUIRE(definition->line <= lines &&
                definition->value.target.bytes <= sizeof definition->value.bytes);
    vec_each (definition, &source->definitions)
        REQUIRE(definition->size > 0 && definition->pattern_size > 0);
    check_maps(source);
    REQUIRE(source->address % PAGE_BYTES == 0 && source->address < SNIPPET_ADDRESS_END);
    REQUIRE(source->loop_register < GENERAL_REGISTERS);
    AUTO_FREE char *last = snippet_source_line(source, lines);
    AUTO_FREE char *beyond = snippet_source_line(source, lines + 2);
    REQUIRE(!strchr(last, '\n') && !*beyond);
}

static void check_with_crlf(const struct snippet_source *source, int status, const char *text,
                            size_t size) {
    AUTO_FREE char *copy = alloc_zeroed(2 * size + 1);
    size_t length = 0;
    for (size_t i = 0; i < size; copy[length++] = text[i++])
        if (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'))
            copy[length++] = '\r';
    struct snippet_source other;
    REQUIRE(snippet_source_parse(&other, NAME, copy, length) == status);
    REQUIRE(status < 0 || (strcmp(other.assembly, source->assembly) == 0 &&
                           other.registers.count == source->registers.count &&
                           other.maps.count == source->maps.count));
    snippet_source_free(&other);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct snippet_source source;
    int status = snippet_source_parse(&source, NAME, (const char *)data, size);
    if (status < 0)
        REQUIRE(strncmp(error_message(), NAME, strlen(NAME)) == 0);
    else
        check_source(&source);
    check_with_crlf(&source, status, (const char *)data, size);
    snippet_source_free(&source);
    return 0;
}
