/* hpcstage: its commands and options. */
#include "base/buf.h"
#include "stage/cmd/stage_commands.h"
#include "stage/job/stage_args.h"

#include <stdio.h>
#include <string.h>

static const struct cli_command commands[] = {
    {"pack", "DIR|ARCHIVE", "turn a folder or any archive into a pack",
     "A pack is a .tar.zst with an index: tar reads it, and hpcstage reads it in parallel.\n"
     "A folder is taken whole, less what its .hpcignore and the flags leave out.\n"
     "\n"
     "  hpcstage pack imagenet\n"
     "  hpcstage pack ILSVRC2012_img_train.tar --nested -o train.tar.zst\n",
     1, 1, false, hpcstage_pack, "the output is named with -o, as in hpcstage pack DIR -o OUT"},
    {"extract", "SOURCE...", "stage data on this node, and print each data set's path",
     "SOURCE is a pack, a tar, a zip, 7z or RAR, split parts, a folder, a file, or - for stdin.\n"
     "Without -C it goes to the node's scratch, where tasks and jobs share one copy. The data\n"
     "appears whole or not at all. In the batch script of a multi-node job, every node gets it.\n"
     "\n"
     "  DATA=$(hpcstage extract /project/imagenet.tar.zst) || exit\n"
     "  hpcstage extract coco.zip -C data --include 'val2017/'\n",
     1, CLI_MANY, false, hpcstage_extract},
    {"run", "[SOURCE...] -- CMD...", "stage data, run a command, bring its results back",
     "CMD starts once. In its arguments {} stands for the data set's path, or {1}, {2} for\n"
     "several, and {{}} for {} itself; $HPCSTAGE_DATA has the path too. Signals are passed on.\n"
     "Files that CMD writes there are moved to a new folder in this one, NAME-output.\n"
     "With --out, {out} and $HPCSTAGE_OUT are a folder on the node that starts as a copy of DIR.\n"
     "Finished files and logs go back while CMD runs, and the rest when it ends.\n"
     "The exit status is CMD's; 125 if it could not be started, 1 if results are left on the "
     "node.\n"
     "\n"
     "  hpcstage run /project/imagenet.tar.zst -- python train.py --data {}/train\n"
     "  hpcstage run train.tar.gz val.zip -- srun python train.py {1} {2}\n"
     "  hpcstage run set.tar.zst --out runs/a -- python train.py --data {} --out {out}\n",
     0, CLI_MANY, true, hpcstage_run},
    {"scratch", "[SOURCE...]", "print the folder that data would be staged in",
     "With -v it says why, for each place that it tried. Sources count for their size.\n"
     "Set HPCSTAGE_SCRATCH to choose the folder yourself.\n"
     "\n"
     "  srun hpcstage scratch -v /project/imagenet.tar.zst\n",
     0, CLI_MANY, false, hpcstage_scratch},
    {"clean", "", "remove staged data that no live job holds",
     "The caller is done with what it extracted; other jobs and tasks keep their data.\n"
     "Files written in a copy are first moved to where its extract or run was started.\n"
     "Results that a run with --out has left are first delivered.\n"
     "Folders that were named with -C are never touched.\n"
     "\n"
     "  trap 'hpcstage clean' EXIT\n",
     0, 0, false, hpcstage_clean},
    {"list", "ARCHIVE", "name the members that extract would write",
     "With -v, each line also has the type, mode, size and time.\n"
     "\n"
     "  hpcstage list imagenet.tar.zst --include '*.txt'\n",
     1, 1, false, hpcstage_list},
    {"info", "ARCHIVE", "show an archive's kind and totals",
     "For a pack this reads only the root of its index.\n"
     "\n"
     "  hpcstage info imagenet.tar.zst --json\n",
     1, 1, false, hpcstage_info},
    {"verify", "ARCHIVE", "read everything, and name the damaged members",
     "Nothing is written. The exit status is 1 if anything is damaged.\n"
     "\n"
     "  hpcstage verify imagenet.tar.zst\n",
     1, 1, false, hpcstage_verify},
    {"cat", "ARCHIVE MEMBER", "write one member to standard output",
     "MEMBER is a name as `list` prints it.\n"
     "\n"
     "  hpcstage cat imagenet.tar.zst imagenet/labels.txt\n",
     2, 2, false, hpcstage_cat},
    {0},
};

#define AT(member) offsetof(struct stage_args, member)
#define CHOOSING "pack extract run scratch list"

