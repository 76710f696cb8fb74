#include "ssh/link/settings.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/process.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int ask_ssh(struct settings *settings, struct error *err)
{
    const char *with_file[] = {"ssh", "-TG", "-F", settings->config_file, "--", settings->host, 0};
    const char *plain[] = {"ssh", "-TG", "--", settings->host, NULL};
    struct buf errors = {0};
    int status;
    int rc = process_capture(settings->config_file ? with_file : plain, &settings->lines, &errors,
                             &status, err);
    if (rc && err->sys == ENOENT) {
        error_hint(err, "install OpenSSH's client (openssh-client)");
    } else if (!rc && status) {
        const char *cause = errors.len && buf_text(&errors) ? buf_text(&errors) : "ssh -G failed";
        rc = error_set(err, ERR_REMOTE, "cannot read the SSH settings for %s: %.*s", settings->host,
                       (int)strcspn(cause, "\r\n"), cause);
    }
    buf_free(&errors);
    return rc;
}

/* ssh puts the host and the user into the shell commands of ProxyCommand and Match exec, before 9.6
 * unchecked, and they may come from the .hpcsync of somebody else's repository. */
static bool is_plain_name(const char *host)
{
    for (const char *at = host; *at; at++) {
        if ((unsigned char)*at <= ' ' || strchr("'`\";&<>|(){}", *at))
            return false;
    }
    const char *user_end = strrchr(host, '@'), *name = user_end ? user_end + 1 : host;
    return *host != '-' && *name != '-' && !strpbrk(name, "$\\");
}

int settings_load(const char *host, const char *config_file, struct settings *out,
                  struct error *err)
{
    *out = (struct settings){.host = strdup(host)};
    if (!out->host || (config_file && !(out->config_file = strdup(config_file))))
        return error_set(err, ERR_NOMEM, "cannot read the SSH settings for %s", host);
    if (!is_plain_name(host))
        return error_set(err, ERR_USAGE, "'%s' is not a host's name", host);
    int rc = ask_ssh(out, err);
    return rc ? rc : settings_parse(out, err);
}

int settings_parse(struct settings *settings, struct error *err)
{
    char *text = buf_text(&settings->lines);
    if (!text)
        return error_set(err, ERR_NOMEM, "cannot read the SSH settings for %s", settings->host);

    /* Another file may give a jump host of the same name another address. */
    const char *file = settings->config_file ? settings->config_file : "";
    size_t alias_bytes = text_starts_with(text, "host ") ? strcspn(text, "\n") : 0;
    settings->digest =
        hash64(text + alias_bytes, settings->lines.len - alias_bytes) + hash64(file, strlen(file));
    for (size_t i = 0; i < settings->lines.len; i++)
        text[i] = text[i] == '\n' ? '\0' : text[i];
    if (!*settings_get(settings, "hostname"))
        return error_set(err, ERR_REMOTE, "ssh -G gave no host name for %s", settings->host);
    return 0;
}

void settings_free(struct settings *settings)
{
    free(settings->host);
    free(settings->config_file);
    buf_free(&settings->lines);
}

const char *settings_next(const struct settings *settings, const char *key, const char *previous)
{
    const char *first = (const char *)settings->lines.data, *end = first + settings->lines.len;
    size_t key_len = strlen(key);
    for (const char *line = previous ? previous + strlen(previous) + 1 : first; line < end;
         line += strlen(line) + 1) {
        if (!strncmp(line, key, key_len) && line[key_len] == ' ')
            return line + key_len + 1;
    }
    return NULL;
}

const char *settings_get(const struct settings *settings, const char *key)
{
    const char *value = settings_next(settings, key, NULL);
    return value ? value : "";
}

bool settings_on(const struct settings *settings, const char *key)
{
    const char *value = settings_get(settings, key);
    if (!strcmp(value, "false")) /* as a command, it forbids a connection */
        return text_ends_with(key, "command");
    return *value && strcmp(value, "none") && strcmp(value, "no");
}

