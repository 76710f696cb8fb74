#include "os/node/site.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const struct site named[] = {{"$HPCSTAGE_SCRATCH", SITE_NAMED | SITE_OURS}, {0}};

static const struct site conventions[SITES_MAX + 1] = {
    {"$SLURM_TMPDIR", SITE_CLEANED},                                    /* Alliance Canada */
    {"/local/scratch/$SLURM_JOB_USER/slrmtmp.$SLURM_JOBID", SITE_OURS}, /* Stanford SCG */
    {"/flash/scratch", 0},                                              /* Oxford BMRC */
    {"$L_SCRATCH_JOB", SITE_CLEANED},                                   /* Stanford Sherlock */
    {"$L_SCRATCH", SITE_CLEANED},
    {"$LOCAL_SCRATCH", SITE_CLEANED},                   /* CSC, CESGA */
    {"/lscratch/$SLURM_JOB_ID", SITE_CLEANED},          /* NIH Biowulf */
    {"/mnt/bb/$USER", SITE_CLEANED},                    /* OLCF */
    {"/scratch/$USER/job_$SLURM_JOB_ID", SITE_CLEANED}, /* SDSC Expanse */
    {"$LOCAL", SITE_CLEANED},                           /* PSC */
    {"$LOCALWORKDIR", SITE_CLEANED},                    /* US DoD */
    {"$PBS_JOBFS", SITE_CLEANED},                       /* NCI */
    {"$TMPDIR", 0},                                     /* EPFL, PBS, LSF, Grid Engine */
    {"/tmp", 0},
    {"/dev/shm", 0},
};

/* Two names for one thing, of which a job may have only one. */
static const char *const synonyms[][2] = {
    {"SLURM_JOBID", "SLURM_JOB_ID"},
    {"SLURM_JOB_USER", "USER"},
};

static const char *value_if_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static const char *value_of(const char *name)
{
    const char *value = value_if_set(name);
    for (size_t i = 0; !value && i < COUNT_OF(synonyms); i++)
        for (int side = 0; side < 2; side++)
            if (!strcmp(name, synonyms[i][side]))
                value = value_if_set(synonyms[i][!side]);
    return value;
}

const struct site *site_list(void)
{
    return value_if_set("HPCSTAGE_SCRATCH") ? named : conventions;
}

int site_expand(const struct site *site, char **out, struct error *err)
{
    struct own_path path = {""}, absolute;
    *out = NULL;
    for (const char *at = site->pattern; *at;) {
        bool is_variable = *at == '$';
        at += is_variable;
        size_t len = is_variable ? strspn(at, NAME_LETTERS) : strcspn(at, "$");
        struct own_path part = own_path("%.*s", (int)len, at), before = path;
        const char *value = is_variable ? value_of(part.text) : part.text;
        if (!value)
            return 0;
        path = own_path("%s%s", before.text, value);
        at += len;
    }
    /* A ~ that no shell expanded is no folder of the current one. */
    bool resolves = *path.text == '/' || (site->traits & SITE_NAMED && *path.text != '~');
    if (resolves && own_path_absolute(path.text, &absolute, err))
        return err->code;
    *out = strdup(resolves ? absolute.text : path.text);
    return *out ? 0 : error_set(err, ERR_NOMEM, "cannot look at %s", site->pattern);
}

enum site_flaw site_judge(const struct site_candidate *candidate)
{
    bool trusted = candidate->site->traits & SITE_NAMED;
    if (!candidate->dir)
        return FLAW_UNSET;
    if (candidate->dir[0] != '/')
        return FLAW_RELATIVE;
    if (candidate->sys)
        return FLAW_UNUSABLE;
    if (!trusted && !free_space_is_local(&candidate->space.fs))
        return FLAW_SHARED;
    if (!trusted && candidate->exposed)
        return FLAW_EXPOSED;
    if (candidate->taken)
        return FLAW_TAKEN;
    return free_space_judge(&candidate->space, &candidate->need) ? FLAW_SMALL : FLAW_NONE;
}

const struct site_candidate *site_choose(const struct site_candidate *candidates, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (site_judge(&candidates[i]) == FLAW_NONE)
            return &candidates[i];
    return NULL;
}

void site_explain(const struct site_candidate *candidate, struct buf *out)
{
    const struct fs_info *fs = &candidate->space.fs;
    buf_puts(out, candidate->site->pattern);
    if (candidate->dir && strcmp(candidate->dir, candidate->site->pattern))
        buf_printf(out, " (%s)", candidate->dir);
    buf_puts(out, ": ");

    switch (site_judge(candidate)) {
    case FLAW_UNSET:
        buf_puts(out, "not set");
        break;
    case FLAW_RELATIVE:
        buf_puts(out, "not an absolute path");
        break;
    case FLAW_UNUSABLE:
        if (candidate->sys == ENOENT)
            buf_puts(out, "does not exist");
        else
            buf_printf(out, "cannot be written: %s", strerror(candidate->sys));
        break;
    case FLAW_SHARED:
        buf_printf(out, "%s, which %s shared between nodes", fs->name,
                   fs->kind == FS_SHARED ? "is" : "may be");
        break;
    case FLAW_EXPOSED:
        buf_printf(out, "another user could swap the data, through %s", candidate->exposed);
        break;
    case FLAW_TAKEN:
        buf_puts(out, "other users have taken each name for a private folder");
        break;
    case FLAW_SMALL:
    case FLAW_NONE:
        buf_printf(out, "%s, %s", fs->name,
                   free_space_describe(&candidate->space, &candidate->need).text);
        break;
    }
}

bool site_has_job_number(const char *dir)
{
    static const char *const job_ids[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"};
    for (size_t i = 0; i < COUNT_OF(job_ids); i++)
        if (value_of(job_ids[i]) && strstr(dir, value_of(job_ids[i])))
            return true;
    return false;
}

bool site_is_cleaned(const struct site_candidate *candidate)
{
    /* A $TMPDIR that bears the job's number was made for the job, and goes with it. */
    return candidate->site->traits & SITE_CLEANED ||
           (!strcmp(candidate->site->pattern, "$TMPDIR") && site_has_job_number(candidate->dir));
}

const struct site_candidate *site_choose_steady(const struct site_candidate *candidates,
                                                size_t count, const char *dir)
{
    const struct site_candidate *ours = NULL;
    for (size_t i = 0; !ours && i < count; i++)
        if (site_judge(&candidates[i]) == FLAW_NONE && !strcmp(candidates[i].dir, dir))
            ours = &candidates[i];
    /* One disk may have a smaller quota for another of its folders. */
    for (const struct site_candidate *at = ours; at && at < candidates + count; at++)
        if (site_judge(at) == FLAW_NONE && at->device == ours->device &&
            at->space.fs.free_bytes >= ours->space.fs.free_bytes / 2 &&
            !site_has_job_number(at->dir))
            return at;
    return NULL;
}
