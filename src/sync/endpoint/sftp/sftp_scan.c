/* Lists a tree over SFTP, many folders to a round trip. */
#include "sync/endpoint/sftp/sftp_endpoint.h"

#include "base/path.h"
#include "base/text.h"

#include <string.h>
#include <time.h>

enum {
    OPEN_FOLDERS = 128,
    /* Each brings about a hundred names. This also bounds the memory that replies can take. */
    READS_PER_ROUND = 256,
    FIRST_READS = 2, /* a small folder's names, and its end */
};

/* Counts ignored names too, so that a server cannot keep us listing for ever. */
#define NAMES_MAX (4 * LISTING_MAX_ENTRIES)
#define PATHS_MAX_BYTES ((size_t)1 << 30)

enum visit_stage {
    VISIT_FOLLOW, /* a named link, which counts as a folder if it leads to one */
    VISIT_OPEN,
    VISIT_READ,
};

struct visit {
    struct visit *next;
    const char *path;
    enum visit_stage stage;
    struct selection_scope scope; /* of its entries; for a link still that of its folder */
    struct path_state link;
    bool is_trash;
    unsigned clues; /* of the names read so far */
    struct cursor handle;
    size_t first_reply, reads;
};

struct scan {
    struct sftp_endpoint *endpoint;
    struct selection *selection;
    bool for_sync;
    struct listing *out;
    struct arena memory;
    struct visit *waiting, *active;
    struct strmap passages; /* folders that are listed only if something below them is */
    struct strmap environments;
    size_t names, paths_bytes;
    struct buf path;
};

static int plan(struct scan *scan, struct visit planned, struct error *err)
{
    struct visit *visit = arena_alloc(&scan->memory, sizeof *visit);
    planned.path = arena_strdup(&scan->memory, planned.path);
    if (!visit || !planned.path)
        return error_set(err, ERR_NOMEM, "cannot list %s", scan->endpoint->base.root);
    *visit = planned;
    visit->next = scan->waiting;
    scan->waiting = visit;
    return 0;
}

static int note_fault(struct scan *scan, const char *path, const struct sftp_reply *reply,
                      struct error *err)
{
    struct error fault;
    sftp_failure(reply, "list", *path ? path : scan->endpoint->base.root, *path ? &fault : err);
    return *path ? listing_note(scan->out, NOTE_FAULT, path, fault.message, err) : err->code;
}

static int judge(struct scan *scan, struct selection_scope scope, const char *path,
                 const struct path_state *state, struct error *err)
{
    bool is_dir = state->type == ENTRY_DIR, at_top = !strchr(path, '/');
    enum verdict verdict = selection_step(scan->selection, &scope, path, is_dir, NULL);
    if (verdict == VERDICT_IGNORED && selection_lies_in_named(scan->selection, path))
        return listing_note_left_out(scan->out, path, is_dir, err);
    if (verdict == VERDICT_IGNORED)
        return is_dir && at_top ? listing_note(scan->out, NOTE_IGNORED, path, "", err) : 0;
    if (state->type == ENTRY_NONE) {
        struct error fault;
        error_record(&fault, ERR_IO, 0, "the SFTP server does not say what %s is", path);
        return listing_note(scan->out, NOTE_FAULT, path, fault.message, err);
    }
    if (verdict == VERDICT_ON_THE_WAY && !strmap_add(&scan->passages, path, strlen(path)))
        return error_set(err, ERR_NOMEM, "cannot list %s", path);
    int rc = listing_add(scan->out, path, state, err);
    if (!rc && is_dir)
        rc = selection_enter(scan->selection, &scope, path, err);
    return rc || !is_dir
               ? rc
               : plan(scan, (struct visit){.path = path, .stage = VISIT_OPEN, .scope = scope}, err);
}

static bool is_stale(const char *name, const struct path_state *state)
{
    return state->type != ENTRY_DIR && (!text_starts_with(name, TREE_PARTIAL_PREFIX) ||
                                        state->mtime_s < time(NULL) - PARTIAL_DAYS * 86400L);
}

static int take_entry(struct scan *scan, const struct visit *folder, const char *path,
                      const struct path_state *state, struct error *err)
{
    const char *name = path_base(path);
    if (scan->for_sync && tree_is_temp_name(name))
        return is_stale(name, state) ? listing_note(scan->out, NOTE_STALE, path, "", err) : 0;
    if (folder->is_trash)
        return trash_expired(name) ? listing_note(scan->out, NOTE_STALE, path, "", err) : 0;

    struct visit visit = {.path = path, .scope = folder->scope, .link = *state};
    if (state->type == ENTRY_SYMLINK && selection_leads_to_named(scan->selection, path))
        return plan(scan, visit, err);
    if (scan->for_sync && state->type == ENTRY_DIR && !strcmp(path, SELECTION_TRASH_NAME)) {
        visit.stage = VISIT_OPEN;
        visit.is_trash = true;
        if (plan(scan, visit, err))
            return err->code;
    }
    return judge(scan, folder->scope, path, state, err);
}

