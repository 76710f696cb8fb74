/* Only in hpcstage-static. libgomp refers to dlopen for offloading to GPUs, which we never do, and
 * glibc's own would tie a static program to the glibc that it was linked with. */
#include <stddef.h>

void *__wrap_dlopen(const char *path, int flags);

void *__wrap_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}
