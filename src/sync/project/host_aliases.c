#include "sync/project/host_aliases.h"

#include "base/text.h"
#include "os/io.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CONFIG_MAX_BYTES ((size_t)1 << 20)
#define INCLUDE_MAX_DEPTH 4
#define SEPARATORS " \t=\""

static void read_file(const char *file, int depth, struct strmap *aliases);

/* As in ssh's Include, a relative pattern starts from ~/.ssh. */
static void read_matching(const char *pattern, int depth, struct strmap *aliases)
{
    char *full = text_format("%s%s", *pattern == '/' || *pattern == '~' ? "" : "~/.ssh/", pattern);
    glob_t found;
    if (full && depth < INCLUDE_MAX_DEPTH && !glob(full, GLOB_TILDE, NULL, &found)) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_file(found.gl_pathv[i], depth + 1, aliases);
        globfree(&found);
    }
    free(full);
}

static void read_file(const char *file, int depth, struct strmap *aliases)
{
    struct buf text = {0};
    struct error ignored;
    bool readable = !io_read_file(AT_FDCWD, file, CONFIG_MAX_BYTES, &text, &ignored) &&
                    !text_decode(&text, file, &ignored);
    for (char *rest = (char *)text.data, *line; readable && (line = text_next_line(&rest));) {
        char *position;
        const char *keyword = strtok_r(line, SEPARATORS, &position), *word;
        while (keyword && (word = strtok_r(NULL, SEPARATORS, &position)) && *word != '#') {
            if (!strcasecmp(keyword, "Host") && !strpbrk(word, "*?!"))
                strmap_add(aliases, word, strlen(word));
            else if (!strcasecmp(keyword, "Include"))
                read_matching(word, depth, aliases);
        }
    }
    buf_free(&text);
}

void host_aliases_read(const char *ssh_config, struct strmap *aliases)
{
    if (ssh_config)
        read_file(ssh_config, 0, aliases);
    else
        read_matching("config", 0, aliases);
}
