/* hpcsync: its commands and options. */
#include "archive/pack/pack_writer.h"
#include "sync/cmd/remote_completion.h"
#include "sync/project/sync_args.h"

#include <string.h>

#define REMOTE_HELP                                                                          \
    "REMOTE is a name from .hpcsync, [user@]host:dir, a local folder (starting with /, ./\n" \
    "or ../), or a bare host, which means ~/<the project folder's name> there.\n"            \
    "Leave it out where .hpcsync has one remote, or names a `default`.\n"

static const struct cli_command commands[] = {
    {"push", "[REMOTE] [PATH...]", "send the project, or only these paths",
     REMOTE_HELP "A file that has changed there is a conflict, and stays unless you give --force.\n"
                 "One that came by a pull, and that git does not track, is left to the far side.\n"
                 "A file that git tracked and that is gone here is moved to the trash there.\n\n"
                 "Examples:\n"
                 "  hpcsync push sunbird\n"
                 "  hpcsync push -n sunbird:/scratch/me/vit\n"
                 "  hpcsync push sunbird configs/ train.py\n",
     0, CLI_MANY, .run = command_push},
    {"pull", "[REMOTE] [PATH...]", "fetch the project, or only these paths",
     REMOTE_HELP "A PATH that is ignored is fetched whole. Files that changed only here are kept.\n"
                 "In quotes, a PATH may have the wildcards *, ?, [...] and **.\n\n"
                 "Examples:\n"
                 "  hpcsync pull results/\n"
                 "  hpcsync pull --job 4711 --into runs/a\n"
                 "  hpcsync pull 'runs/*/best.pt' --into /tmp/best\n"
                 "  hpcsync pull sunbird --no-ignore --exclude '*.ckpt' runs/\n",
     0, CLI_MANY, .run = command_pull},
    {"status", "[REMOTE] [PATH...]", "show what differs, and on which side it changed",
     REMOTE_HELP "\nExample:\n  hpcsync status sunbird\n", 0, CLI_MANY, .run = command_status},
    {"diff", "[REMOTE] [PATH...]", "show the lines that differ, as a unified diff",
     REMOTE_HELP "a/ is the remote and b/ is local. A file that only the remote ever had is shown\n"
                 "if you name it.\n\n"
                 "Example:\n  hpcsync diff train.py\n",
     0, CLI_MANY, .run = command_diff},
    {"watch", "[REMOTE]", "push on every save, over one connection",
     REMOTE_HELP "\nExample:\n  hpcsync watch sunbird\n", 0, 1, .run = command_watch},
    {"run", "[REMOTE] -- CMD...", "push, then run CMD in the matching folder there",
     REMOTE_HELP "CMD starts only when your files there match, job output aside. The exit status\n"
                 "is CMD's, or 125 if it was not started.\n\n"
                 "Examples:\n"
                 "  hpcsync run sunbird -- sbatch job.sh\n"
                 "  hpcsync run --no-push sunbird -- squeue --me\n",
     0, 1, .runs_command = true, .run = command_run},
    {"submit", "[REMOTE] [--] SBATCH_ARG...", "push, freeze the files for one job, and run sbatch",
     REMOTE_HELP
     "The job gets a folder of its own there, which no later push changes. Its id is all\n"
     "that goes to stdout. Put -- before the words for sbatch if any starts with a dash.\n\n"
     "Examples:\n"
     "  hpcsync submit job.sh\n"
     "  hpcsync submit sunbird -- --time=4:00:00 --array=0-9 job.sh --lr 3e-4\n",
     1, CLI_MANY, .run = command_submit},
    {"jobs", "[REMOTE]", "list the project's jobs, and how they ended",
     REMOTE_HELP "\nExamples:\n  hpcsync jobs\n  hpcsync jobs --clean\n", 0, 1,
     .run = command_jobs},
    {"logs", "[REMOTE] [JOB]", "print the logs of a job, or of the latest one",
     REMOTE_HELP
     "It waits for a job that has not started. With -f it goes on until the job ends, and\n"
     "exits 0 only if that succeeded. 4711_3 is one task of an array.\n\n"
     "Example:\n  hpcsync logs -f\n",
     0, 2, .run = command_logs},
    {"cancel", "[REMOTE] JOB...", "cancel jobs of this project",
     REMOTE_HELP "\nExample:\n  hpcsync cancel 4711 4712_3\n", 1, CLI_MANY, .run = command_cancel},
    {"copy", "SRC... DEST", "copy files or folders outside a project, either way",
     "Each SRC goes into the folder DEST under its own name. For a single file, DEST may be\n"
     "its new name. One side may be host:path, and a SRC in quotes may have wildcards. No\n"
     "ignore file is read. With --pack, each SRC arrives as hpcstage pack would make it,\n"
     "under its own .hpcignore.\n\n"
     "Examples:\n"
     "  hpcsync copy imagenet.tar.zst sunbird:/project/data/\n"
     "  hpcsync copy --pack imagenet/ sunbird:/project/data/\n"
     "  hpcsync copy sunbird:runs/42/last.ckpt best.ckpt\n",
     2, CLI_MANY, .run = command_copy},
    {"trash", "list|restore|empty [REMOTE] [PATH]",
     "show, bring back or remove what syncs displaced",
     "Without REMOTE it is the trash of the project here. restore brings back the latest\n"
     "version of each file in PATH, or without one all that the last sync displaced. What is\n"
     "in its way goes to the trash. empty removes for good.\n\n"
     "Examples:\n"
     "  hpcsync trash list sunbird\n"
     "  hpcsync trash restore train.py --from 2026-03-14\n",
     1, 3, .run = command_trash, .on_extra = "a wildcard goes in quotes"},
    {"init", "HOST:DIR", "record a remote in .hpcsync, named after the host",
     "Examples:\n"
     "  hpcsync init sunbird:/scratch/me/vit\n"
     "  hpcsync init me@login.example.org:vit --name cluster\n",
     1, 1, .run = command_init},
    {"ls", "[PATH...]", "list the files that a push selects",
     "Example:\n  hpcsync ls -0 | xargs -0 du -ch\n", 0, CLI_MANY, .run = command_ls},
    {"check-ignore", "PATH...", "show which rule, in which file and line, decides",
     "Example:\n  hpcsync check-ignore data/train.csv\n", 1, CLI_MANY, .run = command_check_ignore},
    {"install", "[REMOTE]", "put a static hpcstage in ~/.local/bin there",
     "Example:\n  hpcsync install sunbird\n", 0, 1, .run = command_install},
    {0},
};

