#include "sync/endpoint/meter.h"

#include "os/io.h"
#include "os/platform.h"

static void pace(struct meter *meter, size_t bytes)
{
    if (!meter->limit_bytes_per_s)
        return;
    /* A little credit makes up for sleeps that run long. */
    const uint64_t credit_ns = 20000000;
    uint64_t cost_ns = (uint64_t)(1e9 * (double)bytes / (double)meter->limit_bytes_per_s);
    uint64_t now_ns = platform_now_ns();
    uint64_t before_ns = meter->busy_until_ns, until_ns;
    do
        until_ns = MAX_OF(before_ns, now_ns - credit_ns) + cost_ns;
    while (!atomic_compare_exchange_weak(&meter->busy_until_ns, &before_ns, until_ns));
    if (until_ns > now_ns)
        platform_sleep_ms((long)((until_ns - now_ns) / 1000000));
}

void meter_sent(struct meter *meter, size_t bytes)
{
    if (!meter)
        return;
    meter->sent_bytes += bytes;
    pace(meter, bytes);
}

void meter_received(struct meter *meter, size_t bytes)
{
    if (!meter)
        return;
    meter->received_bytes += bytes;
    pace(meter, bytes);
}

size_t meter_slice(const struct meter *meter, size_t bytes)
{
    if (!meter || !meter->limit_bytes_per_s)
        return bytes;
    return MIN_OF(bytes, meter->limit_bytes_per_s / 20 + 1024);
}

int meter_write(struct meter *meter, int fd, const struct buf *data)
{
    for (size_t at = 0, bytes; at < data->len; at += bytes) {
        bytes = meter_slice(meter, data->len - at);
        if (io_write(fd, data->data + at, bytes))
            return -1;
        meter_sent(meter, bytes);
    }
    return 0;
}
