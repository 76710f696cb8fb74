/* The part of source/members/member_table.h that fills a roster on many threads. */
#include "source/members/member_table.h"

#include <stdlib.h>
#include <string.h>

struct draft {
    struct roster roster;
    bool whole;
};

struct drafting {
    roster_part *add;
    void *state;
    struct draft *drafts;
};

static void write_draft(void *state, size_t number)
{
    const struct drafting *drafting = state;
    struct draft *draft = &drafting->drafts[number];
    struct error unused; /* it comes again in the part's turn */
    draft->whole = !drafting->add(drafting->state, number, &draft->roster, &unused);
    if (!draft->whole)
        roster_free(&draft->roster);
}

/* Whether the members so far would have made no difference to those of the draft. */
static bool stands_alone(const struct roster *roster, const struct roster *draft)
{
    if (roster->out_of_order || draft->out_of_order ||
        roster->list.count + draft->list.count > ROSTER_MEMBER_LIMIT)
        return false;
    if (!roster->last_wanted || !draft->last_wanted)
        return true;
    struct item *const *first = draft->list.items;
    while ((*first)->state != ITEM_WANTED)
        first++;
    const struct member *last = &roster->last_wanted->member, *next = &(*first)->member;
    return path_compare(last->path, next->path) < 0 &&
           (last->type == MEMBER_DIR || !path_within(next->path, last->path));
}

static int join(struct roster *roster, struct roster *draft, struct error *err)
{
    if (!item_list_adopt(&roster->list, &draft->list))
        return error_set(err, ERR_NOMEM, "listing %s", roster->context->name);
    roster->mac_files += draft->mac_files;
    roster->needs_finishing |= draft->needs_finishing;
    if (draft->last_wanted)
        roster->last_wanted = draft->last_wanted;

    if (!*roster->top)
        memcpy(roster->top, draft->top, sizeof roster->top);
    roster->many_tops |= draft->many_tops || (*draft->top && strcmp(roster->top, draft->top));
    if (roster->many_tops)
        roster->top[0] = '\0';
    return 0;
}

int roster_add_parts(struct roster *roster, size_t count, roster_part *add, void *state,
                     int threads, struct error *err)
{
    struct draft *drafts = calloc(count + 1, sizeof *drafts);
    if (!drafts)
        return error_set(err, ERR_NOMEM, "listing %s", roster->context->name);
    for (size_t i = 0; i < count; i++)
        drafts[i].roster = (struct roster){roster->context, roster->unfiltered, .is_draft = true};
    parallel_for(count, write_draft, &(struct drafting){add, state, drafts}, threads);

    int rc = 0;
    for (size_t i = 0; i < count; i++) {
        bool usable = drafts[i].whole && stands_alone(roster, &drafts[i].roster);
        if (!rc && usable)
            rc = join(roster, &drafts[i].roster, err);
        roster_free(&drafts[i].roster);
        if (!rc && !usable)
            rc = add(state, i, roster, err);
    }
    free(drafts);
    return rc;
}
