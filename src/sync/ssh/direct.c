#include "sync/ssh/direct.h"

#include "base/io.h"
#include "base/socket.h"

#include <string.h>
#include <sys/socket.h>

enum {
    HASTY_TRIES = 8,
    HASTY_WAIT_MS = 1000,
};

/* libssh drops the names in a list that it does not know, and fails if none is left. */
static bool allow(ssh_session session, enum ssh_options_e option, const char *algorithms)
{
    return algorithms && *algorithms && ssh_options_set(session, option, algorithms) == SSH_OK;
}

static bool set_algorithms(ssh_session session, const struct settings *settings,
                           const struct keyring *keyring)
{
    struct buf ciphers = {0}, host_keys = {0};
    settings_put_ciphers(settings, &ciphers);
    keyring_put_host_algorithms(keyring, settings, &host_keys);
    const char *user_keys = settings_get(settings, "pubkeyacceptedalgorithms");
    if (!*user_keys) /* its name before OpenSSH 8.5 */
        user_keys = settings_get(settings, "pubkeyacceptedkeytypes");

    bool set = allow(session, SSH_OPTIONS_CIPHERS_C_S, buf_text(&ciphers)) &&
               allow(session, SSH_OPTIONS_CIPHERS_S_C, buf_text(&ciphers)) &&
               allow(session, SSH_OPTIONS_HOSTKEYS, buf_text(&host_keys)) &&
               allow(session, SSH_OPTIONS_KEY_EXCHANGE, settings_get(settings, "kexalgorithms")) &&
               allow(session, SSH_OPTIONS_HMAC_C_S, settings_get(settings, "macs")) &&
               allow(session, SSH_OPTIONS_HMAC_S_C, settings_get(settings, "macs")) &&
               allow(session, SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES, user_keys) &&
               allow(session, SSH_OPTIONS_COMPRESSION, "none");
    buf_free(&ciphers);
    buf_free(&host_keys);
    return set;
}

/* Keeps libssh away from every file: the settings and the keyring stand in for them. */
static bool set_options(ssh_session session, const struct settings *settings)
{
    long timeout_s = settings_connect_timeout_s(settings);
    return !ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &(bool){false}) &&
           !ssh_options_set(session, SSH_OPTIONS_SSH_DIR, "/dev/null") &&
           !ssh_options_set(session, SSH_OPTIONS_KNOWNHOSTS, "/dev/null") &&
           !ssh_options_set(session, SSH_OPTIONS_GLOBAL_KNOWNHOSTS, "/dev/null") &&
           !ssh_options_set(session, SSH_OPTIONS_HOST, settings_get(settings, "hostname")) &&
           !ssh_options_set(session, SSH_OPTIONS_USER, settings_get(settings, "user")) &&
           !ssh_options_set(session, SSH_OPTIONS_TIMEOUT, &timeout_s);
}

/* We connect by ourselves, because libssh tries only a host's first address. */
static int connect_to_host(ssh_session session, const struct settings *settings, struct error *err)
{
    const char *wanted = settings_get(settings, "addressfamily");
    int family = !strcmp(wanted, "inet")    ? AF_INET
                 : !strcmp(wanted, "inet6") ? AF_INET6
                                            : AF_UNSPEC;
    int fd;
    int rc = socket_connect(settings_get(settings, "hostname"), settings_number(settings, "port"),
                            family, (int)settings_connect_timeout_s(settings) * 1000, &fd, err);
    if (rc)
        return rc;
    if (ssh_options_set(session, SSH_OPTIONS_FD, &fd)) {
        io_close(&fd);
        return error_set(err, ERR_UNSUPPORTED, "%s", ssh_get_error(session));
    }
    if (ssh_connect(session) == SSH_OK)
        return 0;
    const char *cause = ssh_get_error(session);
    if (!ssh_get_serverbanner(session))
        return error_set(err, ERR_REMOTE, "%s", cause);
    if (strstr(cause, "no match for method"))
        return error_set(err, ERR_UNSUPPORTED, "libssh shares no algorithm with it");
    return error_set(err, ERR_DAMAGED, "%s", cause);
}

