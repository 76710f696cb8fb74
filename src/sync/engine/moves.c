/* Recognises renamed files, so that the destination copies them and they are not sent again. */
#include "sync/engine/run.h"

#include <stdlib.h>

struct contents {
    uint64_t size, hash;
};

static struct contents departed_contents(const struct row *row)
{
    enum side side = row->state[SIDE_NEAR].type ? SIDE_NEAR : SIDE_FAR;
    return (struct contents){row->state[side].size, row->hash[side]};
}

static int compare_sizes(const void *key, const void *item)
{
    uint64_t a = ((const struct contents *)key)->size;
    uint64_t b = departed_contents(*(struct row *const *)item).size;
    return (a > b) - (a < b);
}

static int compare_contents(const void *key, const void *item)
{
    uint64_t a = ((const struct contents *)key)->hash;
    uint64_t b = departed_contents(*(struct row *const *)item).hash;
    int by_size = compare_sizes(key, item);
    return by_size ? by_size : (a > b) - (a < b);
}

static int compare_departed(const void *a, const void *b)
{
    struct contents key = departed_contents(*(struct row *const *)a);
    return compare_contents(&key, b);
}

static bool has_departed(const struct run *run, const struct row *row)
{
    return row_is_open(row) && !row->state[run->from].type &&
           row->state[run->to].type == ENTRY_FILE && row->state[run->to].size &&
           row->hash_status[run->to];
}

static int list_departed(struct run *run, struct error *err)
{
    size_t count = 0;
    FOR_EACH_ROW (row, run->table)
        count += has_departed(run, row);
    free(run->departed);
    run->departed_count = 0;
    run->departed = malloc((count + 1) * sizeof *run->departed);
    if (!run->departed)
        return error_set(err, ERR_NOMEM, "cannot look for renamed files");
    for (size_t i = 0; count && i < run->table->count; i++)
        if (has_departed(run, &run->table->rows[i]))
            run->departed[run->departed_count++] = &run->table->rows[i];
    qsort(run->departed, run->departed_count, sizeof *run->departed, compare_departed);
    return 0;
}

static struct row **search(const struct run *run, const struct row *row,
                           int (*compare)(const void *, const void *))
{
    if (!run->departed_count || row->action != ACTION_SEND || row->state[run->to].type ||
        row->state[run->from].type != ENTRY_FILE)
        return NULL;
    struct contents key = {row->state[run->from].size, row->hash[run->from]};
    return bsearch(&key, run->departed, run->departed_count, sizeof *run->departed, compare);
}

/* Several files may have had these contents. Each arrival accounts for one of them. */
static void mark_moved(struct run *run, struct row **match)
{
    struct row **end = run->departed + run->departed_count;
    /* Those that are marked stand first among their equals. */
    struct row **low = run->departed, **high = end;
    while (low < high) {
        struct row **middle = low + (high - low) / 2;
        int order = compare_departed(middle, match);
        if (order < 0 || (order == 0 && (*middle)->moved))
            low = middle + 1;
        else
            high = middle;
    }
    if (low < end && !compare_departed(low, match))
        (*low)->moved = true;
}

int moves_find(struct run *run, size_t *asking, struct error *err)
{
    *asking = 0;
    if (list_departed(run, err))
        return err->code;
    for (size_t i = 0; i < run->departed_count; i++)
        run->departed[i]->moved = false;
    for (size_t i = 0; run->departed_count && i < run->table->count; i++) {
        struct row *row = &run->table->rows[i], **match;
        if (!row_is_open(row))
            continue;
        if (row->hash_status[run->from]) {
            if ((match = search(run, row, compare_contents)))
                mark_moved(run, match);
        } else if (run->ends[run->from]->computes && search(run, row, compare_sizes)) {
            row->action = ACTION_HASH;
            row->reason = 1U << run->from;
            ++*asking;
        }
    }
    return 0;
}

const struct row *moves_origin(const struct run *run, const struct row *row)
{
    if (row->plain || !row->hash_status[run->from] || !run->ends[run->from]->computes ||
        !run->ends[run->to]->computes)
        return NULL;
    struct row **match = search(run, row, compare_contents);
    return match ? *match : NULL;
}
