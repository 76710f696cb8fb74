#include "stage/out/out_table.h"

#include "base/hash.h"
#include "base/path.h"
#include "os/node/own_path.h"
#include "stage/out/out_contents.h"
#include "tree/walk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Files that arrive together are not each other's successors, so all are counted first. */
#define JUST_NOW UINT64_MAX
#define SPELL_MS 100 /* writes that are closer together count as one */

uint64_t out_version(const struct tree_entry *entry)
{
    if (entry->type == ENTRY_NONE || entry->type == ENTRY_OTHER)
        return 0;
    const uint64_t facts[] = {entry->type, entry->mode,     entry->inode,
                              entry->size, entry->mtime_ns, (uint64_t)entry->mtime_s};
    return hash64(facts, entry->type == ENTRY_DIR ? 2 * sizeof *facts : sizeof facts) | 1;
}

bool out_file_is_log(const struct out_file *file)
{
    if (file->type != ENTRY_FILE)
        return false;
    /* What is shorter than it was is being written anew, and not added to. */
    if (file->bytes < file->sent.bytes)
        return file->log_name && !file->table_name;
    return file->log_name || (file->text && (!file->checkpoint_name || file->trickles));
}

struct out_file *out_checkpoint_folder(const struct out_file *file)
{
    struct out_file *found = NULL;
    for (struct out_file *up = file->folder; up; up = up->folder)
        if (up->type == ENTRY_DIR && up->checkpoint_name)
            found = up;
    return found;
}

static void free_file(struct out_file *file)
{
    if (file)
        free(file->names);
    free(file);
}

void out_table_free(struct out_table *table)
{
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&table->files, &position));)
        free_file(item->value);
    strmap_free(&table->files);
    free(table->pending);
    *table = (struct out_table){0};
}

static struct out_file *find(const struct out_table *table, const char *path, size_t len)
{
    const struct strmap_item *item = strmap_find(&table->files, path, len);
    return item ? item->value : NULL;
}

struct out_file *out_table_find(const struct out_table *table, const char *path)
{
    return find(table, path, strlen(path));
}

static void mark(struct out_table *table, struct out_file *file, uint64_t at_ms)
{
    if (!file->pending) {
        struct out_file **grown = array_grow(table->pending, &table->pending_cap,
                                             table->pending_count + 1, sizeof(struct out_file *));
        table->failed |= !grown;
        if (!grown)
            return;
        table->pending = grown;
        table->pending[table->pending_count++] = file;
        file->since_ms = at_ms;
    }
    file->pending = file->stale = true;
    file->changed_ms = table->changed_ms = at_ms;
}

/* The path's record, with those of its folders. NULL without memory. */
static struct out_file *add(struct out_table *table, const char *path, size_t len, uint64_t at_ms)
{
    struct out_file *file = find(table, path, len);
    if (file)
        return file;
    if ((file = calloc(1, sizeof *file + len + 1)))
        memcpy(file->path, path, len);
    size_t folder_len = file ? path_dir_len(file->path) : 0;
    bool placed = file && (!folder_len || (file->folder = add(table, path, folder_len, at_ms)));
    struct strmap_item *item = placed ? strmap_add(&table->files, path, len) : NULL;
    if (!item) {
        free(file);
        table->failed = true;
        return NULL;
    }
    if (file->folder)
        file->folder->has_entries = true;
    mark(table, file, at_ms);
    return item->value = file;
}

static void mark_below(struct out_table *table, const struct out_file *folder, uint64_t at_ms)
{
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&table->files, &position));)
        if (item->value && path_within(item->key, folder->path))
            mark(table, item->value, at_ms);
}

void out_table_hear(void *context, enum out_event event, const char *path, uint64_t at_ms)
{
    struct out_table *table = context;
    struct out_file *file = add(table, path, strlen(path), at_ms);
    if (!file)
        return;
    mark(table, file, at_ms);
    file->dirty |= event != OUT_TOUCHED;
    if (event == OUT_WRITTEN) {
        if (!file->opened_ms || file->closed_ms) {
            file->opened_ms = file->spell_ms = at_ms;
            file->spells = 0;
        } else if (at_ms >= file->spell_ms + SPELL_MS) {
            file->spell_ms = at_ms;
            file->spells++;
        }
        file->written_ms = at_ms;
        file->closed_ms = 0;
    } else if (event == OUT_CLOSED) {
        file->closed_ms = at_ms;
    } else if (event != OUT_TOUCHED) {
        file->opened_ms = file->written_ms = file->closed_ms = 0;
    }
    /* A folder that is removed has been emptied, with an event for each entry. */
    if (event == OUT_FOLDER_MOVED && file->type == ENTRY_DIR)
        mark_below(table, file, at_ms);

    /* Writing to a database's journal changes the database. */
    size_t database_len = out_name_database_len(path);
    struct out_file *database = database_len ? find(table, path, database_len) : NULL;
    if (database && event != OUT_TOUCHED) {
        mark(table, database, at_ms);
        database->dirty = true;
    }
}

