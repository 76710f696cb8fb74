#include "ssh/libssh/keyring.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"
#include "os/socket.h"
#include "ssh/link/packet.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KNOWN_HOSTS_MAX_BYTES = 64 << 20,
    AGENT_REPLY_MAX_BYTES = 256 << 10,
    AGENT_TIMEOUT_MS = 2000,
    AGENT_REQUEST_IDENTITIES = 11,
    AGENT_IDENTITIES_ANSWER = 12,
};

static void key_list_add(struct key_list *list, ssh_key key)
{
    if (list->count < KEYRING_MAX_KEYS)
        list->keys[list->count++] = key;
    else
        ssh_key_free(key);
}

static void key_list_free(struct key_list *list)
{
    while (list->count)
        ssh_key_free(list->keys[--list->count]);
}

/* Not a certificate, and not a hardware key, which wants a touch for each connection. */
static bool is_plain_type(const char *type, size_t len)
{
    static const char *const plain[] = {"ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256",
                                        "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (len == strlen(plain[i]) && !memcmp(type, plain[i], len))
            return true;
    }
    return false;
}

static const char *type_of(ssh_key key)
{
    const char *type = ssh_key_type_to_char(ssh_key_type(key));
    return type ? type : "";
}

static void read_known_line(struct keyring *keyring, const char *name, char *line)
{
    line += strspn(line, " \t");
    if (text_starts_with(line, "@revoked"))
        keyring->obstacle = "known_hosts revokes a key";
    /* libssh gets negated patterns wrong. Leaving a line out can only make the host unknown. */
    if (!*line || *line == '#' || *line == '@' || memchr(line, '!', strcspn(line, " \t")))
        return;
    struct ssh_knownhosts_entry *entry = NULL;
    if (ssh_known_hosts_parse_line(name, line, &entry) != SSH_OK)
        return;
    if (is_plain_type(type_of(entry->publickey), strlen(type_of(entry->publickey)))) {
        key_list_add(&keyring->host_keys, entry->publickey);
        entry->publickey = NULL;
    }
    ssh_knownhosts_entry_free(entry);
}

static void read_known_file(struct keyring *keyring, const char *name, const char *setting)
{
    struct buf file = {0};
    struct error err = {0};
    char *path = settings_expand_path(setting), *rest = NULL;
    if (path && !io_read_file(AT_FDCWD, path, KNOWN_HOSTS_MAX_BYTES, &file, &err))
        rest = buf_text(&file);
    if (!rest && err.sys != ENOENT)
        keyring->obstacle = "a known_hosts file cannot be read";
    for (char *line; rest && (line = text_next_line(&rest));)
        read_known_line(keyring, name, line);
    buf_free(&file);
    free(path);
}

