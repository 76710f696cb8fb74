/* Finds the --include patterns that match no member: beside others, a typing error would otherwise
 * just leave a part of the data out. */
#include "source/source_private.h"

#include "tree/ignore/rules.h"

#include <stdlib.h>
#include <string.h>

enum {
    MASK_BITS = 64
};

struct search {
    const char *const *patterns;
    size_t count;
    bool *matched; /* for each pattern */

    struct rules rules; /* of those that had not matched when this pass began */
    size_t *owners;     /* for each rule: its pattern */
    size_t owners_cap, left;
    struct buf path;
};

static int gather_rules(struct search *search, struct error *err)
{
    rules_free(&search->rules);
    search->left = 0;
    for (size_t i = 0; i < search->count; i++) {
        size_t rule = search->rules.count;
        if (search->matched[i])
            continue;
        if (rules_add_line(&search->rules, search->patterns[i], 0, NULL, err))
            return err->code;
        size_t *owners = array_grow(search->owners, &search->owners_cap, search->rules.count + 1,
                                    sizeof *owners);
        if (!owners)
            return error_set(err, ERR_NOMEM, "checking --include");
        for (search->owners = owners; rule < search->rules.count; rule++)
            owners[rule] = i;
        search->left++;
    }
    return 0;
}

static void try_path(struct search *search, const char *path, bool is_dir)
{
    const struct rule *rule = rules_match(&search->rules, path, is_dir);
    bool *matched = rule ? &search->matched[search->owners[rule - search->rules.items]] : NULL;
    if (matched && !*matched) {
        *matched = true;
        search->left--;
    }
}

/* Tries each member and the folders above it, in both spellings, as member_filter_test does. */
static int try_rows(struct search *search, const struct member_rows *list, bool wanted,
                    struct error *err)
{
    const char *last = "";
    for (size_t i = 0; search->left && i < list->count; i++) {
        const struct member_row *row = list->rows[i];
        if ((row->state == ROW_WANTED) != wanted)
            continue;
        const char *name = member_row_source_path(row);
        size_t tried = 0, top_len = strcspn(name, "/");
        while (name[tried] && name[tried] == last[tried])
            tried++;
        last = name;

        buf_clear(&search->path);
        buf_puts(&search->path, name);
        char *path = buf_text(&search->path);
        if (!path)
            return error_set(err, ERR_NOMEM, "checking --include");
        for (size_t end = strlen(name); end && end >= tried; end = path_dir_len(path)) {
            bool is_dir = name[end] || row->member.type == MEMBER_DIR;
            path[end] = '\0';
            try_path(search, path, is_dir);
            if (end > top_len)
                try_path(search, path + top_len + 1, is_dir);
        }
    }
    return 0;
}

/* One pattern can hide another, so the rest are tried again as long as that finds any. */
static int try_until_settled(struct search *search, const struct member_rows *list, bool wanted,
                             struct error *err)
{
    int rc;
    size_t before;
    do {
        rc = gather_rules(search, err);
        before = search->left;
        rc = rc ? rc : try_rows(search, list, wanted, err);
    } while (!rc && search->left && search->left < before);
    return rc;
}

/* '*.jpg' and '*.png' ask for files of either kind, so one of them will do. */
static bool has_matched_sibling(const struct search *search, const char *pattern)
{
    const char *base = path_base(pattern);
    size_t len = (size_t)(base - pattern) + 2;
    for (size_t i = 0; !strncmp(base, "*.", 2) && i < search->count; i++)
        if (search->matched[i] && !strncmp(search->patterns[i], pattern, len))
            return true;
    return false;
}

static int refuse(const char *pattern, const char *name, struct error *err)
{
    error_record(err, ERR_REFUSED, 0, "--include '%s' matches nothing in %s", pattern, name);
    return error_hint(err, "correct it or leave it out; hpcstage list names the members");
}

int source_match_includes(const struct source *source, uint64_t *unmatched, struct error *err)
{
    const struct source_options *options = source->settings.options;
    struct search search = {options->includes, .rules = {GLOB_GIT, "--include", .mends = true}};
    while (search.patterns && search.patterns[search.count])
        search.count++;
    /* A single pattern is covered by source_check_selection. */
    if (search.count < 2 || options->only || source->ruin)
        return 0;
    if (!(search.matched = calloc(search.count, sizeof *search.matched)))
        return error_set(err, ERR_NOMEM, "checking --include");
    for (size_t i = 0; i < search.count; i++)
        search.matched[i] = *search.patterns[i] == '!';

    /* The wanted members are fewer, and enough unless --exclude takes all that one matches. */
    int rc = try_until_settled(&search, &source->table.list, true, err);
    if (!rc && search.left && (options->excludes || options->strip_components))
        rc = try_until_settled(&search, &source->table.list, false, err);
    for (size_t i = 0; !rc && i < search.count; i++) {
        if (search.matched[i] || has_matched_sibling(&search, search.patterns[i]))
            continue;
        if (!options->is_shard && !options->has_company)
            rc = refuse(search.patterns[i], source->settings.name, err);
        else if (i < MASK_BITS)
            *unmatched |= (uint64_t)1 << i;
    }
    rules_free(&search.rules);
    buf_free(&search.path);
    free(search.owners);
    free(search.matched);
    return rc;
}

int source_check_includes(const struct source_options *options, const char *name,
                          uint64_t unmatched, struct error *err)
{
    for (size_t i = 0; i < MASK_BITS && options->includes && options->includes[i]; i++)
        if (unmatched >> i & 1)
            return refuse(options->includes[i], name, err);
    return 0;
}