int out_table_list(struct out_table *table, uint64_t now_ms, struct error *err)
{
    struct tree_list list;
    if (tree_walk(table->root, &(struct walk_options){0}, &list, err))
        return err->code;
    table->failed = false;
    size_t position = 0;
    for (const struct tree_entry *at = list.entries; at < list.entries + list.count; at++) {
        struct out_file *file = add(table, at->path, strlen(at->path), now_ms);
        if (file && !file->stale && file->version != out_version(at))
            out_table_hear(table, OUT_WRITTEN, at->path, now_ms);
    }
    for (size_t i = 0; i < list.skipped_count; i++) /* or their folders would pass for whole */
        if (list.skipped[i].cause == SKIP_FAULT)
            out_table_hear(table, OUT_WRITTEN, list.skipped[i].path, now_ms);
    for (struct strmap_item *item; (item = strmap_next(&table->files, &position));) {
        struct out_file *file = item->value;
        if (file && file->type && !tree_list_find(&list, file->path))
            mark(table, file, now_ms);
    }
    int rc = table->failed ? error_set(err, ERR_NOMEM, "cannot list %s", table->root)
                           : tree_list_complete(table->root, &list, err);
    tree_list_free(&list);
    return rc;
}

static void note_loss(struct out_table *table, const struct out_file *file)
{
    if (file->sent.version || !(file->type == ENTRY_FILE || file->checkpoint_name))
        return;
    if (!table->lost.since_ms)
        table->lost.since_ms = file->since_ms;
    table->lost.last_ms = MAX_OF(table->lost.last_ms, file->changed_ms);
    if (file->type == ENTRY_DIR)
        table->lost.folder_ms = MAX_OF(table->lost.folder_ms, file->changed_ms);
    else
        table->lost.bytes = MAX_OF(table->lost.bytes, file->bytes);
}

static bool is_part(const struct out_file *file)
{
    return file->type == ENTRY_FILE && !file->log_name;
}

static int look_at(struct out_table *table, struct out_file *file, const char *full_path)
{
    struct stat st;
    struct tree_entry entry = {0};
    /* What seems to lie in a folder that has become a link is elsewhere. */
    bool reachable = true;
    for (const struct out_file *up = file->folder; up; up = up->folder)
        reachable &= up->type != ENTRY_SYMLINK;
    if (reachable && !lstat(full_path, &st))
        tree_entry_from_stat(&entry, &st);
    else if (reachable && errno != ENOENT && errno != ENOTDIR)
        return errno;

    uint64_t version = out_version(&entry);
    if (!version && file->type)
        note_loss(table, file);
    if (version && version != file->version && file->version != file->sent.version &&
        entry.size <= file->bytes)
        file->replaced_bytes = MAX_OF(file->replaced_bytes, file->bytes);
    bool was_part = is_part(file);
    file->type = version ? entry.type : ENTRY_NONE;
    file->bytes = entry.size;
    file->version = version;
    file->log_name = out_name_is_log(path_base(file->path));
    for (struct out_file *up = file->folder; up; up = up->folder)
        up->parts = up->parts + is_part(file) - was_part;
    file->table_name = out_name_is_table(path_base(file->path));
    file->checkpoint_name = out_name_is_checkpoint(path_base(file->path), file->type == ENTRY_DIR);
    file->checkpoint_name |= file->type == ENTRY_FILE && out_checkpoint_folder(file);
    file->stale = file->examined = false;
    file->held &= file->type == ENTRY_FILE;
    return 0;
}

