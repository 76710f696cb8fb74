#include "sync/plan/table.h"

#include "base/path.h"

#include <stdlib.h>
#include <string.h>

void row_set_state(struct row *row, enum side side, const struct path_state *state)
{
    if (!path_state_unchanged(&row->state[side], state))
        row->hash_status[side] = HASH_UNKNOWN;
    row->state[side] = *state;
}

void row_set_hash(struct row *row, enum side side, uint64_t hash, bool racy)
{
    row->hash[side] = hash;
    row->hash_status[side] = racy ? HASH_RACY : HASH_KNOWN;
}

void row_agree(struct row *row, enum side side)
{
    const struct path_state *state = &row->state[side];
    struct base *base = &row->base;
    uint64_t hash = path_state_has_contents(state) ? row->hash[side] : 0;
    if (base->type != state->type || base->size != state->size || base->hash != hash)
        *base = (struct base){hash, state->size, .type = state->type, .tracked = base->tracked};
    base->mode[SIDE_NEAR] = row->state[SIDE_NEAR].mode;
    base->mode[SIDE_FAR] = row->state[SIDE_FAR].mode;
    row->pending = false;
}

static int compare_to_row(const void *path, const void *row)
{
    return path_compare(path, ((const struct row *)row)->path);
}

struct row *table_find(const struct table *table, const char *path)
{
    if (!table->count)
        return NULL;
    return bsearch(path, table->rows, table->count, sizeof *table->rows, compare_to_row);
}

struct row *table_find_prefix(const struct table *table, const char *path, size_t len)
{
    char prefix[PATH_MAX_BYTES];
    if (len >= sizeof prefix)
        return NULL;
    memcpy(prefix, path, len);
    prefix[len] = '\0';
    return table_find(table, prefix);
}

size_t table_subtree_end(const struct table *table, size_t index)
{
    size_t end = index + 1;
    while (end < table->count && path_within(table->rows[end].path, table->rows[index].path))
        end++;
    return end;
}

static bool reserve(struct table *table, size_t count)
{
    struct row *rows = array_grow(table->rows, &table->cap, count + 1, sizeof *rows);
    if (rows)
        table->rows = rows;
    return rows != NULL;
}

struct row *table_append(struct table *table, const char *path, size_t len)
{
    const char *copy = arena_strndup(&table->strings, path, len);
    if (!copy || !reserve(table, table->count + 1))
        return NULL;
    struct row *row = &table->rows[table->count++];
    *row = (struct row){.path = copy};
    return row;
}

static int compare_rows(const void *a, const void *b)
{
    return compare_to_row(((const struct row *)a)->path, b);
}

void table_sort(struct table *table)
{
    if (table->count)
        qsort(table->rows, table->count, sizeof *table->rows, compare_rows);
}

/* Updates the rows that exist, and returns how many listed paths have none. */
static size_t update_rows(struct table *table, enum side side, const struct listing *listing)
{
    const struct path_state nothing = {0};
    size_t next = 0, matched = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct row *row = &table->rows[i];
        int order = 1;
        while (next < listing->count &&
               (order = path_compare(listing->entries[next].path, row->path)) < 0)
            next++;
        if (order == 0) {
            row_set_state(row, side, &listing->entries[next++].state);
            row->in_scope = true;
            matched++;
        } else if (row->in_scope && !listing->omitted[listing_bucket(row->path)]) {
            row_set_state(row, side, &nothing);
        }
    }
    return listing->count - matched;
}

int table_merge(struct table *table, enum side side, struct listing *listing, struct error *err)
{
    size_t missing = update_rows(table, side, listing);
    if (!reserve(table, table->count + missing))
        return error_set(err, ERR_NOMEM, "cannot compare the trees");

    /* From the end, so that rows move once and need no second array. */
    struct row *rows = table->rows;
    size_t old = table->count, listed = listing->count;
    table->count += missing;
    bool adopts = missing > listing->count / 2, failed = false;
    if (adopts)
        arena_adopt(&table->strings, &listing->strings);
    while (missing) {
        const struct listed *entry = &listing->entries[listed - 1];
        int order = old ? path_compare(rows[old - 1].path, entry->path) : -1;
        struct row *slot = &rows[old + missing - 1];
        if (order >= 0) {
            *slot = rows[--old];
        } else {
            const char *path = adopts ? entry->path : arena_strdup(&table->strings, entry->path);
            failed |= !path;
            *slot = (struct row){.path = path ? path : "", .in_scope = true};
            slot->state[side] = entry->state;
            missing--;
        }
        listed -= order <= 0;
    }
    return failed ? error_set(err, ERR_NOMEM, "cannot compare the trees") : 0;
}

void table_free(struct table *table)
{
    free(table->rows);
    arena_free(&table->strings);
    *table = (struct table){0};
}
