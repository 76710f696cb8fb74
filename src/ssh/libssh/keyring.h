/* The keys for a login through libssh: those that the host is known by, and the user's own.
 * It holds only what the system ssh would accept and offer too, and nothing that prompts. */
#pragma once

#include "ssh/link/settings.h"

#include <libssh/libssh.h>

#define KEYRING_MAX_KEYS 16

struct key_list {
    ssh_key keys[KEYRING_MAX_KEYS];
    size_t count;
};

struct keyring {
    struct key_list host_keys;
    struct key_list user_keys; /* those without a passphrase */
    char *agent_path;          /* NULL unless every key of the ssh-agent may be offered */
    uint64_t digest;           /* changes when the user's keys do */
    const char *obstacle;      /* unless NULL: why only the system ssh can log in */
};

/* Whatever cannot be read is an obstacle, not an error: the system ssh has the last word. */
void keyring_load(const struct settings *settings, struct keyring *out);
void keyring_free(struct keyring *keyring);

bool keyring_knows_host(const struct keyring *keyring, ssh_key presented);
/* Appends the allowed host key algorithms that can prove one of the known keys. */
void keyring_put_host_algorithms(const struct keyring *keyring, const struct settings *settings,
                                 struct buf *out);
/* A connection to the ssh-agent, or -1. */
int keyring_connect_agent(const struct keyring *keyring);
