/* Inflating from the middle of a gzip stream, by the method of pugz and rapidgzip.
 *
 * A block copies from the 32 KiB before it, which a worker does not have. So it decodes into 16-bit
 * symbols, after a history of markers that each name their own place, and copies carry them along.
 * When the segment before has its last bytes, the markers are replaced. Once 32 KiB have gone by
 * without a marker, or a new member starts, it goes on in plain bytes. */
#include "source/serial/codecs/gzip_private.h"

#include "source/serial/inflate/block_finder.h"

#include <libdeflate.h>

enum {
    HISTORY = INFLATE_HISTORY_BYTES,
    FIRST_MARKER = 256,
    LEAST_ROOM_BYTES = 128 << 10,
    SEARCH_STEP_BYTES = 4096,
    GROUP_SYMBOLS = 16,
    RESOLVE_STEP_SYMBOLS = 16 << 10,
};

typedef uint16_t __attribute__((may_alias)) wide_symbol;

/* One try at a segment, from one guess. */
struct attempt {
    struct segment *segment;
    struct inflater *inflater;
    struct gzip_cursor at;
    struct decoded_run run; /* as far as its last whole block; `bytes` counts symbols */
    bool wide;
};

enum outcome {
    GOES_ON,
    STOPS, /* the runs so far are kept, and the reader will see to what follows */
    FAILS, /* the guess was wrong, or the data is damaged */
};

/* ---- Markers ---- */

static bool has_marker(const wide_symbol *symbols, size_t count)
{
    while (count && symbols[count - 1] < FIRST_MARKER)
        count--;
    return count;
}

/* `to` may lie before `from` in the same memory. */
static void replace_markers(uint8_t *to, const wide_symbol *from, size_t count,
                            const uint8_t *meanings)
{
    typedef uint16_t wide_group __attribute__((vector_size(2 * GROUP_SYMBOLS)));
    typedef uint8_t narrow_group __attribute__((vector_size(GROUP_SYMBOLS)));
    for (; count >= GROUP_SYMBOLS;
         count -= GROUP_SYMBOLS, to += GROUP_SYMBOLS, from += GROUP_SYMBOLS) {
        uint64_t words[GROUP_SYMBOLS / 4];
        memcpy(words, from, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & UINT64_C(0xFF00FF00FF00FF00)) {
#pragma GCC unroll 16
            for (size_t i = 0; i < GROUP_SYMBOLS; i++)
                to[i] = meanings[from[i]];
        } else {
            wide_group group;
            memcpy(&group, from, sizeof group);
            narrow_group bytes = __builtin_convertvector(group, narrow_group);
            memcpy(to, &bytes, sizeof bytes);
        }
    }
    while (count--)
        *to++ = meanings[*from++];
}

static void list_meanings(uint8_t meanings[FIRST_MARKER + HISTORY], const struct segment *segment)
{
    for (size_t i = 0; i < FIRST_MARKER; i++)
        meanings[i] = (uint8_t)i;
    memcpy(meanings + FIRST_MARKER, segment->before.data, HISTORY);
}

static void link_segment(struct segment *segment)
{
    if (segment->run_count > 1)
        return;
    uint8_t meanings[FIRST_MARKER + HISTORY];
    size_t count = segment->runs[0].bytes;
    list_meanings(meanings, segment);
    replace_markers(segment->after.data, (wide_symbol *)segment->out + count, HISTORY, meanings);
    segment->after.bytes = MIN_OF(segment->before.bytes + count, HISTORY);
    segment->has_after = true;
}

