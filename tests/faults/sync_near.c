/* Makes an hpcsync that reaches every host without a login, by starting sync-far here. */
#include "../sync/socket_transport.h"
#include "sync/project/sync_args.h"

#include <stdlib.h>

int transport_new(const struct transport_options *options, struct transport **out,
                  struct error *err)
{
    static struct transport transport;
    const char *command = getenv("SYNC_FAR");
    (void)options, (void)err;
    transport.agent_command = command ? command : "sync-far";
    *out = &transport;
    return 0;
}

void transport_free(struct transport *transport)
{
    (void)transport;
}

const char *transport_identity(const struct transport *transport)
{
    (void)transport;
    return "me@sunbird:22";
}

/* These need a shell there. */
#define LEFT_OUT(command)             \
    int command(struct cli_args *cli) \
    {                                 \
        (void)cli;                    \
        return EXIT_USAGE;            \
    }

LEFT_OUT(command_install)
LEFT_OUT(command_run)
LEFT_OUT(command_submit)
LEFT_OUT(command_watch)