static int verify_host(ssh_session session, const struct keyring *keyring, struct error *err)
{
    ssh_key presented = NULL;
    bool known = ssh_get_server_publickey(session, &presented) == SSH_OK &&
                 keyring_knows_host(keyring, presented);
    ssh_key_free(presented);
    return known ? 0 : error_set(err, ERR_CONFLICT, "its host key has changed");
}

/* A key from a file signs at once: asking first whether it would do costs a round trip. */
static int authenticate(ssh_session session, const struct keyring *keyring, struct error *err)
{
    int answer = SSH_AUTH_DENIED;
    for (size_t i = 0; i < keyring->user_keys.count && answer == SSH_AUTH_DENIED; i++)
        answer = ssh_userauth_publickey(session, NULL, keyring->user_keys.keys[i]);
    if (answer == SSH_AUTH_DENIED) {
        int agent_fd = keyring_connect_agent(keyring);
        if (agent_fd >= 0 && ssh_set_agent_socket(session, agent_fd) == SSH_OK)
            answer = ssh_userauth_agent(session, NULL);
        else
            io_close(&agent_fd);
    }
    if (answer == SSH_AUTH_PARTIAL)
        return error_set(err, ERR_UNSUPPORTED, "it asks for a second factor");
    if (answer == SSH_AUTH_DENIED)
        return error_set(err, ERR_UNSUPPORTED, "it accepts none of the keys that need no prompt");
    return answer ? error_set(err, ERR_DAMAGED, "%s", ssh_get_error(session)) : 0;
}

/* sshd announces its host keys first, and Nagle's algorithm holds its answer back until we have
 * acknowledged those. Left to itself, our kernel would wait 40 ms to do so. */
static int open_channel(struct direct *direct)
{
    int fd = ssh_get_fd(direct->session), answer;
    ssh_set_blocking(direct->session, 0);
    for (int tries = 0; tries < HASTY_TRIES; tries++) {
        answer = ssh_channel_open_session(direct->channel);
        socket_hasten_acks(fd);
        if (answer != SSH_AGAIN || !socket_wait_readable(fd, HASTY_WAIT_MS))
            break;
    }
    ssh_set_blocking(direct->session, 1);
    return answer == SSH_AGAIN ? ssh_channel_open_session(direct->channel) : answer;
}

static int start_session(struct direct *direct, const char *command, struct error *err)
{
    direct->channel = ssh_channel_new(direct->session);
    if (!direct->channel)
        return error_set(err, ERR_NOMEM, "opening a session");
    if (open_channel(direct) == SSH_OK &&
        (command ? ssh_channel_request_exec(direct->channel, command)
                 : ssh_channel_request_subsystem(direct->channel, "sftp")) == SSH_OK)
        return 0;
    if (ssh_get_error_code(direct->session) == SSH_REQUEST_DENIED)
        return error_set(err, ERR_REFUSED, "it refused %s", command ? "a session" : "to run SFTP");
    return error_set(err, ERR_REMOTE, "no session was opened: %s", ssh_get_error(direct->session));
}

int direct_open(const struct settings *settings, const struct keyring *keyring, const char *command,
                struct direct *out, struct error *err)
{
    *out = (struct direct){.session = ssh_new()};
    if (!out->session)
        return error_set(err, ERR_NOMEM, "starting libssh");
    int rc = 0;
    if (!set_options(out->session, settings) || !set_algorithms(out->session, settings, keyring))
        rc = error_set(err, ERR_UNSUPPORTED, "libssh cannot follow its settings");
    if (!rc)
        rc = connect_to_host(out->session, settings, err);
    if (!rc)
        rc = verify_host(out->session, keyring, err);
    if (!rc)
        rc = authenticate(out->session, keyring, err);
    if (!rc)
        rc = start_session(out, command, err);
    if (rc)
        direct_close(out);
    return rc;
}

/* Whether ssh_disconnect closes a socket that was handed in differs between releases of libssh.
 * ssh_free alone always does, and frees the channel too. */
void direct_close(struct direct *direct)
{
    ssh_free(direct->session);
    *direct = (struct direct){0};
}