#define ON_JOBS " jobs logs cancel"
#define TRANSFERRING "push pull watch run copy"
#define WRITING TRANSFERRING " submit"
#define SYNCING WRITING " status diff"
#define SELECTING SYNCING " ls check-ignore"
#define IN_PROJECT "push pull status diff watch run ls check-ignore submit"
#define AT(member) offsetof(struct sync_args, member)

static const struct cli_option options[] = {
    {'C', "directory", "DIR", "the project's root", CLI_TEXT, AT(root),
     IN_PROJECT ON_JOBS " init install trash"},
    {'F', NULL, "FILE", "ssh's configuration file", CLI_TEXT, AT(ssh_config),
     SYNCING ON_JOBS " install trash"},
    {'n', "dry-run", NULL, "list what would be done, and change nothing", CLI_FLAG, AT(dry_run),
     WRITING " jobs cancel"
             " trash"},
    {0, "checksum", NULL, "hash every file, even one that looks untouched", CLI_FLAG, AT(checksum),
     SYNCING},
    {0, "bwlimit", "RATE", "use at most RATE bytes a second, as in 5M", CLI_TEXT, AT(bwlimit),
     WRITING},
    {0, "delete", NULL, "remove what a sync sent and the source no longer has", CLI_FLAG,
     AT(delete_all), WRITING},
    {0, "max-delete", "N", "remove up to N files, or else none (default: half of them)", CLI_NUMBER,
     AT(max_delete), WRITING, 0, INT64_MAX},
    {0, "no-trash", NULL, "keep no copy of what is removed or replaced", CLI_FLAG, AT(no_trash),
     WRITING},
    {0, "force", NULL, "overwrite files that changed at the destination", CLI_FLAG, AT(force),
     WRITING},
    {0, "into", "DIR", "fetch into DIR, in place of the project's root", CLI_TEXT, AT(into),
     "pull"},
    {0, "max-size", "SIZE", "leave out files over SIZE, as in 100M, and name them", CLI_TEXT,
     AT(max_size), TRANSFERRING " diff"},
    {0, "job", "JOB", "fetch what this job made, and none of its frozen files", CLI_TEXT, AT(job),
     "pull"},
    {0, "job", "JOB", "compare with the files that were frozen for this job", CLI_TEXT, AT(job),
     "diff"},
    {'f', "follow", NULL, "go on until the job ends", CLI_FLAG, AT(follow), "logs"},
    {0, "clean", NULL, "remove the folders of ended jobs that have nothing unfetched", CLI_FLAG,
     AT(clean), "jobs"},
    {0, "no-push", NULL, "run CMD on whatever is there", CLI_FLAG, AT(no_push), "run"},
    {0, "exclude", "PATTERN", "leave out what matches, as in .gitignore", CLI_LIST, AT(exclude),
     SELECTING},
    {0, "include", "PATTERN", "also take what matches, even if ignored (in hpcstage: only that)",
     CLI_LIST, AT(include), SELECTING},
    {0, "exclude-from", "FILE", "read rules in rsync's language", CLI_LIST, AT(exclude_from),
     SELECTING},
    {0, "no-ignore", NULL, "read no ignore file", CLI_FLAG, AT(no_ignore), IN_PROJECT},
    {0, "transport", "KIND", "auto, libssh or openssh", CLI_TEXT, AT(transport),
     SYNCING ON_JOBS " install trash"},
    {0, "no-agent", NULL, "use SFTP, and run nothing of ours there", CLI_FLAG, AT(no_agent),
     SYNCING " trash"},
    {0, "connections", "N", "use up to N connections or channels for bulk data (default: 8)",
     CLI_NUMBER, AT(connections), WRITING, 1, 16},
    {0, "pack", NULL, "send each SRC as SRC.tar.zst, packing it on the way", CLI_FLAG, AT(pack),
     "copy"},
    {0, "level", "N", "with --pack: zstd level, up to 19 (default 3)", CLI_NUMBER, AT(level),
     "copy", 0, PACK_LEVEL_MAX},
    {'L', "follow-links", NULL, "with --pack: follow every link", CLI_FLAG, AT(follow_links),
     "copy"},
    {0, "keep-links", NULL, "with --pack: keep even links that lead out of SRC", CLI_FLAG,
     AT(keep_links), "copy"},
    {0, "keep-lfs-pointers", NULL, "with --pack: take Git LFS pointers as they are", CLI_FLAG,
     AT(keep_lfs_pointers), "copy"},
    {0, "from", "TIME", "only what was displaced at a TIME that starts so", CLI_TEXT,
     AT(trash_time), "trash"},
    {0, "name", "NAME", "call the remote NAME", CLI_TEXT, AT(name), "init"},
    {'0', "null", NULL, "end each name with NUL", CLI_FLAG, AT(nul), "ls"},
    {0},
};

