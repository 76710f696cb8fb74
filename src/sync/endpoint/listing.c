#include "sync/endpoint/listing.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "os/platform.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int listing_add(struct listing *listing, const char *path, const struct path_state *state,
                struct error *err)
{
    if (listing->count == LISTING_MAX_ENTRIES)
        return error_set(err, ERR_REFUSED, "the tree has more than %s files and folders",
                         text_count(LISTING_MAX_ENTRIES).text);
    struct listed *entries =
        array_grow(listing->entries, &listing->cap, listing->count + 1, sizeof *entries);
    if (entries)
        listing->entries = entries;
    const char *copy = entries ? arena_strdup(&listing->strings, path) : NULL;
    if (!copy)
        return error_set(err, ERR_NOMEM, "cannot list %s", path);
    entries[listing->count++] = (struct listed){copy, *state};
    return 0;
}

int listing_note(struct listing *listing, enum note_kind kind, const char *path,
                 const char *message, struct error *err)
{
    if (listing->note_count == LISTING_MAX_NOTES)
        return error_set(err, ERR_REFUSED, "more than %s paths cannot be listed",
                         text_count(LISTING_MAX_NOTES).text);
    struct note *notes =
        array_grow(listing->notes, &listing->note_cap, listing->note_count + 1, sizeof *notes);
    if (notes)
        listing->notes = notes;
    struct note note = {kind, arena_strdup(&listing->strings, path),
                        arena_strdup(&listing->strings, message)};
    if (!notes || !note.path || !note.message)
        return error_set(err, ERR_NOMEM, "cannot list %s", path);
    notes[listing->note_count++] = note;
    return 0;
}

int listing_note_left_out(struct listing *listing, const char *path, bool is_dir, struct error *err)
{
    if (listing->note_count >= LISTING_MAX_LEFT_OUT)
        return 0;
    return listing_note(listing, is_dir ? NOTE_FOLDER_LEFT_OUT : NOTE_FILE_LEFT_OUT, path, "", err);
}

static int compare_listed(const void *a, const void *b)
{
    return path_compare(((const struct listed *)a)->path, ((const struct listed *)b)->path);
}

void listing_sort(struct listing *listing)
{
    if (listing->count)
        qsort(listing->entries, listing->count, sizeof *listing->entries, compare_listed);
}

void listing_free(struct listing *listing)
{
    free(listing->entries);
    free(listing->notes);
    arena_free(&listing->strings);
    *listing = (struct listing){0};
}

size_t listing_bucket(const char *path)
{
    return hash64(path, strlen(path)) % LISTING_BUCKETS;
}

void listing_digest_add(struct listing_digest *digest, const char *path,
                        const struct path_state *state)
{
    uint64_t name = hash64(path, strlen(path));
    digest->sums[name % LISTING_BUCKETS] +=
        hash_pair(name + state->type, state->type == ENTRY_DIR ? state->mode : state->stamp);
}

void listing_omit_known(struct listing *listing, const struct listing_digest *known)
{
    struct listing_digest found = {0};
    for (size_t i = 0; i < listing->count; i++)
        listing_digest_add(&found, listing->entries[i].path, &listing->entries[i].state);
    for (size_t i = 0; i < LISTING_BUCKETS; i++)
        listing->omitted[i] = found.sums[i] == known->sums[i];

    size_t kept = 0;
    for (size_t i = 0; i < listing->count; i++)
        if (!listing->omitted[listing_bucket(listing->entries[i].path)])
            listing->entries[kept++] = listing->entries[i];
    listing->count = kept;
}

void listing_encode(const struct listing *listing, struct buf *out)
{
    for (size_t i = 0; i < LISTING_BUCKETS; i++)
        buf_put_u8(out, listing->omitted[i]);
    buf_put_varint(out, listing->count);
    for (size_t i = 0; i < listing->count; i++) {
        buf_put_string(out, listing->entries[i].path);
        path_state_encode(out, &listing->entries[i].state);
    }
    buf_put_varint(out, listing->note_count);
    for (size_t i = 0; i < listing->note_count; i++) {
        buf_put_u8(out, listing->notes[i].kind);
        buf_put_string(out, listing->notes[i].path);
        buf_put_string(out, listing->notes[i].message);
    }
}

static int check_path(const char *path, struct error *err)
{
    const char *fault = path_fault(path);
    return fault ? error_set(err, ERR_DAMAGED, "the listed name '%s' %s", path, fault) : 0;
}

static int decode_entries(struct cursor *in, struct listing *out, struct error *err)
{
    const char *previous = "";
    for (size_t left = cursor_count(in, 6); left; left--) {
        const char *path = cursor_string(in);
        struct path_state state;
        path_state_decode(in, &state);
        if (in->failed)
            break;
        if (check_path(path, err))
            return err->code;
        if (state.type == ENTRY_NONE || path_compare(previous, path) >= 0)
            return error_set(err, ERR_DAMAGED, "the listing is out of order at %s", path);
        if (listing_add(out, path, &state, err))
            return err->code;
        previous = path;
    }
    return 0;
}

static int decode_notes(struct cursor *in, struct listing *out, struct error *err)
{
    for (size_t left = cursor_count(in, 5); left; left--) {
        uint8_t kind = cursor_u8(in);
        const char *path = cursor_string(in);
        const char *message = cursor_string(in);
        in->failed |= kind >= NOTE_KINDS;
        if (in->failed)
            break;
        if (listing_note(out, kind, path, message, err))
            return err->code;
    }
    return 0;
}

int listing_decode(struct cursor *in, struct listing *out, struct error *err)
{
    for (size_t i = 0; i < LISTING_BUCKETS; i++)
        out->omitted[i] = cursor_u8(in);
    if (decode_entries(in, out, err) || decode_notes(in, out, err))
        return err->code;
    return in->failed ? error_set(err, ERR_DAMAGED, "the listing is malformed") : 0;
}

#define TRASH_TIME_PATTERN "0000-00-00T000000Z"

static struct trash_name trash_name_at(time_t when)
{
    struct trash_name name = {TRASH_TIME_PATTERN};
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(name.text, sizeof name.text, "%Y-%m-%dT%H%M%SZ", &parts);
    return name;
}

struct trash_name trash_name_now(void)
{
    struct trash_name name = trash_name_at(time(NULL));
    size_t len = strlen(name.text);
    /* Two syncs within a second may each put away a version of one file. */
    snprintf(name.text + len, sizeof name.text - len, "-%06x",
             (unsigned)(platform_random() & 0xffffff));
    return name;
}

bool trash_expired(const char *name)
{
    const char *pattern = TRASH_TIME_PATTERN;
    for (size_t i = 0; pattern[i]; i++)
        if (pattern[i] == '0' ? name[i] < '0' || name[i] > '9' : name[i] != pattern[i])
            return false;
    return strcmp(name, trash_name_at(time(NULL) - (time_t)TRASH_DAYS * 86400).text) < 0;
}
