/* hpcsync trash: lists, restores and removes what syncs have put aside, at either end. */
#include "base/path.h"
#include "base/text.h"
#include "cli/json.h"
#include "cli/report.h"
#include "sync/endpoint/trash_ops.h"
#include "sync/plan/pulled_links.h"
#include "sync/project/operands.h"
#include "sync/project/session.h"
#include "sync/project/wildcards.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A file or link in the trash, as .hpctrash/TIME/PATH. */
struct kept_file {
    const struct listed *entry;
    const char *time, *path;
    int time_len;
    bool failed;
};

struct trash_command {
    const struct sync_args *args;
    struct session *session;
    struct endpoint *end;
    bool is_here;     /* no REMOTE was given */
    const char *path; /* the tree path or pattern to act on; "" for all */
    struct listing listing;
    struct kept_file *files; /* those meant: the latest first */
    size_t count, failures;
    struct trash_name displaced; /* where what was in a restore's way went */
    struct arena memory;
};

/* ---- Finding the files ---- */

static int open_end(struct trash_command *self, const char *remote, const char *typed,
                    struct error *err)
{
    struct project project = {0};
    /* A copy leaves a trash too, so a place needs no project. */
    bool is_place = remote && (remote_has_host(remote) || remote_is_folder(remote));
    bool at_home = is_place && project_is_absent(self->args);
    int rc = at_home ? 0 : project_open(self->args, &project, err);
    if (at_home)
        project.path_base = project.root = (char *)"/";
    if (!rc && typed)
        rc = project_path(&project, typed, &self->memory, &self->path, err);
    if (!rc && remote && !is_place)
        rc = session_open(self->args, remote, &self->session, err);
    else if (!rc)
        rc = session_open_place(self->args, remote ? remote : project.root, &self->session, err);
    if (!at_home)
        project_close(&project);
    if (rc)
        return rc;

    struct endpoint_root root = {session_remote_dir(self->session), &self->path, *self->path != 0};
    self->is_here = !remote;
    if (self->is_here && pulled_links_check(root.dir, self->path, false, err))
        return err->code;
    if (session_endpoint(self->session, SIDE_FAR, &root, &self->end, err))
        return err->code;
    return self->end->root_exists ? 0 : error_sys(err, ENOENT, "cannot open %s", self->end->root);
}

static bool is_meant(const struct trash_command *self, const struct kept_file *file)
{
    const char *at = self->args->trash_time;
    if (at && (strlen(at) > (size_t)file->time_len || !text_starts_with(file->time, at)))
        return false;
    if (path_within(file->path, self->path))
        return true;
    char path[PATH_MAX_BYTES];
    snprintf(path, sizeof path, "%s", file->path);
    for (; wildcards_in(self->path) && *path; path[path_dir_len(path)] = '\0')
        if (wildcards_match(self->path, path))
            return true;
    return false;
}

/* Two syncs within a second have names in no order, and then the later mtime is the best guess. */
static int latest_first(const void *a, const void *b)
{
    const struct kept_file *one = a, *other = b;
    const struct path_state *first = &one->entry->state, *second = &other->entry->state;
    int order = strncmp(other->time, one->time, strcspn(one->time, "Z/"));
    if (!order)
        order = path_compare(one->path, other->path);
    if (!order && first->mtime_s != second->mtime_s)
        order = first->mtime_s < second->mtime_s ? 1 : -1;
    return order ? order : (int)second->mtime_ns - (int)first->mtime_ns;
}

static int list_trash(struct trash_command *self, struct listing *out, struct error *err)
{
    struct selection *selection = NULL;
    int rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &selection, err);
    if (!rc)
        rc = selection_exclude(selection, "/*", err);
    if (!rc)
        rc = selection_exclude(selection, "!/" SELECTION_TRASH_NAME, err);
    if (!rc)
        rc = self->end->methods->scan(self->end, selection, NULL, out, err);
    selection_free(selection);
    for (size_t i = 0; !rc && i < out->note_count; i++)
        if (out->notes[i].kind == NOTE_FAULT)
            rc = error_set(err, ERR_IO, "%s", out->notes[i].message);
    return rc;
}

static int find_files(struct trash_command *self, struct error *err)
{
    if (list_trash(self, &self->listing, err))
        return err->code;
    self->files = arena_alloc(&self->memory, (self->listing.count + 1) * sizeof *self->files);
    if (!self->files)
        return error_set(err, ERR_NOMEM, "cannot list the trash");
    for (size_t i = 0; i < self->listing.count; i++) {
        const struct listed *entry = &self->listing.entries[i];
        const char *time = strchr(entry->path, '/'), *path = time ? strchr(time + 1, '/') : NULL;
        if (!path || entry->state.type == ENTRY_DIR ||
            !path_within(entry->path, SELECTION_TRASH_NAME))
            continue;
        self->files[self->count] =
            (struct kept_file){entry, time + 1, path + 1, (int)(path - time - 1)};
        self->count += is_meant(self, &self->files[self->count]);
    }
    qsort(self->files, self->count, sizeof *self->files, latest_first);
    if (self->count || (!*self->path && !self->args->trash_time))
        return 0;
    error_record(err, ERR_IO, 0, "the trash of %s has no %s%s%s", self->end->root,
                 *self->path ? self->path : "file", self->args->trash_time ? " from " : "",
                 self->args->trash_time ? self->args->trash_time : "");
    return error_hint(err, self->is_here ? "what a push displaced is in the trash of its REMOTE"
                                         : "what a pull displaced is here: leave REMOTE out");
}