/* The name that ssh files the host's keys under. */
static char *known_name(const struct settings *settings)
{
    const char *alias = settings_get(settings, "hostkeyalias");
    const char *host = settings_get(settings, "hostname");
    unsigned port = settings_number(settings, "port");
    char *name = *alias ? strdup(alias) : text_format(port == 22 ? "%s" : "[%s]:%u", host, port);
    for (char *at = name; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

static void load_host_keys(struct keyring *keyring, const struct settings *settings)
{
    char *name = known_name(settings);
    char *files = text_format("%s %s", settings_get(settings, "userknownhostsfile"),
                              settings_get(settings, "globalknownhostsfile"));
    char *rest = name ? files : NULL;
    for (char *file; (file = strsep(&rest, " "));) {
        if (!*file || !strcmp(file, "none"))
            continue;
        /* A name with a space has come apart, and an older ssh leaves tokens in. The file that we
         * would miss may revoke a key. */
        if ((*file != '/' && !text_starts_with(file, "~/")) || strpbrk(file, "%$"))
            keyring->obstacle = "only ssh can find its known_hosts files";
        else
            read_known_file(keyring, name, file);
    }
    if (!keyring->host_keys.count && !keyring->obstacle)
        keyring->obstacle = "its host key is not known";
    free(files);
    free(name);
}

static int give_no_passphrase(const char *prompt, char *answer, size_t len, int echo, int verify,
                              void *context)
{
    (void)prompt, (void)answer, (void)len, (void)echo, (void)verify, (void)context;
    return -1;
}

static uint64_t digest_key(ssh_key key)
{
    unsigned char *hash = NULL;
    size_t bytes = 0;
    if (ssh_get_publickey_hash(key, SSH_PUBLICKEY_HASH_SHA256, &hash, &bytes))
        return 0;
    uint64_t digest = hash64(hash, bytes);
    ssh_clean_pubkey_hash(&hash);
    return digest;
}

static void load_identity(struct keyring *keyring, const char *path)
{
    char *certificate = text_format("%s-cert.pub", path);
    if (!certificate || !access(certificate, F_OK))
        keyring->obstacle = "a key has a certificate";
    free(certificate);

    /* Like ssh, pass over a key that others can read. */
    struct stat st;
    ssh_key key = NULL;
    if (stat(path, &st) || !S_ISREG(st.st_mode) || (st.st_uid == getuid() && (st.st_mode & 077)) ||
        ssh_pki_import_privkey_file(path, NULL, give_no_passphrase, NULL, &key) != SSH_OK)
        return;
    if (is_plain_type(type_of(key), strlen(type_of(key)))) {
        keyring->digest += digest_key(key);
        key_list_add(&keyring->user_keys, key);
    } else {
        ssh_key_free(key);
    }
}

/* Appends the text of the key's .pub file, for telling which keys of the agent are configured. */
static void read_public_half(const char *path, struct buf *public_keys)
{
    struct error ignored;
    char *public_path = text_format(text_ends_with(path, ".pub") ? "%s" : "%s.pub", path);
    if (public_path)
        io_read_file(AT_FDCWD, public_path, AGENT_REPLY_MAX_BYTES, public_keys, &ignored);
    free(public_path);
}

static bool holds_public_key(struct buf *public_keys, const uint8_t *blob, size_t bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    struct buf base64 = {0};
    unsigned bits = 0, bit_count = 0;
    for (size_t i = 0; i < bytes; i++) {
        bits = bits << 8 | blob[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            buf_put_u8(&base64, (uint8_t)digits[bits >> (bit_count - 6) & 63]);
    }
    bool held = buf_text(public_keys) && buf_text(&base64) &&
                strstr(buf_text(public_keys), buf_text(&base64));
    buf_free(&base64);
    return held;
}

static bool list_agent_keys(const struct keyring *keyring, struct buf *reply)
{
    static const uint8_t request[] = {0, 0, 0, 1, AGENT_REQUEST_IDENTITIES};
    int fd = keyring_connect_agent(keyring);
    bool listed = fd >= 0 && !io_write(fd, request, sizeof request) &&
                  socket_wait_readable(fd, AGENT_TIMEOUT_MS) &&
                  packet_read(fd, AGENT_REPLY_MAX_BYTES, reply) == PACKET_OK;
    io_close(&fd);
    return listed;
}

/* libssh offers all of an agent's keys or none, so all must be fit to offer. With IdentitiesOnly,
 * `configured` holds the only ones that are; else it is NULL. */
static bool agent_is_usable(struct keyring *keyring, struct buf *configured)
{
    struct buf reply = {0};
    bool usable = list_agent_keys(keyring, &reply);
    struct cursor in = cursor_over(reply.data, reply.len);
    usable = usable && cursor_u8(&in) == AGENT_IDENTITIES_ANSWER;
    uint32_t count = packet_u32(&in);
    for (uint32_t i = 0; usable && i < count; i++) {
        struct cursor blob = packet_string(&in), fields = blob, type = packet_string(&fields);
        packet_string(&in); /* the comment */
        usable = !in.failed && is_plain_type((const char *)type.at, type.left) &&
                 (!configured || holds_public_key(configured, blob.at, blob.left));
    }
    if (usable && count)
        keyring->digest += hash64(reply.data, reply.len);
    buf_free(&reply);
    return usable && count;
}

static char *agent_path(const struct settings *settings)
{
    const char *path = settings_get(settings, "identityagent");
    if (!*path || !strcmp(path, "SSH_AUTH_SOCK"))
        path = getenv("SSH_AUTH_SOCK");
    else if (*path == '$')
        path = getenv(path + 1);
    return path && *path && strcmp(path, "none") ? settings_expand_path(path) : NULL;
}

static void load_user_keys(struct keyring *keyring, const struct settings *settings)
{
    struct buf configured = {0};
    for (const char *file = NULL; (file = settings_next(settings, "identityfile", file));) {
        char *path = settings_expand_path(file);
        if (strpbrk(file, "%$"))
            keyring->obstacle = "only ssh can expand the name of its IdentityFile";
        if (path) {
            load_identity(keyring, path);
            read_public_half(path, &configured);
        }
        free(path);
    }
    keyring->agent_path = agent_path(settings);
    if (keyring->agent_path &&
        !agent_is_usable(keyring, settings_on(settings, "identitiesonly") ? &configured : NULL)) {
        free(keyring->agent_path);
        keyring->agent_path = NULL;
    }
    buf_free(&configured);
    if (!keyring->user_keys.count && !keyring->agent_path && !keyring->obstacle)
        keyring->obstacle = "no key can be used without a prompt";
}

void keyring_load(const struct settings *settings, struct keyring *out)
{
    *out = (struct keyring){0};
    load_host_keys(out, settings);
    if (!out->obstacle)
        load_user_keys(out, settings);
}

void keyring_free(struct keyring *keyring)
{
    key_list_free(&keyring->host_keys);
    key_list_free(&keyring->user_keys);
    free(keyring->agent_path);
}

bool keyring_knows_host(const struct keyring *keyring, ssh_key presented)
{
    for (size_t i = 0; i < keyring->host_keys.count; i++) {
        if (!ssh_key_cmp(keyring->host_keys.keys[i], presented, SSH_KEY_CMP_PUBLIC))
            return true;
    }
    return false;
}

void keyring_put_host_algorithms(const struct keyring *keyring, const struct settings *settings,
                                 struct buf *out)
{
    static const struct {
        const char *algorithm, *type;
    } proofs[] = {
        {"ssh-ed25519", "ssh-ed25519"},
        {"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"},
        {"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"},
        {"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"},
        {"rsa-sha2-512", "ssh-rsa"},
        {"rsa-sha2-256", "ssh-rsa"},
        {"ssh-rsa", "ssh-rsa"},
    };
    for (size_t p = 0; p < COUNT_OF(proofs); p++) {
        bool known = false;
        for (size_t i = 0; i < keyring->host_keys.count; i++)
            known = known || !strcmp(type_of(keyring->host_keys.keys[i]), proofs[p].type);
        if (known && settings_lists(settings, "hostkeyalgorithms", proofs[p].algorithm))
            buf_printf(out, "%s%s", out->len ? "," : "", proofs[p].algorithm);
    }
}

int keyring_connect_agent(const struct keyring *keyring)
{
    return keyring->agent_path ? socket_connect_local(keyring->agent_path) : -1;
}
