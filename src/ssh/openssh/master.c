#include "ssh/openssh/master.h"

#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"
#include "os/socket.h"
#include "ssh/openssh/login.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A socket's path has 104 bytes on macOS, of which our name and ssh's suffix take 43. */
    RUNTIME_DIR_MAX_BYTES = 60,
    /* A master that is to end with us outlives us this long if we are killed. */
    GRACE_S = 30,
};

struct ssh_line {
    const char *words[48];
    size_t count;
};

static void add_words(struct ssh_line *line, const char *const *words)
{
    while (*words)
        line->words[line->count++] = *words++;
}

/* Adds words up to the first that is NULL. */
#define ADD(line, ...) add_words(line, (const char *const[]){__VA_ARGS__, NULL})

static struct ssh_line begin_line(const struct master *master, const char *path)
{
    const struct settings *settings = master->settings;
    struct ssh_line line = {{"ssh", "-S", path, "-oClearAllForwardings=yes"}, 4};
    ADD(&line, "-oPermitLocalCommand=no");
    if (settings->config_file)
        ADD(&line, "-F", settings->config_file);
    /* An older ssh rejects these names, so they appear only where the settings use them. */
    if (settings_on(settings, "remotecommand"))
        ADD(&line, "-oRemoteCommand=none");
    if (settings_on(settings, "stdinnull"))
        ADD(&line, "-oStdinNull=no");
    if (settings_on(settings, "forkafterauthentication"))
        ADD(&line, "-oForkAfterAuthentication=no");
    return line;
}

/* Whether a master at `path` carried out the order. */
static bool order(const struct master *master, const char *path, const char *what)
{
    struct ssh_line line = begin_line(master, path);
    ADD(&line, what, "--", master->settings->host);
    struct process_spec spec = {line.words, NULL, {PROCESS_NULL, PROCESS_NULL, PROCESS_NULL}};
    struct error ignored;
    pid_t pid;
    return !process_start(&spec, &pid, &ignored) && !process_wait(pid);
}

/* A ControlPath may lie in /tmp, and ssh talks to whoever has put a socket there. */
static bool is_planted(const char *path)
{
    struct stat name, target;
    return (!lstat(path, &name) && name.st_uid != geteuid()) ||
           (!stat(path, &target) && target.st_uid != geteuid());
}

static bool answers(const struct master *master, const char *path)
{
    if (is_planted(path))
        return false;
    /* Only ssh can expand the tokens that its older releases leave in the path. */
    if (*path != '/' || strpbrk(path, "%$"))
        return order(master, path, "-Ocheck");
    int fd = socket_connect_local(path);
    bool listening = fd >= 0;
    io_close(&fd);
    return listening;
}

bool master_is_alive(const struct master *master)
{
    return master->path && answers(master, master->path);
}

static bool is_private_dir(const char *path)
{
    struct stat st;
    return !lstat(path, &st) && S_ISDIR(st.st_mode) && st.st_uid == geteuid() &&
           !(st.st_mode & 077);
}

/* Whoever could plant a socket here would be handed our files, so the folder must be ours alone. */
static int make_dir(struct master *master, struct error *err)
{
    if (master->dir && is_private_dir(master->dir)) /* a long watch may outlive it */
        return 0;
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    bool usable = runtime && *runtime == '/' && strlen(runtime) <= RUNTIME_DIR_MAX_BYTES &&
                  !strpbrk(runtime, "%$") && is_private_dir(runtime);
    char *dir = usable ? text_format("%s/hpcsync", runtime)
                       : text_format("/tmp/hpcsync-%ju", (uintmax_t)geteuid());
    bool spare = dir && ((mkdir(dir, 0700) && errno != EEXIST) || !is_private_dir(dir));
    if (spare) {
        progress_notice(master->progress, NOTICE_WARNING,
                        "%s is not a private folder of yours, so this login will not be kept", dir);
        free(dir);
        dir = strdup("/tmp/hpcsync-XXXXXX");
        if (dir && !mkdtemp(dir)) {
            int rc = error_sys(err, errno, "cannot make a folder in /tmp for ssh's socket");
            free(dir);
            return rc;
        }
    }
    master->dir_is_spare = spare;
    free(master->dir);
    master->dir = dir;
    return dir ? 0 : error_set(err, ERR_NOMEM, "cannot log in to %s", master->settings->host);
}

