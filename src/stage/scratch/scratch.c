#include "stage/scratch/scratch.h"

#include "os/node/own_path.h"
#include "stage/scratch/copy_store.h"

#include <stdlib.h>
#include <string.h>

static int inspect(struct site_candidate *candidate, struct name_list *stores,
                   struct own_path *existing, struct error *err)
{
    int rc = site_inspect(candidate, existing, err);
    if (rc || !candidate->dir || candidate->dir[0] != '/' || candidate->sys)
        return rc;
    free_space_count_memory(&candidate->space);
    rc = copy_store_find(candidate->dir, false, stores, err);
    candidate->taken = !stores->count;
    if (rc == ERR_IO)
        candidate->sys = err->sys;
    return rc == ERR_IO ? 0 : rc;
}

static uint64_t sum_or_most(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

static int add_up_need(struct site_candidate *candidate, const char *store,
                       struct staged_source *sources, size_t count, struct error *err)
{
    struct source_size *need = &candidate->need;
    *need = sources->staging->spare;
    need->exact = true;
    for (size_t i = 0; i < count; i++) {
        if (copy_store_has(store, &sources[i]))
            continue;
        int rc = staged_source_measure(&sources[i], err);
        if (rc)
            return rc;
        need->exact &= sources[i].size.exact;
        need->bytes = sum_or_most(need->bytes, sources[i].size.bytes);
        need->inodes = sum_or_most(need->inodes, sources[i].size.inodes);
    }
    return 0;
}

/* The order matters to tasks that start together. Room that another's extraction or eviction has
 * moved is counted before we ask whether that copy is there, so all reach the same verdict. */
static int weigh(struct site_candidate *candidate, const char *store, const char *existing,
                 struct staged_source *sources, size_t count, struct error *err)
{
    int rc = add_up_need(candidate, store, sources, count, err);
    if (rc || (candidate->need.exact && !candidate->need.inodes))
        return rc;

    struct source_size spare = {0};
    struct fs_info *fs = &candidate->space.fs;
    struct error ignored; /* it only costs room */
    (void)copy_store_clear_leftovers(store, &ignored);
    if (site_judge(candidate) != FLAW_SMALL)
        return 0;
    rc = copy_store_reclaimable(store, sources, count, &spare, err);
    if (!rc)
        rc = free_space_measure(existing, &candidate->space, err);
    fs->free_bytes = sum_or_most(fs->free_bytes, spare.bytes);
    fs->free_inodes = sum_or_most(fs->free_inodes, spare.inodes);
    return rc ? rc : add_up_need(candidate, store, sources, count, err);
}

static int examine(struct site_candidate *candidate, struct name_list *stores,
                   struct staged_source *sources, size_t count, struct error *err)
{
    struct own_path existing;
    int rc = inspect(candidate, stores, &existing, err);
    if (!rc && site_judge(candidate) == FLAW_NONE)
        rc = weigh(candidate, stores->items[0], existing.text, sources, count, err);
    return rc;
}

static void explain(const struct scratch_choice *choice, struct progress *progress)
{
    struct buf line = {0};
    for (size_t i = 0; i < choice->count; i++) {
        const struct site_candidate *candidate = &choice->candidates[i];
        buf_clear(&line);
        buf_puts(&line, candidate == choice->chosen ? "using " : "not using ");
        site_explain(candidate, &line);
        if (buf_text(&line))
            progress_notice(progress, choice->chosen ? NOTICE_DETAIL : NOTICE_WARNING, "%s",
                            buf_text(&line));
    }
    buf_free(&line);
}

static int refuse(const struct scratch_choice *choice, const struct staged_source *sources,
                  size_t count, struct error *err)
{
    const char *what = choice->candidates[0].site->traits & SITE_NAMED
                           ? "$HPCSTAGE_SCRATCH will not do"
                           : "no folder on this node will do as scratch";
    if (count)
        (void)error_set(err, ERR_REFUSED, "%s for %s%s", what, sources[0].operand,
                        count > 1 ? " and the other sources" : "");
    else
        (void)error_set(err, ERR_REFUSED, "%s", what);
    return error_hint(err, "ask for more local disk (--tmp) or memory (--mem), take less with "
                           "--include, or name a folder, even a shared one, in HPCSTAGE_SCRATCH");
}

int scratch_choose(struct staged_source *sources, size_t count, bool thorough,
                   struct progress *progress, struct scratch_choice *out, struct error *err)
{
    *out = (struct scratch_choice){0};
    int rc = staged_source_open_all(sources, count, err);
    for (const struct site *site = site_list(); !rc && site->pattern && (thorough || !out->chosen);
         site++) {
        struct site_candidate *candidate = &out->candidates[out->count];
        candidate->site = site;
        rc = examine(candidate, &out->stores[out->count++], sources, count, err);
        out->chosen = site_choose(out->candidates, out->count);
    }
    if (rc)
        return rc;
    explain(out, progress);
    return out->chosen ? 0 : refuse(out, sources, count, err);
}

void scratch_choice_free(struct scratch_choice *choice)
{
    for (size_t i = 0; i < choice->count; i++) {
        free(choice->candidates[i].dir);
        free(choice->candidates[i].exposed);
        name_list_free(&choice->stores[i]);
    }
    *choice = (struct scratch_choice){0};
}

struct own_path scratch_steady_store(const char *store)
{
    struct own_path dir = own_path_parent(store), steady = own_path("%s", store), existing;
    struct scratch_choice all = {0};
    struct error ignored; /* `store` will do */
    int rc = 0;
    if (!site_has_job_number(dir.text))
        return steady;
    for (const struct site *site = site_list(); !rc && site->pattern; site++, all.count++) {
        all.candidates[all.count].site = site;
        rc = inspect(&all.candidates[all.count], &all.stores[all.count], &existing, &ignored);
    }
    const struct site_candidate *found =
        rc ? NULL : site_choose_steady(all.candidates, all.count, dir.text);
    if (found && !copy_store_make(all.stores[found - all.candidates].items[0], &ignored))
        steady = own_path("%s", all.stores[found - all.candidates].items[0]);
    scratch_choice_free(&all);
    return steady;
}

/* Where we make a folder for each job, no later job would come across what an earlier one left. */
static int find_in_siblings(const struct site *site, char *dir, struct name_list *out,
                            struct error *err)
{
    const char *pattern = path_base(site->pattern);
    struct own_path prefix = own_path("%.*s", (int)strcspn(pattern, "$"), pattern);
    struct name_list siblings;
    struct error ignored; /* most clusters have no such place */
    int rc = 0;
    dir[path_dir_len(dir)] = '\0';
    (void)name_list_read(dir, prefix.text, &siblings, &ignored);
    for (size_t i = 0; !rc && i < siblings.count; i++)
        rc = copy_store_find(own_path_in(dir, siblings.items[i]).text, true, out, err);
    name_list_free(&siblings);
    return rc;
}

int scratch_stores(struct name_list *out, struct error *err)
{
    *out = (struct name_list){0};
    int rc = 0;
    for (const struct site *site = site_list(); !rc && site->pattern; site++) {
        char *dir;
        rc = site_expand(site, &dir, err);
        if (!rc && dir && *dir == '/')
            rc = site->traits == SITE_OURS ? find_in_siblings(site, dir, out, err)
                                           : copy_store_find(dir, true, out, err);
        free(dir);
    }
    return rc;
}
