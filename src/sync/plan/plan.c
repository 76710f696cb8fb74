#include "sync/plan/plan.h"

enum answer {
    NO,
    YES,
    UNKNOWN, /* without a hash */
};

struct decision {
    enum action action;
    unsigned reason;
};

static enum answer sides_match(const struct row *row)
{
    const struct path_state *near = &row->state[SIDE_NEAR], *far = &row->state[SIDE_FAR];
    if (near->type != far->type || near->size != far->size)
        return NO;
    if (!path_state_has_contents(near))
        return YES;
    if (!row->hash_status[SIDE_NEAR] || !row->hash_status[SIDE_FAR])
        return UNKNOWN;
    return row->hash[SIDE_NEAR] == row->hash[SIDE_FAR] ? YES : NO;
}

/* Whether the side still holds what the last sync left there. */
static enum answer unchanged(const struct row *row, enum side side)
{
    const struct path_state *state = &row->state[side];
    if (!row->base.type || state->type != row->base.type || state->size != row->base.size)
        return NO;
    if (!path_state_has_contents(state))
        return YES;
    if (!row->hash_status[side])
        return UNKNOWN;
    return row->hash[side] == row->base.hash ? YES : NO;
}

/* Whether a sync wrote the recorded version on that side. A file that has both marks was pulled,
 * and then found there by a push. */
static bool came_by_sync(const struct row *row, enum side side)
{
    const struct base *base = &row->base;
    return base->sent_to[side] &&
           (side == SIDE_NEAR || !(base->adopted || base->sent_to[SIDE_NEAR]));
}

/* After a power loss, a file that had not reached the disk has its mtime and only some of its
 * contents. An edit would have moved the mtime, though perhaps not by a whole second. */
static bool looks_cut(const struct row *row, enum side side)
{
    const struct path_state *copy = &row->state[side], *original = &row->state[side_other(side)];
    return came_by_sync(row, side) && copy->type == ENTRY_FILE && original->type == ENTRY_FILE &&
           copy->size < row->base.size && original->size == row->base.size &&
           copy->mtime_s == original->mtime_s &&
           (copy->mtime_ns == original->mtime_ns || (!copy->mtime_ns && !copy->size));
}

static struct decision ask_hash(enum side side)
{
    return (struct decision){ACTION_HASH, 1U << side};
}

static struct decision ask_both_hashes(const struct row *row)
{
    return (struct decision){ACTION_HASH, (row->hash_status[SIDE_NEAR] ? 0 : 1U << SIDE_NEAR) |
                                              (row->hash_status[SIDE_FAR] ? 0 : 1U << SIDE_FAR)};
}

/* Says how the sides differ, given that they do. */
static struct decision describe(const struct row *row, enum action action)
{
    bool recorded = row->base.type != ENTRY_NONE;
    if (!row->state[SIDE_FAR].type)
        return (struct decision){action, recorded ? REASON_DELETED_FAR : REASON_ONLY_NEAR};
    if (!row->state[SIDE_NEAR].type)
        return (struct decision){action, recorded ? REASON_DELETED_NEAR : REASON_ONLY_FAR};
    if (!recorded)
        return (struct decision){action, REASON_NO_RECORD};
    if (looks_cut(row, SIDE_NEAR) || looks_cut(row, SIDE_FAR))
        return (struct decision){action,
                                 looks_cut(row, SIDE_NEAR) ? REASON_CUT_NEAR : REASON_CUT_FAR};
    enum answer near = unchanged(row, SIDE_NEAR), far = unchanged(row, SIDE_FAR);
    if (near == YES)
        return (struct decision){action, REASON_CHANGED_FAR};
    if (far == YES)
        return (struct decision){action, REASON_CHANGED_NEAR};
    if (near == UNKNOWN || far == UNKNOWN)
        return ask_hash(near == UNKNOWN ? SIDE_NEAR : SIDE_FAR);
    return (struct decision){action, REASON_CHANGED_BOTH};
}

/* The destination has changed. In a pull that is in order, as long as the far side has not. */
static struct decision refuse(const struct row *row, const struct plan_rules *rules)
{
    struct decision decision = describe(row, ACTION_CONFLICT);
    if (decision.action == ACTION_CONFLICT && rules->to == SIDE_NEAR &&
        decision.reason == REASON_CHANGED_NEAR)
        decision.action = ACTION_KEEP;
    return decision;
}

static bool may_remove(const struct row *row, const struct plan_rules *rules)
{
    return rules->delete_all || (rules->to == SIDE_FAR && row->base.tracked);
}