static void resolve_segment(struct segment *segment)
{
    struct decoded_run *run = &segment->runs[0];
    const wide_symbol *symbols = (wide_symbol *)segment->out + HISTORY;
    run->history_bytes = segment->before.bytes;
    /* A copy from before the member's start is damage. Such a run fits no history. */
    for (size_t i = 0; segment->before.bytes < HISTORY && i < run->bytes; i++)
        if (symbols[i] >= FIRST_MARKER &&
            symbols[i] < FIRST_MARKER + HISTORY - segment->before.bytes)
            run->history_bytes = SIZE_MAX;

    uint8_t meanings[FIRST_MARKER + HISTORY], *out = segment->out + HISTORY;
    list_meanings(meanings, segment);
    memcpy(segment->out, segment->before.data, HISTORY);
    for (size_t done = 0, count; done < run->bytes; done += count) {
        count = MIN_OF(run->bytes - done, RESOLVE_STEP_SYMBOLS);
        replace_markers(out + done, symbols + done, count, meanings);
        run->crc = libdeflate_crc32(run->crc, out + done, count);
    }
}

/* ---- Runs ---- */

static size_t run_end(const struct attempt *attempt)
{
    return (attempt->run.at + attempt->run.bytes) * (attempt->wide ? 2 : 1);
}

/* Keeps the run, if it has a block, and starts a plain one where it ends. */
static bool close_run(struct attempt *attempt, size_t history_bytes)
{
    struct segment *segment = attempt->segment;
    struct decoded_run *run = &attempt->run;
    size_t end = run_end(attempt);
    if (run->end_bit != run->start_bit) {
        if (!segment_add(segment, run))
            return false;
        segment->unresolved |= attempt->wide;
    }
    *run = (struct decoded_run){run->end_bit, run->end_bit, end + history_bytes,
                                .history_bytes = history_bytes};
    attempt->wide = false;
    return segment_reserve(segment, run->at);
}

static enum outcome go_plain(struct attempt *attempt)
{
    size_t end = run_end(attempt);
    if (!close_run(attempt, HISTORY))
        return STOPS;
    uint8_t *history = attempt->segment->out + end;
    const wide_symbol *symbols = (wide_symbol *)history - HISTORY;
    for (size_t i = 0; i < HISTORY; i++)
        history[i] = (uint8_t)symbols[i];
    return GOES_ON;
}

static enum outcome begin_member(struct attempt *attempt)
{
    struct error ignored;
    if (gzip_skip_header(&attempt->at, &ignored) ||
        gzip_name_block(&attempt->at, &attempt->run.start_bit, &(bool){0}, &ignored))
        return FAILS;
    attempt->run.end_bit = attempt->run.start_bit;
    return GOES_ON;
}

/* What follows tells a member's end from that of a PNG or a zip inside a stored block. */
static enum outcome end_member(struct attempt *attempt)
{
    struct error ignored;
    const uint8_t *data;
    size_t bytes;
    attempt->run.ends_stream = true;
    attempt->run.end_bit = 8 * shared_view_tell(attempt->at.in) + attempt->at.bit;
    if (!close_run(attempt, 0) ||
        gzip_read_trailer(&attempt->at, &(struct gzip_trailer){0}, &ignored) ||
        byte_stream_peek(attempt->at.in, 2, &data, &bytes, &ignored) || bytes < 2)
        return STOPS;
    if (memcmp(data, "\x1F\x8B", 2))
        return FAILS;
    return shared_view_tell(attempt->at.in) < attempt->segment->end ? begin_member(attempt) : STOPS;
}

static enum outcome decode_block(struct attempt *attempt)
{
    struct segment *segment = attempt->segment;
    struct decoded_run *run = &attempt->run;
    size_t width = attempt->wide ? 2 : 1, before = run->history_bytes + run->bytes;
    size_t origin = (run->at - run->history_bytes) * width;
    struct inflation io = {.at = before, .wide = attempt->wide};
    struct error ignored;
    enum inflate_result result;
    inflater_restart(attempt->inflater, false);
    do {
        if (!segment_reserve(segment, origin + io.at * width + LEAST_ROOM_BYTES))
            return STOPS;
        io.out = segment->out + origin;
        io.room = (segment->out_bytes - origin) / width;
        if (gzip_inflate(&attempt->at, attempt->inflater, &io, &result, &ignored))
            return STOPS;
    } while (result == INFLATE_NEEDS_ROOM);
    if (result == INFLATE_CORRUPT)
        return FAILS;

