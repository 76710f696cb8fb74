/* Where files go: a folder on a host, or one on this machine. */
#pragma once

#include "base/error.h"

/* Zero-initialise it. */
struct remote {
    char *host; /* [user@]host; NULL for a local folder */
    char *dir;  /* absolute if local */
};

/* Whether the word has the form host:dir, as scp would judge it. */
bool remote_has_host(const char *word);
/* Whether it starts with "/", "./" or "../". */
bool remote_is_folder(const char *word);

/* Takes host:dir, or else a local path, relative to the absolute `base`. */
int remote_parse(const char *word, const char *base, struct remote *out, struct error *err);
/* The host without its user, or the local folder's name. It lives as long as the remote. */
const char *remote_name(const struct remote *remote);
/* As remote_parse reads it, with `dir` for the folder. To free; NULL without memory. */
char *remote_format(const struct remote *remote, const char *dir);
void remote_free(struct remote *remote);