unsigned settings_number(const struct settings *settings, const char *key)
{
    uint64_t number;
    return text_parse_number(settings_get(settings, key), &number) && number <= INT_MAX ? number
                                                                                        : 0;
}

bool settings_lists(const struct settings *settings, const char *key, const char *item)
{
    return text_lists(settings_get(settings, key), ',', item);
}

static bool differs(const struct settings *settings, const char *key, const char *usual)
{
    const char *value = settings_get(settings, key);
    return *value && strcmp(value, usual);
}

const char *settings_beyond_libssh(const struct settings *settings)
{
    static const struct {
        const char *key, *name;
    } beyond[] = {
        {"proxyjump", "ProxyJump"},
        {"proxycommand", "ProxyCommand"},
        {"certificatefile", "CertificateFile"},
        {"pkcs11provider", "PKCS11Provider"},
        {"knownhostscommand", "KnownHostsCommand"},
        {"revokedhostkeys", "RevokedHostKeys"},
        {"bindaddress", "BindAddress"},
        {"bindinterface", "BindInterface"},
        {"gssapidelegatecredentials", "GSSAPIDelegateCredentials"},
        {"gssapikeyexchange", "GSSAPIKeyExchange"},
        {"setenv", "SetEnv"},
    };
    for (size_t i = 0; i < COUNT_OF(beyond); i++) {
        if (settings_on(settings, beyond[i].key))
            return beyond[i].name;
    }
    if (!settings_on(settings, "pubkeyauthentication") ||
        settings_lists(settings, "pubkeyauthentication", "host-bound"))
        return "PubkeyAuthentication";
    /* The agent would ask once for each connection. */
    if (text_starts_with(settings_get(settings, "addkeystoagent"), "confirm"))
        return "AddKeysToAgent";
    if (settings_on(settings, "preferredauthentications") &&
        !text_starts_with(settings_get(settings, "preferredauthentications"), "publickey"))
        return "PreferredAuthentications";
    if (differs(settings, "requiredrsasize", "1024"))
        return "RequiredRSASize";
    return differs(settings, "rekeylimit", "0 0") ? "RekeyLimit" : NULL;
}

void settings_put_ciphers(const struct settings *settings, struct buf *out)
{
    const char *separator = "";
    for (int fast = 1; fast >= 0; fast--) {
        for (const char *at = settings_get(settings, "ciphers"); *at; at += *at == ',') {
            int len = (int)strcspn(at, ",");
            if ((text_starts_with(at, "aes128-gcm@") || text_starts_with(at, "aes256-gcm@")) ==
                fast) {
                buf_printf(out, "%s%.*s", separator, len, at);
                separator = ",";
            }
            at += len;
        }
    }
}

struct keepalive settings_keepalive(const struct settings *settings)
{
    struct keepalive ours = {.interval_s = 10, .count = 4};
    struct keepalive theirs = {settings_number(settings, "serveraliveinterval"),
                               settings_number(settings, "serveralivecountmax")};
    bool sooner = theirs.interval_s && theirs.count &&
                  keepalive_patience_s(theirs) < keepalive_patience_s(ours);
    return sooner ? theirs : ours;
}

uint64_t keepalive_patience_s(struct keepalive keepalive)
{
    return (uint64_t)keepalive.interval_s * (keepalive.count + 1);
}

unsigned settings_connect_timeout_s(const struct settings *settings)
{
    unsigned timeout_s = settings_number(settings, "connecttimeout");
    return timeout_s ? MIN_OF(timeout_s, 3600) : 30;
}

char *settings_expand_path(const char *path)
{
    struct passwd entry, *found = NULL;
    char strings[4096];
    if (text_starts_with(path, "~/") &&
        !getpwuid_r(getuid(), &entry, strings, sizeof strings, &found) && found)
        return text_format("%s%s", found->pw_dir, path + 1);
    return strdup(path);
}
