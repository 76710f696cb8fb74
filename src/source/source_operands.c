/* Telling which of a command's operands are parts of one archive. */
#include "source/source_private.h"

#include "os/thread.h"

#include <stdlib.h>

struct operand_survey {
    const char *const *paths;
    const struct source_options *options;
    size_t *archives; /* for each path that is a part: a number that its archive's parts share */

    pthread_mutex_t lock; /* guards the rest */
    struct strmap known;  /* the same numbers, by device and inode */
    bool failed;
};

/* Gives the file `number` unless it has one, and returns the one that it has. */
static size_t number_of(struct operand_survey *survey, const char *path, size_t number)
{
    struct stat st;
    if (stat(path, &st) || !S_ISREG(st.st_mode))
        return 0;
    uint64_t key[] = {st.st_dev, st.st_ino};
    pthread_mutex_lock(&survey->lock);
    struct strmap_item *item = number ? strmap_add(&survey->known, (char *)key, sizeof key)
                                      : strmap_find(&survey->known, (char *)key, sizeof key);
    survey->failed |= number && !item;
    if (item)
        number = item->number = item->number ? item->number : number;
    pthread_mutex_unlock(&survey->lock);
    return number;
}

/* Whatever is wrong with a path is left for its opening to say. */
static int survey_one(void *context, size_t i, struct error *err)
{
    struct operand_survey *survey = context;
    struct split_parts parts = {0};
    size_t number = number_of(survey, survey->paths[i], 0);
    if (!number && !split_parts_find(survey->paths[i], survey->options, &parts, err) &&
        parts.count > 1) {
        number = number_of(survey, parts.parts[0].path, i + 1);
        for (size_t k = 1; k < parts.count; k++)
            number_of(survey, parts.parts[k].path, number);
    }
    survey->archives[i] = number;
    split_parts_free(&parts);
    return 0;
}

int source_drop_further_parts(const char **paths, size_t *count,
                              const struct source_options *options, struct error *err)
{
    if (*count < 2)
        return 0;
    struct operand_survey survey = {paths, options, calloc(*count, sizeof(size_t)),
                                    PTHREAD_MUTEX_INITIALIZER};
    bool *taken = calloc(*count + 1, sizeof *taken);
    bool failed = !taken || !survey.archives ||
                  thread_team_each(options->jobs, *count, survey_one, &survey, err) ||
                  survey.failed;
    size_t kept = 0;
    for (size_t i = 0; !failed && i < *count; i++) {
        size_t number = survey.archives[i];
        if (!number || !taken[number])
            paths[kept++] = paths[i];
        taken[number] = true;
    }
    *count = kept;
    free(taken);
    free(survey.archives);
    strmap_free(&survey.known);
    return failed ? error_set(err, ERR_NOMEM, "cannot open the sources") : 0;
}
