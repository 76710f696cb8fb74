#include "archive/member_filter.h"

#include "archive/read_settings.h"
#include "base/path.h"
#include "tree/ignore/selection.h"

#include <string.h>

typedef int add_pattern(struct selection *selection, const char *pattern, struct error *err);

static int build(const char *const *patterns, add_pattern *add, struct progress *progress,
                 struct selection **out, struct error *err)
{
    if (!patterns || !*patterns)
        return 0;
    int rc = selection_new(NULL, SELECTION_NO_FILES, progress, out, err);
    for (; !rc && *patterns; patterns++)
        rc = add(*out, *patterns, err);
    return rc;
}

int member_filter_init(struct member_filter *filter, const struct source_options *options,
                       struct progress *progress, struct error *err)
{
    *filter = (struct member_filter){.keep_mac_files = options->keep_mac_files};
    int rc = build(options->includes, selection_require, progress, &filter->includes, err);
    return rc ? rc : build(options->excludes, selection_exclude, progress, &filter->excludes, err);
}

void member_filter_free(struct member_filter *filter)
{
    selection_free(filter->includes);
    selection_free(filter->excludes);
}

/* Whether either spelling of the path gets the verdict `sought`. */
static int either(struct selection *selection, const char *path, bool is_dir, enum verdict sought,
                  bool *found, struct error *err)
{
    const char *slash = strchr(path, '/');
    enum verdict verdict;
    int rc = selection_test(selection, path, is_dir, &verdict, NULL, err);
    if (!rc && verdict != sought && slash)
        rc = selection_test(selection, slash + 1, is_dir, &verdict, NULL, err);
    *found = !rc && verdict == sought;
    return rc;
}

int member_filter_test(const struct member_filter *filter, const char *path, bool is_dir,
                       enum member_filter_verdict *verdict, struct error *err)
{
    bool excluded = false, included = true;
    int rc = 0;
    if (filter->excludes)
        rc = either(filter->excludes, path, is_dir, VERDICT_IGNORED, &excluded, err);
    if (!rc && !excluded && filter->includes)
        rc = either(filter->includes, path, is_dir, VERDICT_SELECTED, &included, err);

    /* Beside a single top folder, Finder's file would make that one of two. */
    if (!filter->keep_mac_files &&
        (path_is_mac_metadata(path, is_dir) || (!is_dir && !strcmp(path, ".DS_Store"))))
        *verdict = FILTER_MAC_FILE;
    else if (excluded)
        *verdict = FILTER_EXCLUDED;
    else
        *verdict = included ? FILTER_TAKEN : FILTER_NOT_INCLUDED;
    return rc;
}
