/* One member of .npz files: a large one that is read by the row, or one for each sample. */
#include "load/fields/field_origin.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

static int unpack(struct file_reader *reader, const struct input *npz, const char *member,
                  struct zip_directory *directory, struct error *err)
{
    const struct zip_entry *entry;
    if (zip_directory_load(npz, directory, err) ||
        zip_member_find_array(directory, member, &entry, err) ||
        file_reader_make_room(reader, entry->size, err))
        return err->code;
    return zip_member_read(&reader->zip, npz, entry, reader->file.data, err);
}

/* Leaves the member in reader->file. */
static int load_member(struct file_reader *reader, const struct file_entry *item,
                       const char *member, struct error *err)
{
    if (file_store_load(reader, item, err))
        return err->code;
    struct buf npz = reader->file;
    reader->file = reader->container;
    reader->container = npz;

    struct zip_directory directory = {0};
    int rc = unpack(reader, &(struct input){"the .npz file", npz.len, -1, .memory = npz.data},
                    member, &directory, err);
    zip_directory_free(&directory);
    return rc;
}

/* An .npz inside an archive cannot be opened by itself, so its member goes to memory. */
static int copy_member(struct file_store *store, struct file_entry *item, const char *member,
                       struct error *err)
{
    struct file_reader reader = {.store = store};
    struct file_source *copy;
    int rc = load_member(&reader, item, member, err);
    if (!rc &&
        !(rc = file_store_add_memory(store, file_store_name(store, item).text, &copy, err))) {
        copy->owned = reader.file;
        reader.file = (struct buf){0};
        rc = file_store_append_owned(store, copy, err);
        *item = file_source_entry(copy);
    }
    file_reader_free(&reader);
    return rc;
}

static int enter_array(struct file_store *store, struct file_entry *item, const char *member,
                       struct error *err)
{
    struct file_name name = file_store_name(store, item);
    enum file_source_kind kind = store->sources[item->source]->kind;
    if (kind == SOURCE_FOLDER || item->extent == EXTENT_SELF)
        return file_store_enter_npz(store, item, member, err);
    return copy_member(store, item, member, err) ? error_prefix(err, "%s", name.text) : 0;
}

struct npz_files {
    struct file_maker maker;
    struct file_list files;
    char member[];
};

static int load_sample(const struct file_maker *maker, struct file_reader *reader, uint32_t sample,
                       struct error *err)
{
    const struct npz_files *self = (const struct npz_files *)maker;
    return load_member(reader, &self->files.items[sample], self->member, err);
}

static struct file_name name_sample(const struct file_maker *maker, const struct file_store *store,
                                    uint32_t sample)
{
    return file_store_name(store, &((const struct npz_files *)maker)->files.items[sample]);
}

static void free_files(struct file_maker *maker)
{
    free(((struct npz_files *)maker)->files.items);
}

int field_origin_npz(struct field *field, const char *member, struct file_store *store,
                     struct error *err)
{
    struct file_list *files = &field->files;
    for (size_t i = 0; field->has_rows && i < files->count; i++)
        if (enter_array(store, &files->items[i], member, err))
            return err->code;
    if (field->has_rows)
        return 0;

    struct npz_files *self = malloc(sizeof *self + strlen(member) + 1);
    if (!self)
        return error_set(err, ERR_NOMEM, "opening the field '%s'", field->name);
    self->maker = (struct file_maker){
        .identity = file_store_identity(store, files) + hash64(member, strlen(member)),
        .load = load_sample,
        .name = name_sample,
        .release = free_files,
    };
    const struct file_list given = self->files = *files;
    memcpy(self->member, member, strlen(member) + 1);
    *files = (struct file_list){0};
    self->maker.models = given.items;
    return file_store_add_maker(store, &self->maker, given.count, files, err);
}
