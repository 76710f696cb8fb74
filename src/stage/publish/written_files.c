#include "stage/publish/written_files.h"

#include "base/buf.h"
#include "base/hash.h"
#include "os/io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* Of a hash that came twice, as when two shards have one name. */
#define UNKNOWN_SIZE UINT64_MAX

struct written_file {
    uint64_t path_hash, size;
    int64_t mtime_s;
};

static bool was_written(const struct member_row *row)
{
    return row->state == ROW_WANTED && row->member.type == MEMBER_FILE;
}

static bool has_its_mtime(int dir_fd, const struct member *member)
{
    struct stat st;
    struct tree_entry entry;
    if (fstatat(dir_fd, member->path, &st, AT_SYMLINK_NOFOLLOW))
        return false;
    tree_entry_from_stat(&entry, &st);
    return entry.mtime_s == member->mtime_s && !entry.mtime_ns;
}

/* File systems clamp times to a range, round them to even seconds, or ignore them. Three files tell
 * whether this one has changed any. */
static bool times_were_kept(const struct member_rows *rows, const char *dir)
{
    const struct member *oldest = NULL, *newest = NULL, *odd = NULL;
    for (size_t i = 0; i < rows->count; i++) {
        const struct member *member = &rows->rows[i]->member;
        if (was_written(rows->rows[i])) {
            oldest = !oldest || member->mtime_s < oldest->mtime_s ? member : oldest;
            newest = !newest || member->mtime_s > newest->mtime_s ? member : newest;
            odd = !odd || member->mtime_s % 2 ? member : odd;
        }
    }
    if (!oldest)
        return true;
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool kept =
        fd >= 0 && has_its_mtime(fd, oldest) && has_its_mtime(fd, newest) && has_its_mtime(fd, odd);
    io_close(&fd);
    return kept;
}

void written_files_note(struct written_files *written, const struct member_rows *rows,
                        const char *dir)
{
    bool kept = times_were_kept(rows, dir);
    pthread_mutex_lock(&written->lock);
    struct written_file *files = kept && !written->unsure
                                     ? array_grow(written->files, &written->cap,
                                                  written->count + rows->count + 1, sizeof *files)
                                     : NULL;
    written->unsure = !files;
    written->files = files ? files : written->files;
    for (size_t i = 0; files && i < rows->count; i++) {
        const struct member *member = &rows->rows[i]->member;
        if (was_written(rows->rows[i]))
            files[written->count++] = (struct written_file){
                hash64(member->path, strlen(member->path)), member->size, member->mtime_s};
    }
    pthread_mutex_unlock(&written->lock);
}

/* The slot that has this hash, or else the free one where it belongs. */
static uint32_t *slot_for(const struct written_files *written, uint64_t hash)
{
    size_t at = hash % written->slot_count;
    while (written->slots[at] && written->files[written->slots[at] - 1].path_hash != hash)
        at = at + 1 < written->slot_count ? at + 1 : 0;
    return &written->slots[at];
}

bool written_files_index(struct written_files *written)
{
    written->slot_count = 2 * written->count + 1;
    if (written->unsure || written->count >= UINT32_MAX ||
        !(written->slots = calloc(written->slot_count, sizeof *written->slots)))
        return false;
    for (size_t i = 0; i < written->count; i++) {
        uint32_t *slot = slot_for(written, written->files[i].path_hash);
        if (*slot)
            written->files[i].size = UNKNOWN_SIZE;
        *slot = (uint32_t)i + 1;
    }
    return true;
}

bool written_files_recall(void *state, struct tree_entry *entry)
{
    const struct written_files *written = state;
    uint32_t number = *slot_for(written, hash64(entry->path, strlen(entry->path)));
    if (!number || written->files[number - 1].size == UNKNOWN_SIZE)
        return false;
    entry->size = written->files[number - 1].size;
    entry->mtime_s = written->files[number - 1].mtime_s;
    return true;
}

void written_files_free(struct written_files *written)
{
    free(written->files);
    free(written->slots);
    written->files = NULL;
    written->slots = NULL;
}
