/* The texts that decide how a command gets to a cluster: what `ssh -G` prints, and a job script. */
#include "fuzz.h"

#include "ssh/link/settings.h"
#include "sync/jobs/sbatch.h"

#include <string.h>

void fuzz_start(void)
{
    fuzz_seed_text("host sunbird\nhostname login\nport 22\npubkeyauthentication true\n"
                   "ciphers aes128-ctr,aes256-gcm@openssh.com\nidentityfile ~/a\nidentityfile b\n"
                   "serveraliveinterval 5\nserveralivecountmax 3\nconnecttimeout none\n");
    fuzz_seed_text("#!/bin/sh\n#SBATCH -J vit --out 'logs/%x %u/%j' # note\r\n"
                   "#SBATCH -D run --error=\"100%%/\\e\"\ntrue\n");
}

static void read_as_settings(const uint8_t *data, size_t bytes)
{
    struct settings settings = {.host = strdup("sunbird")};
    struct buf ciphers = {0};
    struct error err;
    buf_put(&settings.lines, data, bytes);
    if (!settings_parse(&settings, &err)) {
        (void)settings_beyond_libssh(&settings);
        settings_put_ciphers(&settings, &ciphers);
        fuzz_assert(ciphers.len <= strlen(settings_get(&settings, "ciphers")));
        uint64_t patience_s = keepalive_patience_s(settings_keepalive(&settings));
        fuzz_assert(patience_s && patience_s < 60 && settings_connect_timeout_s(&settings));
        for (const char *file = NULL; (file = settings_next(&settings, "identityfile", file));)
            fuzz_assert(!strchr(file, '\n'));
    }
    buf_free(&ciphers);
    settings_free(&settings);
}

static void read_as_script(const uint8_t *data, size_t bytes)
{
    struct log_dirs dirs;
    struct error err;
    fuzz_write("job.sh", data, bytes);
    fuzz_assert(!sbatch_log_dirs((const char *[]){"sbatch", "job.sh", NULL}, ".", "", "ada", NULL,
                                 &dirs, &err));
    for (size_t i = 0; i < dirs.count; i++)
        fuzz_assert(*dirs.items[i]);
    sbatch_log_dirs_free(&dirs);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    read_as_settings(data, bytes);
    read_as_script(data, bytes);
}
