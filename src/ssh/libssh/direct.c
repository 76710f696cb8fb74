#include "ssh/libssh/direct.h"

#include "os/io.h"

#include <string.h>
#include <sys/socket.h>

#define WAIT_MS 100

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
static int connect_to_host(ssh_session session, const struct settings *settings,
                           struct socket_address *address, struct error *err)
{
    const char *host = *address->text ? address->text : settings_get(settings, "hostname");
    const char *wanted = settings_get(settings, "addressfamily");
    int family = !strcmp(wanted, "inet")    ? AF_INET
                 : !strcmp(wanted, "inet6") ? AF_INET6
                                            : AF_UNSPEC;
    int fd;
    int rc = socket_connect(host, settings_number(settings, "port"), family,
                            (int)settings_connect_timeout_s(settings) * 1000, &fd, err);
    if (rc)
        return rc;
    if (!*address->text)
        *address = socket_peer(fd);
    if (ssh_options_set(session, SSH_OPTIONS_FD, &fd)) {
        io_close(&fd);
        return error_set(err, ERR_UNSUPPORTED, "%s", ssh_get_error(session));
    }
    if (ssh_connect(session) == SSH_OK) {
        ssh_set_blocking(session, 0);
        return 0;
    }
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

/* Between the calls of a login that does not block. One that did would not notice the server
 * hanging up. Returns false once it has, or has been silent for all of `*patience_ms`. */
static bool await_server(ssh_session session, long *patience_ms)
{
    if (!ssh_is_connected(session) || ssh_get_status(session) & (SSH_CLOSED | SSH_CLOSED_ERROR))
        return false;
    int wait_ms = direct_is_sending(session) ? 1 : WAIT_MS;
    if (!socket_wait_readable(ssh_get_fd(session), wait_ms))
        *patience_ms -= wait_ms;
    return *patience_ms > 0;
}

static const char *last_failure(ssh_session session)
{
    return ssh_get_error_code(session) == SSH_FATAL ? ssh_get_error(session) : "it does not answer";
}

/* With a NULL key, those of the agent. A key from a file signs at once: asking first whether it
 * would do costs a round trip. */
static int offer(ssh_session session, ssh_key key, long patience_ms)
{
    int answer;
    do
        answer =
            key ? ssh_userauth_publickey(session, NULL, key) : ssh_userauth_agent(session, NULL);
    while (answer == SSH_AUTH_AGAIN && await_server(session, &patience_ms));
    return answer;
}

static int authenticate(ssh_session session, const struct keyring *keyring, long patience_ms,
                        struct error *err)
{
    int answer = SSH_AUTH_DENIED;
    for (size_t i = 0; i < keyring->user_keys.count && answer == SSH_AUTH_DENIED; i++)
        answer = offer(session, keyring->user_keys.keys[i], patience_ms);
    if (answer == SSH_AUTH_DENIED) {
        int agent_fd = keyring_connect_agent(keyring);
        if (agent_fd >= 0 && ssh_set_agent_socket(session, agent_fd) == SSH_OK)
            answer = offer(session, NULL, patience_ms);
        else
            io_close(&agent_fd);
    }
    if (answer == SSH_AUTH_PARTIAL)
        return error_set(err, ERR_UNSUPPORTED, "it asks for a second factor");
    /* Past MaxAuthTries, the server hangs up. */
    if (answer == SSH_AUTH_DENIED || (answer && strstr(ssh_get_error(session), "MSG_DISCONNECT")))
        return error_set(err, ERR_UNSUPPORTED, "it accepts none of the keys that need no prompt");
    return answer ? error_set(err, ERR_DAMAGED, "%s", last_failure(session)) : 0;
}

/* sshd announces its host keys first, and Nagle's algorithm holds its answer back until we have
 * acknowledged those. Left to itself, our kernel would wait 40 ms to do so. */
static int open_channel(struct direct *direct, long patience_ms)
{
    int answer;
    do {
        answer = ssh_channel_open_session(direct->channel);
        socket_hasten_acks(ssh_get_fd(direct->session));
    } while (answer == SSH_AGAIN && await_server(direct->session, &patience_ms));
    return answer;
}

static int request_program(struct direct *direct, const char *command, long patience_ms)
{
    int answer;
    do
        answer = command ? ssh_channel_request_exec(direct->channel, command)
                         : ssh_channel_request_subsystem(direct->channel, "sftp");
    while (answer == SSH_AGAIN && await_server(direct->session, &patience_ms));
    return answer;
}

static int start_session(struct direct *direct, const char *command, long patience_ms,
                         struct error *err)
{
    direct->channel = ssh_channel_new(direct->session);
    if (!direct->channel)
        return error_set(err, ERR_NOMEM, "opening a session");
    int answer = open_channel(direct, patience_ms);
    bool opened = answer == SSH_OK;
    if (opened && (answer = request_program(direct, command, patience_ms)) == SSH_OK)
        return 0;
    bool denied = answer == SSH_ERROR && ssh_get_error_code(direct->session) == SSH_REQUEST_DENIED;
    if (denied && opened && command) /* so SFTP comes next, and a master spares it a login */
        return error_set(err, ERR_UNSUPPORTED, "it runs no commands");
    if (denied)
        return error_set(err, ERR_REFUSED, "it refused %s", opened ? "to run SFTP" : "a session");
    return error_set(err, ERR_REMOTE, "no session was opened: %s", last_failure(direct->session));
}

int direct_open(const struct settings *settings, const struct keyring *keyring,
                struct socket_address *address, const char *command, struct direct *out,
                struct error *err)
{
    *out = (struct direct){.session = ssh_new()};
    if (!out->session)
        return error_set(err, ERR_NOMEM, "starting libssh");
    /* As in ssh, ConnectTimeout ends with the key exchange: PAM may take its time. */
    long patience_ms = 1000 * (long)keepalive_patience_s(settings_keepalive(settings));
    int rc = 0;
    if (!set_options(out->session, settings) || !set_algorithms(out->session, settings, keyring))
        rc = error_set(err, ERR_UNSUPPORTED, "libssh cannot follow its settings");
    if (!rc)
        rc = connect_to_host(out->session, settings, address, err);
    if (!rc)
        rc = verify_host(out->session, keyring, err);
    if (!rc)
        rc = authenticate(out->session, keyring, patience_ms, err);
    if (!rc)
        rc = start_session(out, command, patience_ms, err);
    if (rc)
        direct_close(out);
    return rc;
}

bool direct_is_sending(ssh_session session)
{
    return (ssh_get_poll_flags(session) | ssh_get_status(session)) & SSH_WRITE_PENDING;
}

/* Whether ssh_disconnect closes a socket that was handed in differs between releases of libssh.
 * ssh_free alone always does, and frees the channel too. */
void direct_close(struct direct *direct)
{
    ssh_free(direct->session);
    *direct = (struct direct){0};
}
