/* Names that differ only in letter case or Unicode form are one name on macOS and Windows.
 *
 * We do not guess what the destination does. Of such names only one is made at first; the next
 * round then asks for the others, and one that seems to be there already is a collision. */
#include "sync/plan/name_folding.h"
#include "sync/plan/plan.h"

#include <stdlib.h>
#include <string.h>

struct folded {
    uint64_t key;
    size_t index;
};

static int compare_folded(const void *a, const void *b)
{
    const struct folded *x = a, *y = b;
    if (x->key != y->key)
        return x->key < y->key ? -1 : 1;
    return (x->index > y->index) - (x->index < y->index);
}

static bool is_new(const struct row *row, enum side to)
{
    return row_is_open(row) && !row->suspect && !row->state[to].type &&
           (row->action == ACTION_SEND || row->action == ACTION_MKDIR);
}

static void hold_twins(struct table *table, enum side to, const struct folded *twins, size_t count)
{
    bool taken = false;
    for (size_t i = 0; i < count; i++)
        taken |= table->rows[twins[i].index].state[to].type != ENTRY_NONE;
    for (size_t i = 0; i < count; i++) {
        struct row *row = &table->rows[twins[i].index];
        if (!is_new(row, to))
            continue;
        row->suspect = row->retry = taken;
        taken = true;
    }
}

static void hold_suspects(struct table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        if (!table->rows[i].suspect || !table->rows[i].retry)
            continue;
        size_t end = table_subtree_end(table, i);
        for (size_t below = i; below < end; below++)
            if (row_is_open(&table->rows[below]))
                table->rows[below].action = ACTION_WAIT;
        i = end - 1;
    }
}

int collisions_hold(struct table *table, enum side to, struct error *err)
{
    bool any_new = false;
    for (size_t i = 0; i < table->count && !any_new; i++)
        any_new = is_new(&table->rows[i], to);
    if (!any_new)
        return 0;

    struct folded *names = malloc(table->count * sizeof *names);
    bool ok = names != NULL;
    size_t count = 0;
    for (size_t i = 0; ok && i < table->count; i++) {
        if (!table->rows[i].state[to].type && !is_new(&table->rows[i], to))
            continue;
        names[count].index = i;
        ok =
            name_folding_key(table->rows[i].path, strlen(table->rows[i].path), &names[count++].key);
    }
    if (ok) {
        qsort(names, count, sizeof *names, compare_folded);
        for (size_t start = 0, end; start < count; start = end) {
            for (end = start + 1; end < count && names[end].key == names[start].key;)
                end++;
            if (end - start > 1)
                hold_twins(table, to, names + start, end - start);
        }
        hold_suspects(table);
    }
    free(names);
    return ok ? 0 : error_set(err, ERR_NOMEM, "cannot compare names");
}
