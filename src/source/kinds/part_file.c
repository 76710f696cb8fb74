#include "source/kinds/part_file.h"

#include "archive/tar/tar_header.h"
#include "archive/zip/zip_directory.h"
#include "source/indexed/rar_directory.h"
#include "source/kinds/container.h"

#include <string.h>

static struct input input_of(const struct part_file *file, struct input_part *part)
{
    *part = (struct input_part){file->path, 0, file->bytes};
    return (struct input){file->path, file->bytes, -1, part, 1};
}

struct part_file part_file_at(const char *path)
{
    struct stat st;
    struct part_file file = {path,
                             stat(path, &st) || !S_ISREG(st.st_mode) ? 0 : (uint64_t)st.st_size};
    struct input_part part;
    struct input input = input_of(&file, &part);
    uint8_t head[SOURCE_FORMAT_HEAD_BYTES];
    size_t bytes = MIN_OF(sizeof head, input.bytes);
    struct error ignored;
    if (!input_read(&input, 0, head, bytes, &ignored)) {
        file.format = source_format_of(head, bytes);
        file.is_torch = source_format_is_torch(head, bytes);
    }
    if (file.format == &format_tar)
        file.lead_bytes = tar_volume_lead_bytes(&input, head);
    file.is_later_volume =
        file.lead_bytes || (file.format == &format_rar && rar_is_later_volume(&input));
    return file;
}

uint64_t part_file_zip_volumes(const struct part_file *file)
{
    struct input_part part;
    struct input input = input_of(file, &part);
    return zip_directory_last_volume(&input);
}

static int pass(void *context, const struct member *member, struct error *err)
{
    (void)context, (void)member, (void)err;
    return 0;
}

/* Parts of a tar often begin with a header, so the first must be seen to end. */
static bool tar_goes_on(const struct part_file *first, const struct part_file *second, bool by_name)
{
    struct input_part part;
    struct input input = input_of(first, &part);
    struct error err;
    /* Numbered shards are common, and each would have to scan the first. Zeros at its end will do,
     * unless its size is one that people cut at. */
    uint8_t tail[TAR_BLOCK_BYTES];
    if (!by_name && (second->bytes > first->bytes ||
                     (first->bytes % (1 << 20) && first->bytes % 1000000 &&
                      !input_read(&input, input.bytes - sizeof tail, tail, sizeof tail, &err) &&
                      !tail[0] && !memcmp(tail, tail + 1, sizeof tail - 1))))
        return false;
    /* A download that broke off inside a member must not be filled up from the next shard. */
    return tar_scan(&input, pass, NULL, &err) == ERR_DAMAGED &&
           (by_name || first->bytes == second->bytes || tar_ended_between_members(&err));
}

static bool is_cut_short(const struct part_file *file, const struct source_options *options)
{
    struct input_part part;
    struct input input = input_of(file, &part);
    struct read_settings settings = {file->path, options};
    struct member_table table = {&settings, .unfiltered = true};
    struct container container = {0};
    struct member member = {""};
    struct error err;
    int rc = container_open(&settings, &input, false, &container, &err);
    if (!rc && container.catalog)
        rc = container.catalog->methods->list(container.catalog, &table, &err);
    while (!rc && container.stream && member.path)
        rc = container.stream->methods->next(container.stream, &member, &err);
    container_close(&container);
    member_table_free(&table);
    return rc == ERR_DAMAGED;
}

bool part_file_goes_on(const struct part_file *first, const struct part_file *second, bool by_name,
                       const struct source_options *options)
{
    if (first->format == second->format)
        return second->is_later_volume ||
               (first->format == &format_tar && tar_goes_on(first, second, by_name));
    /* Only decoding all of a compressed file shows its end, which a size that was chosen spares. */
    bool has_chosen_size =
        first->bytes == second->bytes || !(first->bytes % 100000) || !(first->bytes % 65536);
    return by_name || (first->format->decode && has_chosen_size) || is_cut_short(first, options);
}
