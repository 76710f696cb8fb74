/* Tells an earlier pack of a source from another data set's that has the same name, as coco/train
 * and voc/train give. That one may be the only copy, and jobs would go on to read the wrong data.
 */
#include "source/source_private.h"

#include <string.h>

struct comparison {
    const struct member_table *table;
    struct member_index wanted;
    uint64_t files, lacking;
    bool narrowed; /* --include leaves out one of them */
};

static int compare_member(struct comparison *self, const struct member *member, struct error *err)
{
    if (member->type == MEMBER_DIR)
        return 0;
    self->files++;
    if (member_index_find(&self->wanted, &self->table->list, member->path, strlen(member->path)))
        return 0;
    self->lacking++;
    const struct read_settings *settings = self->table->settings;
    enum member_filter_verdict verdict = FILTER_TAKEN;
    int rc = settings->options->strip_components
                 ? 0
                 : member_filter_test(&settings->filter, member->path, false, &verdict, err);
    self->narrowed |= verdict == FILTER_NOT_INCLUDED;
    return rc;
}

static int compare(struct comparison *self, const struct pack *old, struct error *err)
{
    const struct member_rows *list = &self->table->list;
    for (size_t i = 0; i < list->count; i++)
        if (list->rows[i]->state == ROW_WANTED &&
            !member_index_put(&self->wanted, list, list->rows[i]))
            return error_set(err, ERR_NOMEM, "reading %s", pack_info(old)->name);
    struct pack_page page = {0};
    int rc = 0;
    for (size_t number = 0; !rc && number < pack_info(old)->page_count; number++) {
        rc = pack_page_load(old, number, &page, err);
        for (size_t i = 0; !rc && i < page.count; i++)
            rc = compare_member(self, &page.members[i], err);
    }
    pack_page_free(&page);
    return rc;
}

int replaced_pack_check(struct source *source, const struct pack *old, struct error *err)
{
    struct comparison self = {&source->table};
    int rc = compare(&self, old, err);
    member_index_free(&self.wanted);
    if (rc == ERR_DAMAGED) /* packing again is the remedy */
        return 0;
    if (rc || !(self.narrowed || 2 * self.lacking > self.files))
        return rc;
    error_record(err, ERR_REFUSED, 0, "will not replace %s, which is a pack of %s",
                 pack_info(old)->name,
                 self.narrowed ? "more than --include takes"
                               : "other data: most of its files are not among these");
    return error_hint(err, "name the pack with -o");
}