/* Where there are no events, this is all that tells when a file was open. */
static int examine(const struct out_table *table, struct out_file *file, const char *full_path,
                   uint64_t now_ms)
{
    bool was_held = file->held;
    int sys = out_contents_examine(file, full_path);
    if (!table->sees_writers)
        file->held = file->type == ENTRY_FILE && file->opened_ms && !file->closed_ms &&
                     file->written_ms > file->opened_ms;
    if (file->held && !file->opened_ms)
        file->opened_ms = file->written_ms = file->changed_ms;
    if (was_held && !file->held && !file->closed_ms)
        file->closed_ms = file->changed_ms = now_ms;
    file->examined = !sys;
    return sys == ENOENT ? 0 : sys;
}

static int refresh(struct out_table *table, struct out_file *file, uint64_t now_ms,
                   uint64_t examine_ms, struct error *err)
{
    if (file->folder && file->folder->stale &&
        refresh(table, file->folder, now_ms, examine_ms, err))
        return err->code;
    bool due = file->since_ms <= examine_ms || table->lost.since_ms ||
               (file->opened_ms && !file->closed_ms);
    if (!file->stale && !file->held && (file->examined || !due))
        return 0;
    struct own_path full = own_path_in(table->root, file->path);
    int sys = file->stale ? look_at(table, file, full.text) : 0;
    if (!sys && due && (file->type == ENTRY_FILE || file->type == ENTRY_SYMLINK))
        sys = examine(table, file, full.text, now_ms);
    else if (!sys && due)
        file->examined = true;
    return sys ? error_sys(err, sys, "cannot read %s", full.text) : 0;
}

/* SQLite's journals travel with their database, and the index of one is made anew. */
static bool is_part_of_database(const struct out_table *table, const struct out_file *file)
{
    size_t len = out_name_database_len(file->path);
    const struct out_file *database = len ? find(table, file->path, len) : NULL;
    return database && database->type == ENTRY_FILE && database->database;
}

int out_table_look(struct out_table *table, uint64_t now_ms, uint64_t examine_ms, struct error *err)
{
    int rc = 0;
    FOR_EACH_PENDING (file, table)
        if (refresh(table, file, now_ms, examine_ms, err))
            rc = err->code;
    FOR_EACH_PENDING (file, table) {
        bool as_sent = file->version == file->sent.version && !(file->dirty && file->type);
        if (!file->stale && (as_sent || is_part_of_database(table, file)))
            file->pending = file->dirty = false;
    }
    out_table_tidy(table);
    return rc;
}

bool out_table_has_lost_like(const struct out_table *table, uint64_t bytes)
{
    uint64_t lost = table->lost.bytes;
    return lost && bytes >= lost - lost / 10 && bytes <= 2 * lost;
}

void out_table_settle(struct out_table *table, struct out_file *file)
{
    if (!file->log_name && !file->held)
        table->arrived_bytes += file->bytes;
    if (!file->sent.version && file->type == ENTRY_FILE &&
        out_table_has_lost_like(table, file->bytes)) {
        table->lost.made_up_ms = MAX_OF(table->lost.made_up_ms, file->since_ms);
        table->lost.since_ms = 0;
    }
    file->sent.version = file->version;
    file->sent.bytes = file->bytes;
    file->sent.shrank = file->shrinks;
    file->sent.since_ms = file->since_ms;
    file->sent.arrived_bytes = JUST_NOW;
    file->pending = file->dirty = false;
    file->replaced_bytes = file->head_bytes = 0;
    file->fate = OUT_WAIT;
    free(file->names);
    file->names = NULL;
}

/* A map cannot drop a key, and a job may go through millions of temporary names. */
static void forget(struct out_table *table)
{
    struct strmap kept = {0};
    size_t position = 0;
    for (struct strmap_item *item; (item = strmap_next(&table->files, &position));) {
        struct strmap_item *copy = item->value ? strmap_add(&kept, item->key, item->len) : NULL;
        if (copy) {
            copy->value = item->value;
        } else if (item->value) {
            strmap_free(&kept);
            return;
        }
    }
    strmap_free(&table->files);
    table->files = kept;
    table->forgotten = 0;
}

void out_table_tidy(struct out_table *table)
{
    size_t kept = 0;
    FOR_EACH_PENDING (file, table) {
        if (file->sent.arrived_bytes == JUST_NOW)
            file->sent.arrived_bytes = table->arrived_bytes;
        if (file->pending) {
            table->pending[kept++] = file;
        } else if (!file->type && !file->sent.version && !file->has_entries) {
            strmap_find(&table->files, file->path, strlen(file->path))->value = NULL;
            table->forgotten++;
            free_file(file);
        }
    }
    table->pending_count = kept;
    if (2 * table->forgotten > table->files.count)
        forget(table);
}
