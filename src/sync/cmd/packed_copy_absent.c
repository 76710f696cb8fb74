/* Takes the place of packed_copy.c in a build without hpcstage, which has no packer. */
#include "sync/cmd/packed_copy.h"

int packed_copy(struct session *session, struct copy_request request, const char *path,
                struct summary *summary, struct error *err)
{
    (void)session;
    (void)request;
    (void)summary;
    error_record(err, ERR_UNSUPPORTED, 0, "cannot pack %s: this hpcsync was built without hpcstage",
                 path);
    return error_hint(err, "build it without --disable-stage");
}