/* ---- Changing them ---- */

static int execute(struct trash_command *self, struct batch *batch, struct error *err)
{
    if (batch->failed)
        return error_set(err, ERR_NOMEM, "cannot change the trash");
    return batch->count ? self->end->methods->execute(self->end, batch, err) : 0;
}

/* Each op's tag is the number of its file. It frees the batch. */
static int execute_for_files(struct trash_command *self, struct batch *batch, struct error *err)
{
    int rc = execute(self, batch, err);
    for (size_t i = 0; !rc && i < batch->count; i++) {
        if (batch->ops[i].error) {
            report_error(self->args->cli.report, batch->ops[i].error);
            self->files[batch->ops[i].tag].failed = true;
            self->failures++;
        }
    }
    batch_free(batch);
    return rc;
}

/* Without a PATH, those of the last sync; with one, the latest version of each file. */
static int choose_versions(struct trash_command *self, struct error *err)
{
    struct strmap seen = {0};
    const struct kept_file *latest = self->files;
    bool one_sync = !*self->path && !self->args->trash_time;
    size_t kept = 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < self->count; i++) {
        const struct kept_file *file = &self->files[i];
        if (one_sync && strncmp(file->time, latest->time, (size_t)latest->time_len + 1))
            continue;
        if (!strmap_add(&seen, file->path, strlen(file->path)))
            rc = error_set(err, ERR_NOMEM, "cannot restore %s", file->path);
        else if (seen.count > kept)
            self->files[kept++] = *file;
    }
    self->count = kept;
    strmap_free(&seen);
    return rc;
}

/* The trash does not know who could enter a folder that has gone, so it comes back private. */
static int make_folders(struct trash_command *self, struct error *err)
{
    struct strmap folders = {0};
    struct batch batch = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < self->count; i++) {
        const char *path = self->files[i].path;
        for (const char *slash = path; !rc && (slash = strchr(slash, '/')); slash++) {
            size_t known = folders.count;
            const struct strmap_item *item = strmap_add(&folders, path, (size_t)(slash - path));
            batch.failed |= !item;
            if (item && folders.count > known)
                batch_add(&batch, OP_MKDIR, item->key, 0)->wanted =
                    (struct path_state){.type = ENTRY_DIR, .mode = 0700};
            if (batch.count == BATCH_MAX_OPS) {
                rc = execute(self, &batch, err);
                batch_free(&batch);
            }
        }
    }
    if (!rc)
        rc = execute(self, &batch, err); /* where one fails, so do its files */
    batch_free(&batch);
    strmap_free(&folders);
    return rc;
}

static int make_trash_folder(struct trash_command *self, struct error *err)
{
    struct batch batch = {0};
    self->displaced = trash_name_now();
    trash_ops_add_folder(&batch, &self->displaced);
    int rc = execute(self, &batch, err);
    if (!rc && trash_ops_failure(&batch)) {
        *err = *trash_ops_failure(&batch);
        rc = err->code;
    }
    batch_free(&batch);
    return rc;
}

/* A removal with a backup is a guarded move that replaces nothing. What is in the way goes to the
 * trash by one, and the old file comes out by another. */
static int restore_some(struct trash_command *self, size_t start, size_t end, struct error *err)
{
    struct batch looks = {0}, moves = {0};
    for (size_t i = start; i < end; i++)
        batch_add(&looks, OP_STAT, self->files[i].path, i);
    int rc = execute(self, &looks, err);
    for (size_t i = 0; !rc && i < looks.count; i++) {
        const struct op *look = &looks.ops[i];
        if (!path_state_has_contents(&look->seen) ||
            (!self->displaced.text[0] && (rc = make_trash_folder(self, err))))
            continue;
        const char *backup = trash_ops_path(&moves, &self->displaced, look->path);
        struct op *op = batch_add(&moves, OP_REMOVE, look->path, look->tag);
        op->expected = look->seen;
        op->backup = backup;
    }
    batch_free(&looks);
    if (!rc)
        rc = execute_for_files(self, &moves, err);
    for (size_t i = start; !rc && i < end; i++) {
        if (self->files[i].failed)
            continue;
        struct op *op = batch_add(&moves, OP_REMOVE, self->files[i].entry->path, i);
        op->expected = self->files[i].entry->state;
        op->backup = self->files[i].path;
    }
    if (!rc)
        rc = execute_for_files(self, &moves, err);
    batch_free(&moves);
    return rc;
}

static int remove_some(struct trash_command *self, size_t start, size_t end, struct error *err)
{
    struct batch batch = {0};
    for (size_t i = start; i < end; i++)
        batch_add(&batch, OP_REMOVE, self->files[i].entry->path, i)->expected =
            self->files[i].entry->state;
    return execute_for_files(self, &batch, err);
}