static int start(const struct master *master, const char *persist, struct error *err)
{
    const struct settings *settings = master->settings;
    struct keepalive keepalive = settings_keepalive(settings);
    char interval[48], count[48], timeout[48];
    snprintf(interval, sizeof interval, "-oServerAliveInterval=%u", keepalive.interval_s);
    snprintf(count, sizeof count, "-oServerAliveCountMax=%u", keepalive.count);
    snprintf(timeout, sizeof timeout, "-oConnectTimeout=%u", settings_connect_timeout_s(settings));
    struct buf ciphers = {0};
    buf_puts(&ciphers, "-oCiphers=");
    settings_put_ciphers(settings, &ciphers);
    if (!buf_text(&ciphers)) {
        buf_free(&ciphers);
        return error_set(err, ERR_NOMEM, "cannot log in to %s", settings->host);
    }

    struct ssh_line line = begin_line(master, master->path);
    ADD(&line, "-fNT");
    ADD(&line, "-oControlMaster=auto"); /* unlike "yes", it replaces a stale socket */
    ADD(&line, "-oNumberOfPasswordPrompts=1", "-oCompression=no");
    ADD(&line, interval, count, persist);
    if (settings_on(settings, "ciphers"))
        ADD(&line, buf_text(&ciphers));
    /* Behind a jump host, the timeout would run while the user types a code for that host. And
     * only a verbose master lets the jump host's messages through. */
    bool proxied = settings_on(settings, "proxyjump") || settings_on(settings, "proxycommand");
    ADD(&line, proxied ? "-v" : timeout);
    if (!proxied && strcmp(settings_get(settings, "loglevel"), "INFO"))
        ADD(&line, "-oLogLevel=ERROR");
    /* "no" would let a changed key pass. An ssh that lists CA algorithms knows "accept-new". */
    if (!settings_on(settings, "stricthostkeychecking"))
        ADD(&line, settings_on(settings, "casignaturealgorithms")
                       ? "-oStrictHostKeyChecking=accept-new"
                       : "-oStrictHostKeyChecking=ask");
    ADD(&line, "--", master->settings->host);
    int rc = login_run(line.words, settings->host, master->progress, err);
    buf_free(&ciphers);
    return rc;
}

/* Two runs that start together share one prompt. Without a lock they would merely have two. */
static int start_once(const struct master *master, const char *persist, struct error *err)
{
    char *lock = text_format("%s/%016" PRIx64 ".lock", master->dir, master->settings->digest);
    int fd = lock ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        progress_notice(master->progress, NOTICE_INFO, "waiting for another login to %s",
                        master->settings->host);
        (void)flock(fd, LOCK_EX);
    }
    int rc = master_is_alive(master) ? 0 : start(master, persist, err);
    if (fd >= 0)
        unlink(lock);
    io_close(&fd);
    free(lock);
    return rc;
}

static char *own_path(const struct master *master, bool kept)
{
    return text_format("%s/%016" PRIx64, master->dir,
                       kept ? master->settings->digest : platform_random());
}

