/* Who may read a new pack: nobody who could not read all that is in it, or the file it replaces. */
#include "source/source_private.h"

#include "os/platform.h"

#include <errno.h>
#include <unistd.h>

/* The widest audience that a pack may have. */
struct audience {
    mode_t mode;
    const char *limited_by; /* what took the last bits away */
};

/* `mode` is that of something whose group is, or is not, the pack's. */
static void limit(struct audience *audience, mode_t mode, bool is_dir, bool same_group,
                  const char *name)
{
    mode_t needed = is_dir ? S_IROTH | S_IXOTH : S_IROTH;
    bool others = (mode & needed) == needed, group = (mode >> 3 & needed) == needed;
    mode_t denied = (others && (group || same_group) ? 0 : S_IRWXO) |
                    (group && (others || same_group) ? 0 : S_IRWXG);
    if (audience->mode & denied)
        *audience = (struct audience){audience->mode & ~denied, name};
}

static void limit_by_source(struct audience *audience, const struct source *source, bool in_group)
{
    const struct catalog *catalog = source->container.catalog;
    /* Under an access list, the group's bits stand for whoever it names. */
    bool same_group =
        in_group && !(catalog && catalog->mixed_groups) && !platform_has_acl(source->fd);
    if (!source_is_pipe(source))
        limit(audience, source->st.st_mode, S_ISDIR(source->st.st_mode), same_group,
              source->settings.name);

    const struct member_rows *lists[] = {&source->outer.list, &source->table.list};
    for (size_t k = 0; k < COUNT_OF(lists); k++)
        for (size_t i = 0; i < lists[k]->count; i++) {
            const struct member_row *row = lists[k]->rows[i];
            bool is_dir = row->member.type == MEMBER_DIR;
            /* A folder that was left out or stripped may still guard what lies in it. */
            if (is_dir || member_row_is_file(row))
                limit(audience, row->member.mode, is_dir, same_group, member_row_source_path(row));
        }
}

static void say_if_limited(const struct source *source, const struct audience *audience,
                           const char *name)
{
    if (audience->limited_by)
        progress_notice(source->settings.progress, NOTICE_INFO,
                        "%s gets mode %03o, because not everyone may read %s; chmod shares it",
                        name, (unsigned)audience->mode,
                        *audience->limited_by ? audience->limited_by : ".");
}

int pack_access_grant(struct source *source, int fd, const char *name, struct error *err)
{
    const struct stat *old = source->settings.options->output;
    bool replaces = old && S_ISREG(old->st_mode);
    struct stat st;
    if (fstat(fd, &st))
        return error_sys(err, errno, "cannot write %s", name);
    /* As when tar writes into the old file. Only a member of that group may do this. */
    if (replaces && old->st_gid != st.st_gid && !fchown(fd, (uid_t)-1, old->st_gid))
        st.st_gid = old->st_gid;

    struct audience audience = {0666 & ~platform_umask()};
    if (replaces) {
        limit(&audience, old->st_mode, false, old->st_gid == st.st_gid, NULL);
        audience.mode &= old->st_mode | S_IRWXU;
    }
    gid_t group = source_is_pipe(source) ? getegid() : source->st.st_gid;
    limit_by_source(&audience, source, group == st.st_gid && !platform_has_acl(fd));

    if (fchmod(fd, audience.mode) && errno != EPERM &&
        errno != EOPNOTSUPP) /* a mount without modes */
        return error_sys(err, errno, "cannot set the mode of %s", name);
    say_if_limited(source, &audience, name);
    return 0;
}

/* Another machine has other groups. */
mode_t source_pack_mode(const struct source *source, const char *name)
{
    struct audience audience = {0666 & ~platform_umask()};
    limit_by_source(&audience, source, false);
    say_if_limited(source, &audience, name);
    return audience.mode;
}
