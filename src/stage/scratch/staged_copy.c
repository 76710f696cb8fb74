#include "stage/scratch/staged_copy.h"

#include "base/strmap.h"
#include "os/platform.h"
#include "stage/publish/receipt.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DATA_NAME "data"
#define ID_NAME_BYTES 40
#define ID_HASH_DIGITS 16

struct own_path staged_copy_id(const struct staged_source *staged)
{
    uint64_t number = staged->fingerprint.low + staged->staging->first_copy + staged->copies_passed;
    struct own_path id = own_path("%.*s-%016" PRIx64, ID_NAME_BYTES, staged->name, number);
    for (char *at = id.text; *at; at++)
        if ((unsigned char)*at > 127 || !(isalnum((unsigned char)*at) || *at == '-'))
            *at = '_';
    return id;
}

/* Whatever else a user has put into the store is left alone. */
static bool is_id(const char *name)
{
    const char *dash = strrchr(name, '-');
    return dash && strlen(dash + 1) == ID_HASH_DIGITS &&
           strspn(dash + 1, "0123456789abcdef") == ID_HASH_DIGITS;
}

struct use {
    char *id;
    int64_t when_ns;
};

static int compare_uses(const void *a, const void *b)
{
    const struct use *x = a, *y = b;
    return x->when_ns == y->when_ns ? strcmp(x->id, y->id) : x->when_ns < y->when_ns ? -1 : 1;
}

static int sort_by_use(const char *store, struct name_list *ids, struct error *err)
{
    struct use *uses = calloc(ids->count + 1, sizeof *uses);
    if (!uses)
        return error_set(err, ERR_NOMEM, "cannot read %s", store);
    for (size_t i = 0; i < ids->count; i++) {
        struct stat st;
        uses[i].id = ids->items[i];
        if (!stat(own_path("%s/%s/" RECEIPTS_NAME, store, uses[i].id).text, &st))
            uses[i].when_ns =
                (int64_t)((uint64_t)st.st_mtime * 1000000000 + platform_mtime(&st).tv_nsec);
    }
    qsort(uses, ids->count, sizeof *uses, compare_uses);
    for (size_t i = 0; i < ids->count; i++)
        ids->items[i] = uses[i].id;
    free(uses);
    return 0;
}

int staged_copy_list(const char *store, struct name_list *ids, struct error *err)
{
    struct name_list entries;
    struct strmap seen = {0};
    *ids = (struct name_list){0};
    int rc = name_list_read(store, "", &entries, err);
    for (size_t i = 0; !rc && i < entries.count; i++) {
        char *id = entries.items[i];
        id[strcspn(id, ".")] = '\0';
        size_t before = seen.count;
        ids->failed |= is_id(id) && !strmap_add(&seen, id, strlen(id));
        if (seen.count > before)
            name_list_add(ids, id);
    }
    strmap_free(&seen);
    name_list_free(&entries);
    return rc || (rc = name_list_check(ids, err)) ? rc : sort_by_use(store, ids, err);
}

void staged_copy_open(struct staged_copy *copy, const char *store, const char *id)
{
    *copy = (struct staged_copy){store, id, own_path_in(store, id),
                                 own_path("%s/%s/" RECEIPTS_NAME, store, id)};
    copy->destination =
        (struct destination){copy->dir.text, DATA_NAME, RECEIPTS_NAME, PUBLISH_OWN_TAG};
}

int staged_copy_lock(struct staged_copy *copy, const struct lock_wait *wait, struct error *err)
{
    return lock_take(own_path("%s.lock", copy->dir.text).text, wait, &copy->lock, err);
}

void staged_copy_close(struct staged_copy *copy)
{
    if (copy->lock && access(copy->dir.text, F_OK))
        lock_release(copy->lock);
    else
        lock_release_and_keep(copy->lock);
}

struct source_size staged_copy_size(const struct staged_copy *copy)
{
    struct receipts receipts;
    struct error ignored;
    struct source_size size = {0};
    if (!receipts_load(copy->receipt_path.text, &receipts, &ignored) && receipts.count)
        size = receipts.items[0].size;
    receipts_free(&receipts);
    return size;
}

int staged_copy_empty(struct staged_copy *copy, struct error *err)
{
    /* The receipt goes first, so that half a copy is never reused. */
    int rc = lock_confirm(copy->lock, err);
    if (!rc)
        rc = publish_remove(copy->dir.text, RECEIPTS_NAME, err);
    return rc ? rc : publish_withdraw(&copy->destination, err);
}

int staged_copy_remove(struct staged_copy *copy, struct error *err)
{
    if (access(copy->dir.text, F_OK))
        return 0;
    int rc = staged_copy_empty(copy, err);
    if (!rc)
        rc = lock_confirm(copy->lock, err);
    return rc ? rc : publish_remove(copy->store, copy->id, err);
}