static struct decision plan_gone(const struct row *row, const struct plan_rules *rules)
{
    if (!path_state_has_contents(&row->state[rules->to]) || !row->base.type || rules->no_removals)
        return (struct decision){ACTION_NONE};
    if (!row->base.sent_to[rules->to])
        return may_remove(row, rules) ? (struct decision){ACTION_KEEP, REASON_NOT_OURS}
                                      : (struct decision){ACTION_NONE};
    enum answer intact = unchanged(row, rules->to);
    if (intact == UNKNOWN)
        return ask_hash(rules->to);
    if (intact == NO)
        return (struct decision){ACTION_KEEP, REASON_CHANGED_BOTH};
    return (struct decision){may_remove(row, rules) ? ACTION_REMOVE : ACTION_LEFTOVER};
}

static struct decision plan_new(const struct row *row, const struct plan_rules *rules)
{
    enum side from = side_other(rules->to);
    /* To delete one's own file is a change on the laptop too, which a bare pull leaves be. */
    if (rules->to == SIDE_NEAR && row->base.sent_to[SIDE_FAR] && !rules->force && !row->in_named) {
        enum answer intact = unchanged(row, from);
        if (intact == UNKNOWN)
            return ask_hash(from);
        if (intact == YES)
            return (struct decision){ACTION_KEEP, REASON_DELETED_NEAR};
    }
    return (struct decision){row->state[from].type == ENTRY_DIR ? ACTION_MKDIR : ACTION_SEND};
}

/* Each side is compared with its own past, because umasks and file systems differ. */
static bool mode_changed(const struct row *row, enum side side)
{
    return row->base.type == ENTRY_FILE && row->state[side].mode != row->base.mode[side];
}

static bool mode_travels(const struct row *row, enum side to)
{
    bool lacks_exec = row->state[SIDE_NEAR].mode & ~row->state[SIDE_FAR].mode & 0100;
    bool lost_exec = lacks_exec && (row->base.type != ENTRY_FILE || mode_changed(row, SIDE_FAR));
    return mode_changed(row, side_other(to)) || (lost_exec && to == SIDE_FAR);
}

static struct decision describe_modes(const struct row *row)
{
    bool near = mode_changed(row, SIDE_NEAR), far = mode_changed(row, SIDE_FAR);
    if (near && far)
        return (struct decision){ACTION_KEEP, REASON_MODE_BOTH};
    if (near || far)
        return (struct decision){ACTION_KEEP, near ? REASON_MODE_NEAR : REASON_MODE_FAR};
    return mode_travels(row, SIDE_FAR) ? (struct decision){ACTION_KEEP, REASON_NO_RECORD}
                                       : (struct decision){ACTION_SAME};
}

/* Of a folder's changes of mode, only one that makes it more private travels. */
static bool folder_was_shut(const struct row *row, enum side to)
{
    enum side from = side_other(to);
    return row->base.type == ENTRY_DIR && row->state[to].type == ENTRY_DIR &&
           (row->base.mode[from] & ~row->state[from].mode & row->state[to].mode & 055);
}

static struct decision plan_match(const struct row *row, const struct plan_rules *rules)
{
    const struct path_state *near = &row->state[SIDE_NEAR];
    if (!rules->compare_only && folder_was_shut(row, rules->to))
        return (struct decision){ACTION_RESTAMP};
    if (near->type != ENTRY_FILE || near->mode == row->state[SIDE_FAR].mode)
        return (struct decision){ACTION_SAME};
    if (rules->compare_only)
        return describe_modes(row);
    return (struct decision){mode_travels(row, rules->to) ? ACTION_RESTAMP : ACTION_SAME};
}

static bool forced(const struct row *row, const struct plan_rules *rules)
{
    return rules->force && !row->appeared;
}

/* The source has a folder, and the destination something else. */
static struct decision plan_folder_over_file(const struct row *row, const struct plan_rules *rules)
{
    enum answer intact = unchanged(row, rules->to);
    if (intact == UNKNOWN)
        return ask_hash(rules->to);
    bool ours = intact == YES && row->base.sent_to[rules->to];
    if (row->state[rules->to].type == ENTRY_SYMLINK && !(ours && row->base.tracked))
        return (struct decision){ACTION_CONFLICT, REASON_LINK};
    if (ours || forced(row, rules))
        return (struct decision){ACTION_CLEAR};
    return refuse(row, rules);
}

/* Whether the destination's version, which is the recorded one, can go without a trace: the source
 * gave it, and has a successor that does not look like the wreck of it. */
static bool superseded(const struct row *row, enum side to)
{
    return came_by_sync(row, to) && 2 * row->state[side_other(to)].size >= row->base.size;
}

