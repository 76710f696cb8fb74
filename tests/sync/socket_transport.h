/* A transport without ssh: the agent and the SFTP server run here, at the end of a socket. */
#pragma once

#include "ssh/transport.h"

struct transport {
    const char *agent_command; /* a program, or a shell command; NULL for hpcsync-agent */
    atomic_size_t streams;     /* opened so far */
};