static int take_name(struct scan *scan, struct visit *folder, const struct sftp_name *name,
                     struct error *err)
{
    const char *text = (const char *)name->text.at;
    size_t len = name->text.left;
    scan->paths_bytes += strlen(folder->path) + len;
    if (++scan->names > NAMES_MAX || scan->paths_bytes > PATHS_MAX_BYTES)
        return error_set(err, ERR_REFUSED, "the SFTP server lists more than we can hold");
    if ((len == 1 || len == 2) && !memcmp(text, "..", len))
        return 0;

    buf_clear(&scan->path);
    buf_printf(&scan->path, "%s%s", folder->path, *folder->path ? "/" : "");
    buf_put(&scan->path, text, len);
    const char *path = buf_text(&scan->path);
    if (!path)
        return error_set(err, ERR_NOMEM, "cannot list %s", folder->path);
    if (memchr(text, '/', len) || memchr(text, '\0', len) || path_fault(path))
        return error_set(err, ERR_DAMAGED, "the SFTP server lists an impossible name: %s", path);
    folder->clues |= folder_clue(path_base(path), name->state.type == ENTRY_DIR);
    return take_entry(scan, folder, path, &name->state, err);
}

/* Names come in no order, so some of an environment may be listed, or planned, before it shows. */
static bool is_in_environment(const struct scan *scan, const char *path)
{
    for (const char *end = path; scan->environments.count && *end;) {
        end += 1 + strcspn(end + 1, "/");
        if (strmap_find(&scan->environments, path, (size_t)(end - path)))
            return true;
    }
    return false;
}

static int weigh_clues(struct scan *scan, const struct visit *visit, bool *done, struct error *err)
{
    if (!scan->for_sync || !*visit->path || visit->is_trash)
        return 0;
    struct selection_scope scope = visit->scope;
    if (selection_enter_listed(scan->selection, &scope, visit->path, visit->clues, err))
        return err->code;
    if (selection_in_environment(scope)) {
        *done = true;
        return strmap_add(&scan->environments, visit->path, strlen(visit->path))
                   ? listing_note(scan->out, NOTE_ENVIRONMENT, visit->path, "", err)
                   : error_set(err, ERR_NOMEM, "cannot list %s", visit->path);
    }
    return *done && folder_clues_only_caches(visit->clues)
               ? listing_note(scan->out, NOTE_ONLY_CACHES, visit->path, "", err)
               : 0;
}

static int take_reads(struct scan *scan, struct visit *visit, const struct sftp_reply *replies,
                      bool *done, struct error *err)
{
    const struct sftp_reply *fault = NULL;
    for (const struct sftp_reply *reply = replies; reply < replies + visit->reads; reply++) {
        struct cursor names = reply->body;
        for (struct sftp_name name; !reply->status && sftp_next_name(&names, &name);) {
            if (take_name(scan, visit, &name, err))
                return err->code;
        }
        *done |= reply->status != SFTP_OK;
        if (reply->status > SFTP_END)
            fault = reply;
    }
    visit->reads *= 4;
    return fault && !visit->is_trash ? note_fault(scan, visit->path, fault, err)
                                     : weigh_clues(scan, visit, done, err);
}

static int take_handle(struct scan *scan, struct visit *visit, const struct sftp_reply *reply,
                       struct error *err)
{
    uint8_t *handle = arena_alloc(&scan->memory, reply->body.left + 1);
    if (!handle)
        return error_set(err, ERR_NOMEM, "cannot list %s", visit->path);
    memcpy(handle, reply->body.at, reply->body.left);
    visit->handle = cursor_over(handle, reply->body.left);
    visit->stage = VISIT_READ;
    visit->reads = FIRST_READS;
    return 0;
}

/* Acts on a visit's replies. Its folder's handle, once it is done, is closed in round `next`. */
static int advance(struct scan *scan, struct visit *visit, const struct sftp_reply *reply,
                   struct sftp_round *next, bool *done, struct error *err)
{
    if (visit->stage == VISIT_READ) {
        int rc = take_reads(scan, visit, reply, done, err);
        if (*done)
            sftp_ask_handle(next, SFTP_CLOSE, visit->handle);
        return rc;
    }
    *done = visit->stage == VISIT_FOLLOW || reply->status;
    if (visit->stage == VISIT_FOLLOW) {
        bool follows = sftp_follows(scan->endpoint, reply);
        return judge(scan, visit->scope, visit->path, follows ? &reply->state : &visit->link, err);
    }
    if (!reply->status)
        return take_handle(scan, visit, reply, err);
    bool vanished = reply->status == SFTP_MISSING && *visit->path;
    return visit->is_trash || vanished ? 0 : note_fault(scan, visit->path, reply, err);
}

