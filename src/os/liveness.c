#include "os/liveness.h"

#include "base/hash.h"
#include "base/text.h"
#include "os/io.h"
#include "os/platform.h"
#include "os/process.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct process_facts {
    uint64_t parent, session, started;
    bool ended; /* and not yet waited for */
};

#ifdef PLATFORM_LINUX

static bool read_facts(uint64_t pid, struct process_facts *out)
{
    enum {
        STATE = 3,
        PARENT = 4,
        SESSION = 6,
        STARTED = 22
    }; /* as proc(5) numbers them */
    char text[1024];
    io_read_text(text, sizeof text, "/proc/%" PRIu64 "/stat", pid);
    /* The second field is the program's name in brackets, which may hold anything. */
    const char *at = strrchr(text, ')');
    *out = (struct process_facts){0};
    for (int field = STATE; at && (at = strchr(at, ' ')); field++) {
        uint64_t number = strtoull(++at, NULL, 10);
        if (field == STATE)
            out->ended = *at == 'Z';
        else if (field == PARENT)
            out->parent = number;
        else if (field == SESSION)
            out->session = number;
        else if (field == STARTED) {
            out->started = number;
            return true;
        }
    }
    return false;
}

static bool session_has_members(uint64_t session)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return true;
    bool found = false;
    for (const struct dirent *item; !found && (item = readdir(proc));) {
        uint64_t pid;
        struct process_facts facts;
        found = text_parse_number(item->d_name, &pid) && read_facts(pid, &facts) &&
                facts.session == session && !facts.ended;
    }
    closedir(proc);
    return found;
}

#else

/* Without /proc, ps tells. Finds the process `pid`, or with 0 a live one of `session`. Returns 1 if
 * there is one, 0 if not, and -1 if that cannot be told. */
static int ask_ps(uint64_t pid, uint64_t session, struct process_facts *out)
{
    static const char *const argv[] = {"ps",    "-A", "-o",    "pid=", "-o",
                                       "ppid=", "-o", "stat=", NULL};
    struct buf table = {0}, errors = {0};
    struct error ignored;
    int status, found = -1;
    if (!process_capture(argv, &table, &errors, &status, &ignored) && !status && buf_text(&table))
        found = 0;
    for (char *at = (char *)table.data; !found && at && *at; at += strspn(at, "\n")) {
        uint64_t listed = strtoull(at, &at, 10);
        *out = (struct process_facts){strtoull(at, &at, 10), (uint64_t)getsid((pid_t)listed)};
        out->ended = at[strspn(at, " ")] == 'Z';
        found = pid ? listed == pid : out->session == session && !out->ended;
        at += strcspn(at, "\n");
    }
    buf_free(&table);
    buf_free(&errors);
    return found;
}

static bool read_facts(uint64_t pid, struct process_facts *out)
{
    return pid && ask_ps(pid, 0, out) > 0;
}

static bool session_has_members(uint64_t session)
{
    return ask_ps(0, session, &(struct process_facts){0}) != 0;
}

#endif

void liveness_host_name(char *out, size_t bytes)
{
    char name[256] = "";
    if (gethostname(name, sizeof name - 1))
        strcpy(name, "this host"); /* NOLINT: it fits */
    snprintf(out, bytes, "%.*s", (int)strcspn(name, "."), name);
}

struct pid_space liveness_space(void)
{
    struct pid_space space = {0};
    char text[256] = "";
    if (!gethostname(text, sizeof text - 1))
        space.host = hash64(text, strlen(text));
#ifdef PLATFORM_LINUX
    if (io_read_text(text, sizeof text, "/proc/sys/kernel/random/boot_id"))
        space.boot = hash64(text, strlen(text));
    struct stat st;
    if (!stat("/proc/self/ns/pid", &st))
        space.pid_namespace = st.st_ino;
#endif
    return space;
}

bool liveness_same_space(struct pid_space a, struct pid_space b)
{
    return a.host == b.host && a.boot == b.boot && a.pid_namespace == b.pid_namespace;
}

bool liveness_restarted(struct pid_space then, struct pid_space now)
{
    return then.host == now.host && then.boot && now.boot && then.boot != now.boot;
}

struct process_id liveness_identify(uint64_t pid)
{
    struct process_facts facts;
    return (struct process_id){pid, read_facts(pid, &facts) ? facts.started : 0};
}

uint64_t liveness_parent(uint64_t pid)
{
    if (pid == (uint64_t)getpid())
        return getppid();
    struct process_facts facts;
    return read_facts(pid, &facts) ? facts.parent : 0;
}

uint64_t liveness_age_ms(uint64_t pid)
{
#ifdef PLATFORM_LINUX
    struct process_facts facts;
    struct timespec now;
    if (!read_facts(pid, &facts) || clock_gettime(CLOCK_BOOTTIME, &now))
        return 0;
    uint64_t now_ms = (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    return now_ms - MIN_OF(now_ms, facts.started * 1000 / sysconf(_SC_CLK_TCK));
#else
    (void)pid;
    return 0;
#endif
}

bool liveness_title(uint64_t pid, char *out, size_t bytes)
{
    return io_read_text(out, bytes, "/proc/%" PRIu64 "/cmdline", pid);
}

static bool number_reused(struct process_id process, const struct process_facts *now)
{
    return process.started && now->started != process.started;
}

bool liveness_process_lives(struct process_id process)
{
    struct process_facts facts;
    if (process.pid == 0 || process.pid > INT_MAX)
        return true;
    if (read_facts(process.pid, &facts))
        return !facts.ended && !number_reused(process, &facts);
    /* /proc may hide other users' processes. */
    return getsid((pid_t)process.pid) >= 0 || errno != ESRCH;
}

bool liveness_session_lives(struct process_id leader)
{
    struct process_facts facts;
    if (liveness_process_lives(leader))
        return true;
    /* A number is never reused while a session goes by it. */
    if (read_facts(leader.pid, &facts) && number_reused(leader, &facts))
        return false;
    return session_has_members(leader.pid);
}
