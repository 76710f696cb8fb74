#include "sync/endpoint/delta.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>

/* A wide window means shifted data, where long blocks keep the signature small. */
#define SHORT_BLOCK_BYTES 2048
#define LONG_BLOCK_BYTES 16384
/* Enough for so small a window, because the whole file's hash is checked afterwards. */
#define STRONG_SUM_BYTES 8
#define SIGNATURE_HEADER_BYTES 12

size_t delta_signature_limit(size_t window_bytes)
{
    return SIGNATURE_HEADER_BYTES + (window_bytes / SHORT_BLOCK_BYTES + 2) * (4 + STRONG_SUM_BYTES);
}

size_t delta_limit(size_t data_bytes)
{
    return data_bytes + data_bytes / 64 + 1024;
}

#ifdef HAVE_SYNC_LIBRARIES

#include <librsync.h>

static void silence_library(void)
{
    rs_trace_to(NULL);
}

/* Runs a job to its end, and frees it. */
static int run_job(rs_job_t *job, struct bytes in, uint8_t *out, size_t *bytes, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, silence_library);

    rs_buffers_t buffers = {.next_in = (char *)in.data,
                            .avail_in = in.len,
                            .eof_in = 1,
                            .next_out = (char *)out,
                            .avail_out = *bytes};
    rs_result result;
    size_t left_before;
    do {
        left_before = buffers.avail_in + buffers.avail_out;
        result = rs_job_iter(job, &buffers);
    } while (result == RS_BLOCKED && buffers.avail_in + buffers.avail_out < left_before);
    rs_job_free(job);
    *bytes -= buffers.avail_out;
    if (result != RS_DONE)
        return error_set(err, ERR_DAMAGED, "the delta is unusable: %s", rs_strerror(result));
    return 0;
}

int delta_sign(struct bytes window, uint8_t *out, size_t *bytes, struct error *err)
{
    size_t block_bytes = window.len > OP_MAX_BYTES ? LONG_BLOCK_BYTES : SHORT_BLOCK_BYTES;
    return run_job(rs_sig_begin(block_bytes, STRONG_SUM_BYTES, RS_RK_BLAKE2_SIG_MAGIC), window, out,
                   bytes, err);
}

/* librsync would allocate by whatever block length a signature claims. */
static bool is_our_signature(struct bytes signature)
{
    if (signature.len < SIGNATURE_HEADER_BYTES ||
        signature.len > delta_signature_limit(OP_MAX_WINDOW_BYTES))
        return false;
    uint32_t header[SIGNATURE_HEADER_BYTES / 4];
    memcpy(header, signature.data, sizeof header);
    return ntohl(header[0]) == RS_RK_BLAKE2_SIG_MAGIC && ntohl(header[2]) == STRONG_SUM_BYTES &&
           (ntohl(header[1]) == SHORT_BLOCK_BYTES || ntohl(header[1]) == LONG_BLOCK_BYTES);
}

int delta_make(struct bytes signature, struct bytes data, uint8_t *out, size_t *bytes,
               struct error *err)
{
    if (!is_our_signature(signature))
        return error_set(err, ERR_DAMAGED, "the signature for a delta is malformed");
    rs_signature_t *sums = NULL;
    size_t none = 0;
    int rc = run_job(rs_loadsig_begin(&sums), signature, NULL, &none, err);
    if (!rc && rs_build_hash_table(sums) != RS_DONE)
        rc = error_set(err, ERR_NOMEM, "cannot make a delta");
    if (!rc)
        rc = run_job(rs_delta_begin(sums), data, out, bytes, err);
    if (sums)
        rs_free_sumset(sums);
    return rc;
}

static rs_result copy_from_window(void *context, rs_long_t position, size_t *len, void **data)
{
    const struct bytes *window = context;
    if (position < 0 || (uint64_t)position >= window->len)
        return RS_INPUT_ENDED;
    *len = MIN_OF(*len, window->len - (size_t)position);
    *data = (void *)(window->data + position);
    return RS_DONE;
}

int delta_apply(struct bytes window, struct bytes delta, uint8_t *out, size_t bytes,
                struct error *err)
{
    size_t made = bytes;
    if (run_job(rs_patch_begin(copy_from_window, &window), delta, out, &made, err))
        return err->code;
    return made == bytes ? 0 : error_set(err, ERR_DAMAGED, "the delta is too short");
}

#else /* hpcstage alone, whose syncs cross no link */

static int unsupported(struct error *err)
{
    return error_set(err, ERR_UNSUPPORTED, "this build makes no deltas");
}

int delta_sign(struct bytes window, uint8_t *out, size_t *bytes, struct error *err)
{
    (void)window, (void)out, (void)bytes;
    return unsupported(err);
}

int delta_make(struct bytes signature, struct bytes data, uint8_t *out, size_t *bytes,
               struct error *err)
{
    (void)signature, (void)data, (void)out, (void)bytes;
    return unsupported(err);
}

int delta_apply(struct bytes window, struct bytes delta, uint8_t *out, size_t bytes,
                struct error *err)
{
    (void)window, (void)delta, (void)out, (void)bytes;
    return unsupported(err);
}

#endif
