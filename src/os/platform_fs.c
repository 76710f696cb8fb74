/* The part of os/platform.h that tells file systems apart. */
#include "os/platform.h"

#include "base/buf.h"
#include "os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/vfs.h>
#include <sys/xattr.h>
#else
#include <sys/mount.h>
#endif

#ifdef __linux__
static void identify(const struct statfs *fs, struct fs_info *out)
{
    static const struct {
        uint32_t magic;
        enum fs_kind kind;
        const char *name;
    } known[] = {
        {0x0000ef53, FS_DISK, "ext4"},     {0x58465342, FS_DISK, "xfs"},
        {0x9123683e, FS_DISK, "btrfs"},    {0x2fc12fc1, FS_DISK, "zfs"},
        {0xf2f52010, FS_DISK, "f2fs"},     {0x794c7630, FS_DISK, "overlay"},
        {0xca451a4e, FS_DISK, "bcachefs"}, {0x73717368, FS_DISK, "squashfs"},
        {0x01021994, FS_MEMORY, "tmpfs"},  {0x858458f6, FS_MEMORY, "ramfs"},
        {0x0bd00bd0, FS_SHARED, "lustre"}, {0x47504653, FS_SHARED, "gpfs"},
        {0x00006969, FS_SHARED, "nfs"},    {0x19830326, FS_SHARED, "beegfs"},
        {0x00c36400, FS_SHARED, "ceph"},   {0xaad7aaea, FS_SHARED, "panfs"},
        {0x18031977, FS_SHARED, "wekafs"}, {0xff534d42, FS_SHARED, "cifs"},
        {0xfe534d42, FS_SHARED, "smb"},    {0x5346414f, FS_SHARED, "afs"},
        {0x01161970, FS_SHARED, "gfs2"},   {0x7461636f, FS_SHARED, "ocfs2"},
        {0x01021997, FS_SHARED, "9p"},     {0x65735546, FS_UNKNOWN, "fuse"},
    };
    out->kind = FS_UNKNOWN;
    out->name = "unknown";
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].magic == (uint32_t)fs->f_type) {
            out->kind = known[i].kind;
            out->name = known[i].name;
        }
    }
}
#else
static void identify(const struct statfs *fs, struct fs_info *out)
{
    bool local = fs->f_flags & MNT_LOCAL;
    out->kind = local ? FS_DISK : FS_SHARED;
    out->name = local ? "disk" : "network";
}
#endif

int platform_fs_info(int fd, struct fs_info *out)
{
    struct statfs fs;
    if (fstatfs(fd, &fs))
        return -1;
    identify(&fs, out);
    /* Network file systems give their transfer size as f_bsize. */
#ifdef __linux__
    out->block_bytes = (uint64_t)(fs.f_frsize ? fs.f_frsize : fs.f_bsize);
#else
    out->block_bytes = fs.f_bsize;
#endif
    out->free_bytes = (uint64_t)fs.f_bavail * out->block_bytes;
    if (out->kind == FS_MEMORY && !fs.f_blocks) /* mounted without a size */
        out->free_bytes = UINT64_MAX;
    out->free_inodes = fs.f_files ? (uint64_t)fs.f_ffree : UINT64_MAX;
    return 0;
}

/* An overlay reports its upper layer's numbers under a type of its own, and in a container or after
 * a diskless boot that layer has no path. But only tmpfs gives a new folder 40 bytes and no block.
 */
static bool writes_to_tmpfs(int dir_fd)
{
    enum {
        EMPTY_FOLDER_BYTES = 40,
        TRIES = 3 /* another process may clear the folder away as stale */
    };
    for (int i = 0; i < TRIES; i++) {
        char name[32];
        struct stat st;
        snprintf(name, sizeof name, ".hpctmp.%016" PRIx64, platform_random());
        if (mkdirat(dir_fd, name, 0700))
            break;
        bool seen = !fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW);
        unlinkat(dir_fd, name, AT_REMOVEDIR);
        if (seen)
            return st.st_size == EMPTY_FOLDER_BYTES && !st.st_blocks;
    }
    return false;
}

int platform_fs_info_for_writing(int dir_fd, struct fs_info *out)
{
    struct statfs fs;
    if (platform_fs_info(dir_fd, out))
        return -1;
    if (strcmp(out->name, "overlay") || fstatfs(dir_fd, &fs))
        return 0;
    /* ramfs counts no blocks, and tmpfs keeps none for root. */
    if (!fs.f_blocks || (fs.f_bfree == fs.f_bavail && writes_to_tmpfs(dir_fd))) {
        out->kind = FS_MEMORY;
        out->name = "overlay in memory";
        if (!fs.f_blocks)
            out->free_bytes = UINT64_MAX;
    }
    return 0;
}

int platform_reserve(int fd, uint64_t bytes)
{
#ifdef PLATFORM_LINUX
    int rc;
    while ((rc = fallocate(fd, 0, 0, (off_t)bytes)) && errno == EINTR)
        continue;
    return rc && errno != EOPNOTSUPP && errno != ENOSYS ? -1 : 0;
#else
    (void)fd, (void)bytes;
    return 0;
#endif
}

bool platform_has_acl(int fd)
{
#ifdef __linux__
    return fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0;
#else
    (void)fd;
    return false;
#endif
}

int platform_io_threads(int fd, int cpus)
{
    enum {
        IN_FLIGHT = 32,
        SPARE_FDS = 32,
        FDS_PER_THREAD = 4
    };
    struct fs_info info;
    bool local = !platform_fs_info(fd, &info) && (info.kind == FS_DISK || info.kind == FS_MEMORY);
    int threads = local ? cpus : MAX_OF(cpus, IN_FLIGHT);

    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit) &&
        limit.rlim_cur < (rlim_t)threads * FDS_PER_THREAD + SPARE_FDS)
        threads = ((int)limit.rlim_cur - SPARE_FDS) / FDS_PER_THREAD;
    return MAX_OF(threads, 1);
}

static int flush_all(int fd)
{
#ifdef PLATFORM_LINUX
    int rc = syncfs(fd);
    if (!rc || errno != ENOSYS)
        return rc;
#endif
    sync(); /* every file system, and without a word on errors */
    return fsync(fd);
}

int platform_flush_fs(const char *dir, struct error *err)
{
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = fd < 0 || flush_all(fd) ? error_sys(err, errno, "cannot flush %s", dir) : 0;
    io_close(&fd);
    return rc;
}