static struct decision plan_different(const struct row *row, const struct plan_rules *rules)
{
    uint8_t source = row->state[side_other(rules->to)].type, target = row->state[rules->to].type;
    if (source == ENTRY_DIR)
        return plan_folder_over_file(row, rules);
    if (target == ENTRY_DIR && source == ENTRY_SYMLINK && !row->tracked)
        return (struct decision){ACTION_CONFLICT, REASON_LINK};
    if (target == ENTRY_DIR && rules->to == SIDE_NEAR && !forced(row, rules) &&
        unchanged(row, SIDE_NEAR) != YES)
        return refuse(row, rules);
    if (target == ENTRY_DIR)
        return (struct decision){ACTION_CLEAR}; /* if it empties: see plan_folder */

    enum answer intact = unchanged(row, rules->to);
    if (intact == UNKNOWN)
        return ask_hash(rules->to);
    if (intact == YES && !looks_cut(row, side_other(rules->to)))
        return (struct decision){ACTION_SEND,
                                 superseded(row, rules->to) ? REASON_NONE : REASON_ONLY_COPY};
    if (forced(row, rules))
        return (struct decision){ACTION_SEND, REASON_FORCED};
    return refuse(row, rules);
}

/* What came by a pull is the far side's to change or remove, unless git tracks it. A push overrules
 * that only where the user asks: by a PATH for what has gone, and by force for that very path. */
static bool belongs_to_far(const struct row *row, const struct plan_rules *rules)
{
    if (rules->to != SIDE_FAR || !row->base.sent_to[SIDE_NEAR] || row->tracked ||
        row->state[SIDE_NEAR].type != row->base.type)
        return false;
    return row->state[SIDE_FAR].type ? !(row->named && rules->force) : !row->in_named;
}

static struct decision leave_to_far(const struct row *row)
{
    return (struct decision){ACTION_KEEP,
                             row->state[SIDE_FAR].type ? REASON_CHANGED_FAR : REASON_DELETED_FAR};
}

static struct decision plan_row(const struct row *row, const struct plan_rules *rules)
{
    const struct path_state *source = &row->state[side_other(rules->to)];
    const struct path_state *target = &row->state[rules->to];
    if (row->pending && path_state_has_contents(&row->state[row->pending_side]) &&
        !row->hash_status[row->pending_side])
        return ask_hash(row->pending_side);
    if (!source->type && !target->type)
        return (struct decision){ACTION_NONE};
    if (source->type == ENTRY_OTHER)
        return (struct decision){ACTION_KEEP, REASON_SPECIAL};
    if (row->suspect && target->type)
        return (struct decision){ACTION_CONFLICT, REASON_COLLISION};

    enum answer match = sides_match(row);
    if (match == UNKNOWN)
        return ask_both_hashes(row);
    if (match == YES)
        return plan_match(row, rules);
    if (rules->compare_only)
        return describe(row, ACTION_KEEP);
    if (!source->type)
        return plan_gone(row, rules);
    if (source->type != ENTRY_DIR && belongs_to_far(row, rules)) {
        enum answer intact = unchanged(row, SIDE_NEAR);
        if (intact != NO)
            return intact == YES ? leave_to_far(row) : ask_hash(SIDE_NEAR);
    }
    struct decision decision = target->type ? plan_different(row, rules) : plan_new(row, rules);
    bool sends = decision.action == ACTION_SEND || decision.action == ACTION_CLEAR;
    if (sends && rules->max_bytes && source->size > rules->max_bytes)
        return (struct decision){ACTION_KEEP, REASON_TOO_LARGE};
    return decision;
}

/* A folder that a sync made, and that the source no longer has. */
static bool is_spare_folder(const struct row *row, enum side to)
{
    return row_is_open(row) && row->state[to].type == ENTRY_DIR &&
           !row->state[side_other(to)].type && row->base.type == ENTRY_DIR && row->base.sent_to[to];
}

/* A folder of the destination goes when the plan empties it, or it is an empty one of ours. */
static void plan_folder(struct table *table, size_t index, const struct plan_rules *rules)
{
    struct row *folder = &table->rows[index];
    bool emptied = false, occupied = false;
    size_t end = table_subtree_end(table, index);
    for (size_t i = index + 1; i < end; i++) {
        const struct row *row = &table->rows[i];
        bool goes = row->in_scope && row->action == ACTION_REMOVE;
        emptied |= goes;
        occupied |= !goes && row->in_scope && row->state[rules->to].type &&
                    !is_spare_folder(row, rules->to);
    }
    bool ours = folder->base.type == ENTRY_DIR && folder->base.sent_to[rules->to];
    if (folder->action == ACTION_CLEAR) {
        if (occupied || !(emptied || ours || forced(folder, rules))) {
            folder->action = ACTION_CONFLICT;
            folder->reason = occupied ? REASON_FOLDER : REASON_NO_RECORD;
        }
    } else if (!occupied && !rules->no_removals && (emptied || (ours && rules->delete_all))) {
        folder->action = ACTION_REMOVE;
    }
    bool goes = folder->action == ACTION_REMOVE || folder->action == ACTION_CLEAR;
    for (size_t i = index + 1; goes && i < end; i++)
        if (is_spare_folder(&table->rows[i], rules->to))
            table->rows[i].action = ACTION_REMOVE;
}