/* Removes the folders that we have emptied, the deepest first. One that holds anything stays. */
static int remove_empty_folders(struct trash_command *self, struct error *err)
{
    struct strmap folders = {0};
    size_t deepest = 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < self->count; i++) {
        const char *path = self->files[i].entry->path;
        size_t depth = 0;
        for (const char *slash = self->files[i].time; !rc && (slash = strchr(slash, '/'));
             slash++) {
            struct strmap_item *item = strmap_add(&folders, path, (size_t)(slash - path));
            if (item)
                item->number = ++depth;
            else
                rc = error_set(err, ERR_NOMEM, "cannot change the trash");
        }
        deepest = MAX_OF(deepest, depth);
    }
    for (size_t position = 0; !rc && deepest;) {
        struct batch batch = {0};
        const struct strmap_item *item = NULL;
        while (batch.count < BATCH_MAX_OPS && (item = strmap_next(&folders, &position)))
            if (item->number == deepest)
                batch_add(&batch, OP_REMOVE, item->key, 0)->expected.type = ENTRY_DIR;
        rc = execute(self, &batch, err);
        batch_free(&batch);
        if (!item) {
            deepest--;
            position = 0;
        }
    }
    strmap_free(&folders);
    return rc;
}

static int change_files(struct trash_command *self, bool restores, struct error *err)
{
    int rc = restores ? choose_versions(self, err) : 0;
    if (rc || self->args->dry_run)
        return rc;
    if (restores)
        rc = make_folders(self, err);
    for (size_t at = 0; !rc && at < self->count; at += BATCH_MAX_OPS)
        rc = (restores ? restore_some : remove_some)(self, at,
                                                     MIN_OF(at + BATCH_MAX_OPS, self->count), err);
    return rc ? rc : remove_empty_folders(self, err);
}

/* ---- Telling the user ---- */

static void print_file(const struct trash_command *self, const struct kept_file *file,
                       struct json *json)
{
    char time[PATH_NAME_MAX_BYTES + 1], line[sizeof time + PATH_MAX_BYTES + 16];
    snprintf(time, sizeof time, "%.*s", file->time_len, file->time);
    if (!self->args->cli.json) {
        snprintf(line, sizeof line, "%s %9s  %s", time, text_size(file->entry->state.size).text,
                 file->path);
        report_result(self->args->cli.report, line, '\n');
        return;
    }
    json_open(json, NULL, JSON_OBJECT);
    json_text(json, "time", time);
    json_text(json, "path", file->path);
    json_number(json, "bytes", file->entry->state.size);
    json_close(json);
}

static void announce(const struct trash_command *self, const char *verb)
{
    struct report *report = self->args->cli.report;
    struct json json = {0};
    uint64_t bytes = 0;
    if (self->args->cli.json)
        json_open(&json, NULL, JSON_ARRAY);
    for (const struct kept_file *file = self->files; file < self->files + self->count; file++) {
        if (!file->failed) {
            print_file(self, file, &json);
            bytes += file->entry->state.size;
        }
    }
    if (self->args->cli.json)
        json_print(&json, report);
    report_flush(report);
    if (self->displaced.text[0])
        report_say(report, NOTICE_INFO, "what was in the way is now in the trash, from %s",
                   self->displaced.text);
    report_say(report, NOTICE_INFO, "%s %s (%s) in the trash of %s", verb,
               text_count_of(self->count - self->failures, "file").text, text_size(bytes).text,
               self->end->root);
}

int command_trash(struct cli_args *cli)
{
    struct trash_command self = {(const struct sync_args *)cli, .path = ""};
    const char *const *words = cli->operands.items;
    bool restores = !strcmp(words[0], "restore"), empties = !strcmp(words[0], "empty");
    struct error err;
    int rc =
        restores || empties || !strcmp(words[0], "list")
            ? 0
            : error_set(&err, ERR_USAGE, "trash takes list, restore or empty, not '%s'", words[0]);
    /* What has been removed is no path of the project any more, so no host is guessed. */
    const char *remote = words[1] && operands_names_remote(self.args, words[1]) ? words[1] : NULL;
    if (!rc && !remote && cli->operands.count > 2) {
        error_record(&err, ERR_USAGE, 0, "trash takes one PATH, and %s is no REMOTE", words[1]);
        rc = error_hint(&err, "a wildcard goes in quotes, and a host is HOST:DIR");
    }
    if (!rc)
        rc = open_end(&self, remote, words[remote ? 2 : 1], &err);
    if (!rc)
        rc = find_files(&self, &err);
    if (!rc && (restores || empties))
        rc = change_files(&self, restores, &err);
    bool pretends = self.args->dry_run;
    if (!rc)
        announce(&self, restores  ? (pretends ? "would restore" : "restored")
                        : empties ? (pretends ? "would remove" : "removed")
                                  : "found");
    listing_free(&self.listing);
    arena_free(&self.memory);
    session_close(self.session);
    return rc ? report_error(cli->report, &err) : self.failures ? EXIT_FAILED : EXIT_DONE;
}
