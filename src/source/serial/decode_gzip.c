/* gzip as a flow. libarchive's own reader is slower, and never checks the CRC. */
#include "source/serial/byte_stream.h"

#include "source/members/inflater.h"

struct gzip_flow {
    struct flow base;
    struct inflater *inflater;
    bool between_members;
};

/* Zeros may pad the end, as on tape. */
static int find_member(struct flow *below, bool *found, struct error *err)
{
    const uint8_t *data;
    size_t bytes, zeros;
    do {
        int rc = flow_peek(below, FLOW_JUNK_LIMIT_BYTES, &data, &bytes, err);
        if (rc)
            return rc;
        for (zeros = 0; zeros < bytes && !data[zeros];)
            zeros++;
        flow_consume(below, zeros);
    } while (zeros);

    *found = bytes && data[0] == 0x1F;
    if (*found || !bytes)
        return 0;
    flow_consume(below, bytes);
    return flow_judge_junk(below, bytes, err);
}

static int pull(struct flow *flow, uint8_t *data, size_t bytes, size_t *got, struct error *err)
{
    struct gzip_flow *self = (struct gzip_flow *)flow;
    struct inflation io = {.out = data, .out_bytes = bytes};
    while (io.out == data) {
        bool more = true;
        int rc = self->between_members ? find_member(flow->below, &more, err) : 0;
        if (rc || !more)
            return rc;
        if (self->between_members)
            inflater_restart(self->inflater);
        if ((rc = flow_peek(flow->below, 1, &io.in, &io.in_bytes, err)))
            return rc;

        size_t offered = io.in_bytes;
        enum inflate_result result = inflater_run(self->inflater, &io);
        flow_consume(flow->below, offered - io.in_bytes);
        self->between_members = result == INFLATE_END;
        if (result == INFLATE_BAD_CRC)
            return archive_damaged(err, flow->name, "its gzip data fails the CRC check");
        if (result == INFLATE_CORRUPT)
            return archive_damaged(err, flow->name, "its gzip data is corrupt");
        if (result == INFLATE_MORE && io.out == data && io.in_bytes == offered)
            return archive_damaged(err, flow->name, "its gzip data is cut short");
    }
    *got = bytes - io.out_bytes;
    return 0;
}

static void release(struct flow *flow)
{
    inflater_free(((struct gzip_flow *)flow)->inflater);
}

int flow_decode_gzip(struct flow **flow, struct error *err)
{
    static const struct flow_methods methods = {pull, release};
    int rc = flow_stack(&methods, sizeof(struct gzip_flow), flow, err);
    if (!rc && !(((struct gzip_flow *)*flow)->inflater = inflater_new(true)))
        rc = error_set(err, ERR_NOMEM, "reading %s", (*flow)->name);
    return rc;
}
