#include "sync/project/remote.h"

#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* The colon that ends the host, which may be an IPv6 address in brackets. */
static const char *find_colon(const char *word)
{
    bool bracketed = false;
    for (const char *at = word; *at && *at != '/'; at++) {
        if (*at == ':' && !bracketed)
            return at;
        bracketed = *at == '[' || (bracketed && *at != ']');
    }
    return NULL;
}

bool remote_has_host(const char *word)
{
    return find_colon(word) != NULL;
}

bool remote_is_folder(const char *word)
{
    return word[0] == '/' || path_within(word, ".") || path_within(word, "..");
}

static void drop_brackets(char *host)
{
    char *end = host;
    for (; *host; host++)
        if (*host != '[' && *host != ']')
            *end++ = *host;
    *end = '\0';
}

static int check_host(const struct remote *remote, const char *word, struct error *err)
{
    const char *name = remote_name(remote);
    bool valid = *name && *name != '-' && remote->host[0] != '-' && remote->host[0] != '@';
    for (const char *at = remote->host; *at; at++)
        valid &= (unsigned char)*at > ' ';
    if (!valid)
        return error_set(err, ERR_USAGE, "'%s' does not start with a host's name", word);
    if (remote->dir[0])
        return 0;
    error_record(err, ERR_REFUSED, 0, "'%s' has an empty path", word);
    return error_hint(err, "name a folder, as in %s~/project", word);
}

int remote_parse(const char *word, const char *base, struct remote *out, struct error *err)
{
    if (!*word)
        return error_set(err, ERR_REFUSED, "an empty path names no folder");
    const char *colon = find_colon(word);
    if (colon) {
        out->host = strndup(word, colon - word);
        out->dir = strdup(colon + 1);
    } else {
        out->dir = word[0] == '/' ? strdup(word) : text_format("%s/%s", base, word);
    }
    if (!out->dir || (colon && !out->host))
        return error_set(err, ERR_NOMEM, "cannot use %s", word);
    for (size_t len = strlen(out->dir); len > 1 && out->dir[len - 1] == '/';)
        out->dir[--len] = '\0';
    if (!colon)
        return 0;
    drop_brackets(out->host);
    return check_host(out, word, err);
}

const char *remote_name(const struct remote *remote)
{
    if (!remote->host)
        return path_base(remote->dir);
    const char *at = strrchr(remote->host, '@');
    return at ? at + 1 : remote->host;
}

char *remote_format(const struct remote *remote, const char *dir)
{
    if (!remote->host)
        return strdup(dir);
    const char *name = remote_name(remote);
    if (!strchr(name, ':'))
        return text_format("%s:%s", remote->host, dir);
    return text_format("%.*s[%s]:%s", (int)(name - remote->host), remote->host, name, dir);
}

void remote_free(struct remote *remote)
{
    free(remote->host);
    free(remote->dir);
    *remote = (struct remote){0};
}
