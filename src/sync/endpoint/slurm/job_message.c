#include "sync/endpoint/slurm/job_message.h"

#include "base/path.h"
#include "os/io.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define HAS_DATA 0x80

void job_files_add(struct job_files *files, const struct job_file *file)
{
    struct job_file *items = array_grow(files->items, &files->cap, files->count + 1, sizeof *items);
    if (items)
        files->items = items;
    const char *path = items ? arena_strdup(&files->memory, file->path) : NULL;
    uint8_t *data = path && file->has_data ? arena_alloc(&files->memory, file->data.len + 1) : NULL;
    if (!path || (file->has_data && !data)) {
        files->failed = true;
        return;
    }
    if (data && file->data.len)
        memcpy(data, file->data.data, file->data.len);
    if (data)
        data[file->data.len] = '\0';
    struct job_file *copy = &items[files->count++];
    *copy = *file;
    copy->path = path;
    copy->data = data ? (struct bytes){data, file->data.len} : (struct bytes){(const uint8_t *)""};
}

static int compare_files(const void *a, const void *b)
{
    return path_compare(((const struct job_file *)a)->path, ((const struct job_file *)b)->path);
}

void job_files_sort(struct job_files *files)
{
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, compare_files);
}

struct job_file *job_files_find(const struct job_files *sorted, const char *path)
{
    return sorted->count ? bsearch(&(struct job_file){path}, sorted->items, sorted->count,
                                   sizeof *sorted->items, compare_files)
                         : NULL;
}

void job_files_free(struct job_files *files)
{
    free(files->items);
    arena_free(&files->memory);
    *files = (struct job_files){0};
}

static void put_bytes(struct buf *out, const void *data, size_t len)
{
    buf_put_varint(out, len);
    buf_put(out, data, len);
}

static struct bytes get_bytes(struct cursor *in)
{
    size_t len = cursor_count(in, 1);
    return (struct bytes){cursor_bytes(in, len), len};
}

void job_files_encode(const struct job_files *files, struct buf *out)
{
    out->failed |= files->failed;
    buf_put_varint(out, files->count);
    for (size_t i = 0; i < files->count; i++) {
        const struct job_file *file = &files->items[i];
        buf_put_u8(out, file->kind | (file->has_data ? HAS_DATA : 0));
        buf_put_string(out, file->path);
        buf_put_u16(out, file->mode);
        buf_put_varint(out, file->size);
        buf_put_u64(out, file->hash);
        buf_put_u64(out, file->mark);
        if (file->has_data)
            put_bytes(out, file->data.data, file->data.len);
    }
}

void job_files_decode(struct cursor *in, struct job_files *out)
{
    for (size_t left = cursor_count(in, 22); left && !in->failed; left--) {
        uint8_t kind = cursor_u8(in);
        struct job_file file = {cursor_string(in), .kind = kind & ~HAS_DATA,
                                .has_data = kind & HAS_DATA};
        file.mode = cursor_u16(in) & 0777;
        file.size = cursor_varint(in);
        file.hash = cursor_u64(in);
        file.mark = cursor_u64(in);
        if (file.has_data)
            file.data = get_bytes(in);
        in->failed |= file.kind > JOB_LOG || (file.kind != JOB_LOG && path_fault(file.path));
        if (!in->failed)
            job_files_add(out, &file);
    }
}

bool job_message_is_script(const char *path)
{
    char start[3];
    struct stat st;
    return !stat(path, &st) && S_ISREG(st.st_mode) &&
           io_read_text(start, sizeof start, "%s", path) && !strcmp(start, "#!");
}

static void put_words(struct buf *out, struct job_words words)
{
    buf_put_varint(out, words.count);
    for (size_t i = 0; i < words.count; i++)
        buf_put_string(out, words.items[i]);
}

static bool get_words(struct cursor *in, struct arena *memory, struct job_words *out)
{
    size_t count = cursor_count(in, 2);
    const char **items = arena_alloc(memory, (count + 1) * sizeof *items);
    for (size_t i = 0; items && i <= count; i++) {
        items[i] = i < count ? arena_strdup(memory, cursor_string(in)) : NULL;
        if (i < count && !items[i])
            return false;
    }
    *out = (struct job_words){items, items ? count : 0};
    return items;
}

void job_message_encode(const struct job_message *message, struct buf *out)
{
    buf_put_u8(out, message->kind);
    buf_put_u8(out, message->flag);
    buf_put_u8(out, message->login);
    buf_put_string(out, message->folder ? message->folder : "");
    put_words(out, message->words);
    put_words(out, message->dirs);
    put_bytes(out, message->text.data, message->text.len);
    job_files_encode(&message->files, out);
    struct buf record = {0};
    buf_put_varint(out, message->jobs.count);
    for (size_t i = 0; i < message->jobs.count && !record.failed; i++) {
        buf_clear(&record);
        job_record_format(&message->jobs.items[i], &record);
        buf_put_string(out, message->jobs.items[i].folder);
        buf_put_string(out, buf_text(&record) ? buf_text(&record) : "");
    }
    out->failed |= record.failed || message->text.failed;
    buf_free(&record);
}

int job_message_decode(struct cursor *in, struct job_message *out, struct error *err)
{
    out->kind = cursor_u8(in);
    out->flag = cursor_u8(in);
    out->login = cursor_u8(in);
    out->folder = arena_strdup(&out->memory, cursor_string(in));
    bool ok = out->folder && get_words(in, &out->memory, &out->words) &&
              get_words(in, &out->memory, &out->dirs);
    struct bytes text = get_bytes(in);
    if (!in->failed)
        buf_put(&out->text, text.data, text.len);
    job_files_decode(in, &out->files);
    if (!ok || !buf_text(&out->text) || out->files.failed)
        return error_set(err, ERR_NOMEM, "cannot read a message about jobs");
    for (size_t left = cursor_count(in, 4); left && !in->failed; left--) {
        const char *folder = cursor_string(in), *record = cursor_string(in);
        if (job_list_parse(&out->jobs, folder, record, err))
            return err->code;
    }
    return in->failed || in->left ? error_set(err, ERR_DAMAGED, "a message about jobs is damaged")
                                  : 0;
}

void job_message_free(struct job_message *message)
{
    buf_free(&message->text);
    job_list_free(&message->jobs);
    job_files_free(&message->files);
    arena_free(&message->memory);
    *message = (struct job_message){0};
}