    uint64_t end_bit;
    bool findable;
    if (result == INFLATE_NEEDS_INPUT ||
        gzip_name_block(&attempt->at, &end_bit, &findable, &ignored))
        return STOPS;
    run->end_bit = end_bit;
    run->bytes += io.at - before;
    if (!attempt->wide)
        run->crc = libdeflate_crc32(run->crc, (uint8_t *)io.out + before, io.at - before);
    if (result == INFLATE_END)
        return end_member(attempt);
    /* It stops where the next segment's search will. */
    if (end_bit / 8 >= segment->end)
        return findable ? STOPS : GOES_ON;
    if (attempt->wide && !has_marker((wide_symbol *)io.out + io.at - HISTORY, HISTORY))
        return go_plain(attempt);
    return GOES_ON;
}

static bool try_start(struct attempt attempt, uint64_t bit, bool is_member)
{
    struct segment *segment = attempt.segment;
    segment->run_count = 0;
    segment->unresolved = false;
    gzip_seek(&attempt.at, bit);
    /* A member's first run lies after the markers too, since the next guess may need them. */
    attempt.wide = !is_member;
    attempt.run = is_member ? (struct decoded_run){bit, bit, 2 * HISTORY}
                            : (struct decoded_run){bit, bit, HISTORY, .history_bytes = HISTORY};
    enum outcome outcome = is_member ? begin_member(&attempt) : GOES_ON;
    while (outcome == GOES_ON)
        outcome = decode_block(&attempt);
    if (outcome == FAILS)
        return false;
    (void)close_run(&attempt, 0);
    return segment->run_count;
}

/* Advances *bit to the next guess in the segment, if there is one. */
static bool guess_start(const struct segment *segment, struct byte_stream *in, uint64_t *bit,
                        bool *is_member)
{
    struct error ignored;
    while (*bit / 8 < segment->end) {
        struct bit_reader bits = {.at = *bit % 8};
        uint64_t base = *bit / 8;
        shared_view_seek(in, base);
        if (byte_stream_peek(in, SEARCH_STEP_BYTES, &bits.data, &bits.bytes, &ignored) ||
            bits.bytes <= BLOCK_FINDER_MARGIN_BYTES)
            break;
        size_t end_bit = 8 * MIN_OF(bits.bytes - BLOCK_FINDER_MARGIN_BYTES, segment->end - base);
        size_t found = block_finder_next(&bits, end_bit);
        *bit = 8 * base + found;
        if (found < end_bit) {
            *is_member = bits.data[found / 8] >> found % 8 & 1; /* a block would be the last */
            return true;
        }
    }
    return false;
}

static void decode_segment(void *inflater, struct segment *segment, struct byte_stream *in)
{
    if (!segment_reserve(segment, 2 * HISTORY + LEAST_ROOM_BYTES))
        return;
    wide_symbol *markers = (wide_symbol *)segment->out;
    for (unsigned i = 0; i < HISTORY; i++)
        markers[i] = (uint16_t)(FIRST_MARKER + i);

    /* In damaged data each true start runs into the same fault, so the waste has a limit. */
    uint64_t wasted_bytes = 0, limit_bytes = 2 * (segment->end - segment->start);
    bool is_member;
    for (uint64_t bit = 8 * segment->start;
         wasted_bytes < limit_bytes && guess_start(segment, in, &bit, &is_member); bit++) {
        if (!try_start((struct attempt){segment, inflater, {in}}, bit, is_member)) {
            wasted_bytes += shared_view_tell(in) - bit / 8 + 16;
            continue;
        }
        const struct decoded_run *last = &segment->runs[segment->run_count - 1];
        if ((segment->has_after = !segment->unresolved || segment->run_count > 1)) {
            segment->after.bytes = 0;
            segment_history_append(&segment->after, segment->out + last->at - last->history_bytes,
                                   last->history_bytes + last->bytes);
        }
        return;
    }
    segment->run_count = 0;
    segment->unresolved = false;
}

const struct lookahead_codec gzip_lookahead = {
    .worker_bytes = sizeof(struct inflater),
    .decode = decode_segment,
    .link = link_segment,
    .resolve = resolve_segment,
};