/* Logs in at the user's path if ssh itself would make a master there, and else at ours. */
static int log_in(struct master *master, const char *users_path, struct error *err)
{
    const struct settings *settings = master->settings;
    const char *role = settings_get(settings, "controlmaster");
    bool users_persist = settings_on(settings, "controlpersist");
    bool keep = master->persist_s && !master->dir_is_spare;
    bool at_users = users_path && (!strcmp(role, "auto") || !strcmp(role, "true")) &&
                    (users_persist || master->persist_s);

    master->ends_with_us = !at_users && !keep;
    master->path = at_users ? strdup(users_path) : own_path(master, keep);
    if (!master->path)
        return error_set(err, ERR_NOMEM, "cannot log in to %s", settings->host);
    char persist[48];
    snprintf(persist, sizeof persist, "-oControlPersist=%u",
             master->ends_with_us ? GRACE_S : master->persist_s);
    master->fresh = true;
    int rc = start_once(master, at_users && users_persist ? NULL : persist, err);
    if (!rc && is_planted(master->path))
        return error_set(err, ERR_REFUSED, "will not use %s: it is somebody else's", master->path);
    return rc;
}

/* NULL if there is none to use. */
static const char *users_control_path(const struct master *master)
{
    const char *path = settings_get(master->settings, "controlpath");
    if (!settings_on(master->settings, "controlpath") || master->shun_foreign)
        return NULL;
    if (!is_planted(path))
        return path;
    progress_notice(master->progress, NOTICE_WARNING,
                    "passing over your ControlPath, because %s is somebody else's", path);
    return NULL;
}

int master_ensure(struct master *master, struct error *err)
{
    master->fresh = false;
    int rc = make_dir(master, err);
    if (rc || (!(master->foreign && master->shun_foreign) && master_is_alive(master)))
        return rc;
    free(master->path);
    master->ends_with_us = false;

    const char *users_path = users_control_path(master);
    master->foreign = users_path && answers(master, users_path);
    master->path = master->foreign ? strdup(users_path) : own_path(master, true);
    if (!master->path)
        return error_set(err, ERR_NOMEM, "cannot log in to %s", master->settings->host);
    if (master->foreign || master_is_alive(master))
        return 0;
    free(master->path);
    return log_in(master, users_path, err);
}

void master_release(struct master *master)
{
    /* Unlike "exit", this lets the last session deliver what it still holds. */
    if (master->ends_with_us && master->path)
        order(master, master->path, "-Ostop");
    if (master->dir && master->dir_is_spare)
        rmdir(master->dir);
    free(master->path);
    free(master->dir);
}

int master_start_session(const struct master *master, const struct master_session *session,
                         pid_t *pid, struct error *err)
{
    struct ssh_line line = begin_line(master, master->path);
    ADD(&line, "-oControlMaster=no");
    /* Refused a session, ssh would quietly log in again, second factor and all. */
    ADD(&line, "-oProxyCommand=false");
    /* master_check_session() needs INFO, at which ssh would say goodbye on a terminal. */
    ADD(&line, session->terminal ? "-oLogLevel=ERROR" : "-oLogLevel=INFO");
    ADD(&line, session->terminal ? "-tt" : "-T");
    ADD(&line, session->log ? "-E" : "-ax", session->log);
    if (session->is_subsystem)
        ADD(&line, "-s");
    else if (!strcmp(settings_get(master->settings, "sessiontype"), "none"))
        ADD(&line, "-oSessionType=default");
    ADD(&line, "--", master->settings->host, session->command);

    struct process_spec spec = {.argv = line.words};
    memcpy(spec.stdio, session->stdio, sizeof spec.stdio);
    return process_start(&spec, pid, err);
}

int master_check_session(const struct master *master, const char *errors, struct error *err)
{
    const char *host = master->settings->host;
    if (strstr(errors, "Session open refused by peer")) {
        error_record(err, ERR_REFUSED, 0, "%s allows no further session on this login", host);
        return error_hint(err, "close another session that shares it, such as a shell or a watch");
    }
    /* Only these prove that the command never left, so that it may be started again. The last two
     * are the end of our ProxyCommand, which ssh turns to when it finds no master. */
    if (strstr(errors, "read from master failed") || strstr(errors, "UNKNOWN port 65535") ||
        strstr(errors, "exchange_identification"))
        return error_set(err, ERR_REMOTE, "lost the connection to %s", host);
    return 0;
}