static const struct cli_option options[] = {
    {'o', "output", "FILE", "where to write the pack (default: NAME.tar.zst)", CLI_TEXT, AT(output),
     "pack"},
    {0, "level", "N", "zstd level, up to 19 (default 3); 0 stores everything", CLI_NUMBER,
     AT(level), "pack", 0, PACK_LEVEL_MAX},
    {'C', "directory", "DIR", "extract into DIR, as tar would, and not into scratch", CLI_TEXT,
     AT(directory), "extract"},
    {0, "restage", NULL, "extract again, even if a whole copy is there", CLI_FLAG, AT(restage),
     "extract run"},
    {0, "out", "DIR", "bring what CMD writes in {out} to DIR, or into a NAME.tar.zst", CLI_TEXT,
     AT(out), "run"},
    {0, "merge", NULL, "make one data set of all the sources, such as shards", CLI_FLAG, AT(merge),
     "extract run scratch"},
    {0, "keep", NULL, "leave the copy for later jobs", CLI_FLAG, AT(keep), "run"},
    {0, "force", NULL, "give up results that cannot be moved off the node", CLI_FLAG, AT(force),
     "clean"},
    {0, "this-node", NULL, "leave out the job's other nodes", CLI_FLAG, AT(this_node),
     "extract run clean"},
    {0, "include", "PAT", "take only what matches git's pattern (in hpcsync: also that)", CLI_LIST,
     AT(includes), CHOOSING},
    {0, "exclude", "PAT", "leave out members that match", CLI_LIST, AT(excludes), CHOOSING},
    {0, "strip-components", "N", "drop the first N folders of each name", CLI_NUMBER,
     AT(strip_components), CHOOSING, 0, PATH_MAX_BYTES},
    {0, "nested", NULL, "unpack inner archives too: a.tar into a/", CLI_FLAG, AT(nested),
     CHOOSING " info verify cat"},
    {0, "name-encoding", "NAME", "the code page of a zip's or RAR's names: GBK, CP932, CP949, ...",
     CLI_TEXT, AT(name_encoding), CHOOSING " info verify cat"},
    {0, "keep-mac-files", NULL, "keep __MACOSX/, ._* and /.DS_Store", CLI_FLAG, AT(keep_mac_files),
     CHOOSING},
    {0, "keep-lfs-pointers", NULL, "take Git LFS pointers as they are", CLI_FLAG,
     AT(keep_lfs_pointers), "pack extract run"},
    {0, "salvage", NULL, "take what is intact in a damaged pack or zip, and exit 1", CLI_FLAG,
     AT(salvage), "extract list"},
    {'L', "follow-links", NULL, "follow every symlink in a source folder", CLI_FLAG,
     AT(follow_links), CHOOSING},
    {0, "keep-links", NULL, "follow none, not even those that lead out of the folder", CLI_FLAG,
     AT(keep_links), CHOOSING},
    {'0', "null", NULL, "end each name with NUL", CLI_FLAG, AT(nul), "list"},
    {0},
};

#define TAR_X "tar -xf is hpcstage extract ARCHIVE -C DIR; without -C it goes to the node's scratch"
#define TAR_C "tar -cf is hpcstage pack DIR -o OUT.tar.zst"
#define TAR_T "tar -tf is hpcstage list ARCHIVE"

/* Words that are typed from habit. Each stands between spaces. */
static const struct {
    const char *words, *advice;
} habits[] = {
    {" stage ", "hpcstage extract stages data, and hpcstage run also runs a command on it"},
    {" -x --extract unpack untar unzip ", TAR_X},
    {" create --create ", TAR_C},
    {" ls --list ", TAR_T},
    {" -z -zf --gzip --zstd --xz ",
     "leave it out: an archive's content tells its compression, and a pack is always zstd"},
    {" -f --file ", "an archive is named without -f, and pack's output with -o"},
    {" --no-same-owner --no-same-permissions ",
     "leave it out: files are always yours, and the umask applies"},
};

static const char *advise(const char *word)
{
    char spaced[32];
    snprintf(spaced, sizeof spaced, " %s ", word);
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (strstr(habits[i].words, spaced))
            return habits[i].advice;

    /* Without the f, a -c is more likely part of a command that lacks its "--". */
    const char *letters = word + (word[0] == '-'), *mode = strpbrk(letters, "xct");
    if (mode && strchr(letters, 'f') && !letters[strspn(letters, "xctvfzjJap")])
        return *mode == 'x' ? TAR_X : *mode == 'c' ? TAR_C : TAR_T;
    return word[0] != '-' && strpbrk(word, "./")
               ? "a command comes first, as in hpcstage extract ARCHIVE"
               : NULL;
}

static const struct cli_program program = {
    .name = "hpcstage",
    .summary = "Pack data sets, and stage them on a compute node's own disk.",
    .examples = "  hpcstage pack imagenet\n"
                "  hpcstage run imagenet.tar.zst -- python train.py --data {}/train\n"
                "  DATA=$(hpcstage extract imagenet.tar.zst) || exit\n",
    .commands = commands,
    .options = options,
    .advise = advise,
};

int main(int argc, char **argv)
{
    struct stage_args args = {.level = PACK_LEVEL_DEFAULT};
    return cli_main(&program, &args.cli, argc, argv);
}