/* OpenSSH leaves out the names that it cannot look at, so a folder that may be read but not entered
 * would seem empty. The "." makes opening it fail instead. */
static void ask_opening(struct scan *scan, struct sftp_round *round, const char *path)
{
    buf_clear(&scan->path);
    buf_printf(&scan->path, "%s%s.", path, *path ? "/" : "");
    if (buf_text(&scan->path))
        sftp_ask_path(round, SFTP_OPENDIR, scan->endpoint->base.root, buf_text(&scan->path));
    else
        round->requests.failed = true;
}

static void ask_round(struct scan *scan, struct sftp_round *round)
{
    size_t count = 0;
    for (const struct visit *visit = scan->active; visit; visit = visit->next)
        count++;
    for (struct visit *visit; count < OPEN_FOLDERS && (visit = scan->waiting);) {
        scan->waiting = visit->next;
        if (is_in_environment(scan, visit->path))
            continue;
        count++;
        visit->next = scan->active;
        scan->active = visit;
    }
    for (struct visit *visit = scan->active; visit; visit = visit->next) {
        visit->first_reply = round->count;
        visit->reads = MIN_OF(visit->reads, READS_PER_ROUND / count);
        if (visit->stage == VISIT_FOLLOW)
            sftp_ask_path(round, SFTP_STAT, scan->endpoint->base.root, visit->path);
        else if (visit->stage == VISIT_OPEN)
            ask_opening(scan, round, visit->path);
        for (size_t i = 0; i < visit->reads; i++)
            sftp_ask_handle(round, SFTP_READDIR, visit->handle);
    }
}

static int take_round(struct scan *scan, const struct sftp_round *round, struct sftp_round *next,
                      struct error *err)
{
    for (struct visit **link = &scan->active, *visit; (visit = *link);) {
        bool done = false;
        if (advance(scan, visit, &round->replies[visit->first_reply], next, &done, err))
            return err->code;
        if (done)
            *link = visit->next;
        else
            link = &visit->next;
    }
    return 0;
}

/* Sorts the listing, and drops the passages that lead to nothing. A folder that is changing may
 * give a name twice, but not as two kinds of thing. */
static int finish(struct scan *scan, struct error *err)
{
    struct listing *out = scan->out;
    listing_sort(out);
    size_t first = out->count;
    for (size_t i = out->count; i--;) {
        const struct listed *entry = &out->entries[i];
        const struct listed *after = first < out->count ? &out->entries[first] : NULL;
        bool twice = after && !strcmp(after->path, entry->path);
        if (twice && after->state.type != entry->state.type)
            return error_set(err, ERR_DAMAGED, "the SFTP server lists %s twice", entry->path);
        bool dead_end = strmap_find(&scan->passages, entry->path, strlen(entry->path)) &&
                        !(after && path_within(after->path, entry->path));
        if (!twice && !dead_end && !is_in_environment(scan, entry->path))
            out->entries[--first] = *entry;
    }
    out->count -= first;
    if (first)
        memmove(out->entries, out->entries + first, out->count * sizeof *out->entries);
    return 0;
}

int sftp_scan(struct sftp_endpoint *self, const char *top, struct selection *selection,
              bool for_sync, struct listing *out, struct error *err)
{
    struct scan scan = {self, selection, for_sync, out};
    struct sftp_round rounds[2] = {0};
    struct visit root = {
        .path = top, .stage = VISIT_OPEN, .scope = selection_root_scope(selection)};
    int rc = plan(&scan, root, err);
    for (int now = 0; !rc && (scan.waiting || scan.active || rounds[now].count); now = !now) {
        ask_round(&scan, &rounds[now]);
        rc = sftp_client_exchange(self->client, &rounds[now], err);
        if (!rc)
            rc = take_round(&scan, &rounds[now], &rounds[!now], err);
        sftp_round_clear(&rounds[now]);
    }
    if (!rc)
        rc = finish(&scan, err);
    sftp_round_free(&rounds[0]);
    sftp_round_free(&rounds[1]);
    strmap_free(&scan.passages);
    strmap_free(&scan.environments);
    arena_free(&scan.memory);
    buf_free(&scan.path);
    return rc;
}