/* A folder that the destination had the right to do away with comes back only with contents. */
static void plan_lost_folder(struct table *table, size_t index, const struct plan_rules *rules)
{
    struct row *folder = &table->rows[index];
    bool deleted_here = folder->action == ACTION_KEEP && folder->reason == REASON_DELETED_NEAR;
    if (!deleted_here && !belongs_to_far(folder, rules))
        return;
    bool needed = false;
    for (size_t i = index + 1, end = table_subtree_end(table, index); i < end && !needed; i++) {
        const struct row *row = &table->rows[i];
        needed = row->in_scope && (row->action == ACTION_SEND || row->action == ACTION_MKDIR);
    }
    if (needed != deleted_here)
        return;
    struct decision decision = needed ? (struct decision){ACTION_MKDIR} : leave_to_far(folder);
    folder->action = decision.action;
    folder->reason = decision.reason;
}

static bool holds_subtree(const struct row *row)
{
    if (row->action == ACTION_KEEP)
        return row->reason != REASON_DELETED_NEAR && row->reason != REASON_DELETED_FAR;
    if (row->action == ACTION_CONFLICT)
        return row->reason != REASON_FOLDER;
    return row->action == ACTION_FAILED;
}

/* Nothing below a path is touched while the two sides disagree on what that path is. */
static void hold_subtrees(struct table *table, const struct plan_rules *rules)
{
    enum side from = side_other(rules->to);
    for (size_t i = 0; i < table->count; i++) {
        const struct row *top = &table->rows[i];
        bool held = holds_subtree(top);
        bool waits = top->state[from].type == ENTRY_DIR && top->action == ACTION_CLEAR;
        /* Only a dishonest far end lists files below a link. */
        bool leaf = top->state[from].type == ENTRY_SYMLINK;
        if (!top->in_scope || !(held || waits || leaf))
            continue;
        for (size_t end = table_subtree_end(table, i); i + 1 < end; i++) {
            struct row *row = &table->rows[i + 1];
            if (row_is_open(row) && (held || waits || row->state[from].type))
                row->action = waits ? ACTION_WAIT : ACTION_NONE;
        }
    }
}

static bool changes_what_is_there(const struct row *row, enum action action, enum side to)
{
    return action == ACTION_REMOVE || action == ACTION_CLEAR ||
           ((action == ACTION_SEND || action == ACTION_RESTAMP) &&
            path_state_has_contents(&row->state[to]));
}

size_t plan_table(struct table *table, const struct plan_rules *rules)
{
    size_t asking = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct row *row = &table->rows[i];
        if (!row_is_open(row))
            continue;
        struct decision decision = plan_row(row, rules);
        if (rules->while_jobs_wait && changes_what_is_there(row, decision.action, rules->to))
            decision = (struct decision){rules->while_jobs_wait, REASON_JOB_WAITS};
        row->action = decision.action;
        row->reason = decision.reason;
        asking += decision.action == ACTION_HASH;
    }
    if (asking || rules->compare_only)
        return asking;

    for (size_t i = table->count; i--;) {
        const struct row *row = &table->rows[i];
        uint8_t source = row->state[side_other(rules->to)].type,
                target = row->state[rules->to].type;
        if (!row_is_open(row))
            continue;
        if (target == ENTRY_DIR && (row->action == ACTION_CLEAR || !source))
            plan_folder(table, i, rules);
        else if (source == ENTRY_DIR && target != ENTRY_DIR)
            plan_lost_folder(table, i, rules);
    }
    hold_subtrees(table, rules);
    return 0;
}

bool plan_keeps_replaced(const struct row *row)
{
    return row->action == ACTION_SEND &&
           (row->reason == REASON_FORCED || row->reason == REASON_ONLY_COPY);
}

bool plan_settle_pending(struct row *row)
{
    enum side side = row->pending_side;
    if (!row->pending || !row->in_scope ||
        (path_state_has_contents(&row->state[side]) && !row->hash_status[side]))
        return false;
    row->pending = false;
    if (!path_state_has_contents(&row->state[side]) || row->hash[side] != row->pending_hash)
        return false;
    row->base = (struct base){.tracked = row->base.tracked};
    row_agree(row, side);
    row->base.sent_to[side] = true;
    return true;
}

bool plan_allows_removals(struct removal_count count, int64_t max_delete)
{
    return max_delete >= 0 ? count.removed <= (uint64_t)max_delete
                           : 2 * count.removed <= count.present;
}
