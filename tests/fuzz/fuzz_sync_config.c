/* The .hpcsync file. */
#include "fuzz.h"

#include "sync/project/project_file.h"
#include "sync/project/remote.h"

#include <string.h>

void fuzz_start(void)
{
    fuzz_seed_text("# note\nremote sunbird = me@sunbird:~/vit # here\npersist = 600\n");
    fuzz_seed_text("\xef\xbb\xbfREMOTE\tsix=u@[::1]:/a b/\r\n; note\r\nremote\xc2\xa0m = ../x\r\n");
    fuzz_seed("\xff\xfep\0e\0r\0s\0i\0s\0t\0=\0\x30\0", 20);
}

static int parse(const void *data, size_t bytes, struct project_file *out)
{
    struct buf saved = {0};
    struct error err;
    buf_put(&saved, data, bytes);
    int rc = project_file_parse(&saved, PROJECT_FILE_NAME, out, &err);
    fuzz_assert(!rc || strstr(err.message, PROJECT_FILE_NAME));
    buf_free(&saved);
    return rc;
}

/* What was accepted can be used, and ssh cannot take its host for an option. */
static void check_remote(const struct project_file *file, const struct named_remote *named)
{
    struct remote remote = {0};
    struct error err;
    fuzz_assert(project_file_find(file, named->name) == named);
    fuzz_assert(!remote_parse(named->place, "/project", &remote, &err));
    fuzz_assert(remote.host ? *remote.host && *remote.host != '-' && *remote.dir
                            : *remote.dir == '/');
    remote_free(&remote);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    struct project_file file = {0};
    if (!parse(data, bytes, &file))
        for (const struct named_remote *named = file.remotes; named; named = named->next)
            check_remote(&file, named);
    project_file_free(&file);
}
