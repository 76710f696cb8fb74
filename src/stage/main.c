/* hpcstage: its commands and options. */
#include "stage/archive_commands.h"
#include "stage/args.h"

static const struct cli_command commands[] = {
    {"pack", "DIR|ARCHIVE", "turn a folder or any archive into a pack",
     "A pack is a .tar.zst with an index: tar reads it, and hpcstage reads it in parallel.\n"
     "A folder is taken whole, less what its .hpcignore and the flags leave out.\n"
     "\n"
     "  hpcstage pack imagenet\n"
     "  hpcstage pack ILSVRC2012_img_train.tar --nested -o train.tar.zst\n",
     1, 1, false, command_pack},
    {"list", "ARCHIVE", "name the members that extract would write",
     "With -v, each line also has the type, mode, size and time.\n"
     "\n"
     "  hpcstage list imagenet.tar.zst --include '*.txt'\n",
     1, 1, false, command_list},
    {"info", "ARCHIVE", "show an archive's kind and totals",
     "For a pack this reads only the root of its index.\n"
     "\n"
     "  hpcstage info imagenet.tar.zst --json\n",
     1, 1, false, command_info},
    {"verify", "ARCHIVE", "read everything, and name the damaged members",
     "Nothing is written. The exit status is 1 if anything is damaged.\n"
     "\n"
     "  hpcstage verify imagenet.tar.zst\n",
     1, 1, false, command_verify},
    {"cat", "ARCHIVE MEMBER", "write one member to standard output",
     "MEMBER is a name as `list` prints it.\n"
     "\n"
     "  hpcstage cat imagenet.tar.zst imagenet/labels.txt\n",
     2, 2, false, command_cat},
    {0},
};

#define AT(member) offsetof(struct stage_args, member)
#define CHOOSING "pack extract run list"

static const struct cli_option options[] = {
    {'o', "output", "FILE", "where to write the pack (default: NAME.tar.zst)", CLI_TEXT, AT(output),
     "pack"},
    {0, "level", "N", "zstd level, up to 19 (default 3); 0 stores everything", CLI_NUMBER,
     AT(level), "pack", 0, PACK_LEVEL_MAX},
    {0, "include", "PAT", "take only members that match (git's patterns)", CLI_LIST, AT(includes),
     CHOOSING},
    {0, "exclude", "PAT", "leave out members that match", CLI_LIST, AT(excludes), CHOOSING},
    {0, "strip-components", "N", "drop the first N folders of each name", CLI_NUMBER,
     AT(strip_components), CHOOSING, 0, PATH_MAX_BYTES},
    {0, "nested", NULL, "unpack inner archives too: a.tar into a/", CLI_FLAG, AT(nested),
     CHOOSING " info verify cat"},
    {0, "keep-mac-files", NULL, "keep __MACOSX/ and ._* files", CLI_FLAG, AT(keep_mac_files),
     CHOOSING},
    {0, "salvage", NULL, "take what is intact in a damaged archive, and exit 1", CLI_FLAG,
     AT(salvage), "extract list"},
    {'L', "follow-links", NULL, "follow the symlinks in a source folder", CLI_FLAG,
     AT(follow_links), CHOOSING},
    {'0', "null", NULL, "end each name with NUL", CLI_FLAG, AT(nul), "list"},
    {0},
};

static const struct cli_program program = {
    .name = "hpcstage",
    .summary = "Pack data sets, and stage them on a compute node's own disk.",
    .examples = "  hpcstage pack imagenet\n"
                "  hpcstage verify imagenet.tar.zst\n",
    .commands = commands,
    .options = options,
};

int main(int argc, char **argv)
{
    struct stage_args args = {.level = PACK_LEVEL_DEFAULT};
    return cli_main(&program, &args.cli, argc, argv);
}
