/* One host's settings, as the system ssh resolves them. libssh's own parser disagrees with it
 * about ProxyJump, Include and repeated Host blocks, so it is never used. */
#pragma once

#include "base/buf.h"

struct settings {
    char *host;        /* [user@]host, as typed */
    char *config_file; /* may be NULL */
    struct buf lines;  /* "key value" and a NUL, for each line of `ssh -G` */
    uint64_t digest;   /* of the settings: aliases that agree in all of them share it */
};

int settings_load(const char *host, const char *config_file, struct settings *out,
                  struct error *err);
/* The second half of that: takes apart what `ssh -G` printed into `lines`. */
int settings_parse(struct settings *settings, struct error *err);
void settings_free(struct settings *settings);

/* The value of a lower-case key, or "". */
const char *settings_get(const struct settings *settings, const char *key);
/* For keys that repeat: the value that follows `previous` (NULL for the first), or NULL. */
const char *settings_next(const struct settings *settings, const char *key, const char *previous);
/* Whether a key has a value other than "none", "no" or "false". */
bool settings_on(const struct settings *settings, const char *key);
/* 0 if it is not a number. */
unsigned settings_number(const struct settings *settings, const char *key);
/* Whether a comma-separated value holds `item`. */
bool settings_lists(const struct settings *settings, const char *key, const char *item);

/* The first setting, ControlPath aside, that only the system ssh can honour; or NULL. */
const char *settings_beyond_libssh(const struct settings *settings);

/* Appends the allowed ciphers with AES-GCM first: CPUs run it several times as fast as ChaCha20. */
void settings_put_ciphers(const struct settings *settings, struct buf *out);

/* A silent server is asked for a sign of life every `interval_s`, and given up after `count`
 * unanswered requests: within a minute, or sooner if the user's ServerAlive settings say so. */
struct keepalive {
    unsigned interval_s, count;
};

struct keepalive settings_keepalive(const struct settings *settings);
uint64_t keepalive_patience_s(struct keepalive keepalive);
unsigned settings_connect_timeout_s(const struct settings *settings);

/* Expands a leading "~/" as ssh does: by the password file, not $HOME. NULL without memory. */
char *settings_expand_path(const char *path);
