/* A session with an SFTP server, which is not trusted. Any number of threads send rounds of
 * requests, and the rounds overlap on the link. */
#pragma once

#include "ssh/transport.h"
#include "sync/endpoint/meter.h"
#include "sync/endpoint/sftp/sftp_message.h"

#define SFTP_POSIX_RENAME "posix-rename@openssh.com"
#define SFTP_HARD_LINK "hardlink@openssh.com"

struct sftp_features {
    bool posix_rename; /* the extension that replaces a file in one step */
    bool hard_links;
    /* OpenSSH takes a link's two paths in the opposite order to the standard's. Only a server that
     * offers its extensions is known to do the same. */
    bool symlinks;
};

struct sftp_client;

int sftp_client_open(struct transport *transport, struct meter *meter, struct sftp_client **out,
                     struct error *err);
void sftp_client_close(struct sftp_client *client);

struct sftp_features sftp_client_features(const struct sftp_client *client);

/* Sends the round and waits for all of its replies. After an error, the session is of no use. */
int sftp_client_exchange(struct sftp_client *client, struct sftp_round *round, struct error *err);