static bool is_among(const char *word, const char *const *flags)
{
    size_t len = strcspn(word, "=");
    while (*flags && (strncmp(word, *flags, len) || (*flags)[len]))
        flags++;
    return *flags != NULL;
}

#define AMONG(word, ...) is_among(word, (const char *const[]){__VA_ARGS__, NULL})

/* For the habits of rsync and scp. */
static const char *advise(const char *word)
{
    if (AMONG(word, "-u", "--update", "--ignore-existing"))
        return "a file that changed at the destination is never overwritten without --force";
    if (AMONG(word, "-c"))
        return "that is --checksum here";
    if (AMONG(word, "-i", "--itemize-changes", "--stats"))
        return "-v lists each change, and --json gives the figures";
    if (AMONG(word, "-L", "--copy-links"))
        return "links travel as links, except that one to a folder is followed if you name it";
    if (AMONG(word, "--filter", "--files-from", "--include-from", "--cvs-exclude"))
        return "put the rules in .rsyncignore or .gitignore, or name each PATH";
    if (AMONG(word, "--delete-after", "--delete-before", "--delete-during", "--del"))
        return "that is --delete here";
    if (AMONG(word, "sync", "put", "upload", "get", "fetch", "download"))
        return "hpcsync push sends the project, and hpcsync pull fetches it";
    if (AMONG(word, "-n"))
        return NULL; /* ours, though not this command's */
    if (AMONG(word, "-e", "--rsh", "-p", "--port"))
        return "put ssh's settings in ~/.ssh/config, or in a file that -F names";
    bool letters = word[0] == '-' && word[1] && !word[1 + strspn(word + 1, "avzrPhltpuncie")];
    if (letters || AMONG(word, "--archive", "--recursive", "--times", "--perms", "--links",
                         "--compress", "--partial", "--progress", "--info", "--human-readable"))
        return "hpcsync always recurses, keeps times and modes, compresses, resumes and shows "
               "progress: leave it out, as in hpcsync push HOST:DIR";
    if (word[0] != '-' && (strpbrk(word, "/:") || !strcmp(word, ".")))
        return "a command comes first, as in hpcsync push HOST:DIR or hpcsync copy SRC HOST:DIR";
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct cli_program program = {
        .name = "hpcsync",
        .summary = "Keep a project in step between this machine and a cluster, and lose nothing.",
        .examples = "  hpcsync init sunbird:/scratch/me/vit\n"
                    "  hpcsync submit job.sh\n"
                    "  hpcsync logs -f\n"
                    "  hpcsync pull --job 4711\n",
        .commands = commands,
        .options = options,
        .advise = advise,
        .complete = sync_complete,
    };
    struct sync_args args = {.max_delete = -1, .connections = 8, .level = -1};
    return cli_main(&program, &args.cli, argc, argv);
}
