/* The part of archive/member_table.h that fills a table on many threads. */
#include "archive/member_table.h"

#include "os/thread.h"

#include <stdlib.h>
#include <string.h>

struct draft {
    struct member_table table;
    bool whole;
};

struct drafting {
    member_table_part *add;
    void *state;
    struct draft *drafts;
};

/* A failure comes again in the part's turn. */
static int write_draft(void *state, size_t number, struct error *err)
{
    const struct drafting *drafting = state;
    struct draft *draft = &drafting->drafts[number];
    draft->whole = !drafting->add(drafting->state, number, &draft->table, err);
    if (!draft->whole)
        member_table_free(&draft->table);
    return 0;
}

/* Whether the members so far would have made no difference to those of the draft. */
static bool stands_alone(const struct member_table *table, const struct member_table *draft)
{
    if (table->out_of_order || draft->out_of_order ||
        table->list.count + draft->list.count > TABLE_MEMBER_LIMIT)
        return false;
    if (!table->last_wanted || !draft->last_wanted)
        return true;
    struct member_row *const *first = draft->list.rows;
    while ((*first)->state != ROW_WANTED)
        first++;
    const struct member *last = &table->last_wanted->member, *next = &(*first)->member;
    return path_compare(last->path, next->path) < 0 &&
           (last->type == MEMBER_DIR || !path_within(next->path, last->path));
}

static int join(struct member_table *table, struct member_table *draft, struct error *err)
{
    if (!member_rows_adopt(&table->list, &draft->list))
        return error_set(err, ERR_NOMEM, "listing %s", table->settings->name);
    table->mac_files += draft->mac_files;
    table->needs_finishing |= draft->needs_finishing;
    if (draft->last_wanted)
        table->last_wanted = draft->last_wanted;

    if (!*table->top)
        memcpy(table->top, draft->top, sizeof table->top);
    table->many_tops |= draft->many_tops || (*draft->top && strcmp(table->top, draft->top));
    if (table->many_tops)
        table->top[0] = '\0';
    return 0;
}

int member_table_add_parts(struct member_table *table, size_t count, member_table_part *add,
                           void *state, int threads, struct error *err)
{
    struct draft *drafts = calloc(count + 1, sizeof *drafts);
    if (!drafts)
        return error_set(err, ERR_NOMEM, "listing %s", table->settings->name);
    for (size_t i = 0; i < count; i++)
        drafts[i].table =
            (struct member_table){table->settings, table->unfiltered, .is_draft = true};

    struct drafting drafting = {add, state, drafts};
    int rc = thread_team_each(threads, count, write_draft, &drafting, err);
    for (size_t i = 0; i < count; i++) {
        bool usable = drafts[i].whole && stands_alone(table, &drafts[i].table);
        if (!rc && usable)
            rc = join(table, &drafts[i].table, err);
        member_table_free(&drafts[i].table);
        if (!rc && !usable)
            rc = add(state, i, table, err);
    }
    free(drafts);
    return rc;
}
