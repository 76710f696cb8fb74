/* What a codec fills a segment with. */
#include "source/serial/ahead/lookahead.h"

#include <stdlib.h>
#include <string.h>

bool segment_reserve(struct segment *segment, size_t bytes)
{
    if (bytes <= segment->out_bytes)
        return true;
    size_t grown_bytes = MIN_OF(2 * bytes, SEGMENT_LIMIT_BYTES);
    uint8_t *out = bytes <= grown_bytes ? realloc(segment->out, grown_bytes) : NULL;
    if (out) {
        segment->out = out;
        segment->out_bytes = grown_bytes;
    }
    return out;
}

bool segment_add(struct segment *segment, const struct decoded_run *run)
{
    struct decoded_run *runs =
        array_grow(segment->runs, &segment->run_cap, segment->run_count + 1, sizeof *runs);
    if (runs) {
        segment->runs = runs;
        runs[segment->run_count++] = *run;
    }
    return runs;
}

void segment_history_append(struct segment_history *history, const uint8_t *data, size_t bytes)
{
    size_t added = MIN_OF(bytes, SEGMENT_HISTORY_BYTES);
    size_t kept = MIN_OF(history->bytes, SEGMENT_HISTORY_BYTES - added);
    uint8_t *end = history->data + SEGMENT_HISTORY_BYTES;
    memmove(end - added - kept, end - kept, kept);
    memcpy(end - added, data + bytes - added, added);
    history->bytes = kept + added;
}
