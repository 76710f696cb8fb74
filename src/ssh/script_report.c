/* Apart from script.c, so that the static agent can compose scripts without linking a resolver. */
#include "os/io.h"
#include "os/socket.h"
#include "ssh/script.h"

enum {
    NOISE_KEPT_BYTES = 4096,
    NOISE_MAX_BYTES = 1 << 20,
};

static void pass_noise(struct script_report *report, int noise_fd, const char *text, size_t len)
{
    if (report->noise.len < NOISE_KEPT_BYTES)
        buf_put(&report->noise, text, len);
    if (noise_fd >= 0)
        (void)io_write(noise_fd, text, len);
}

bool script_read_report(const struct script *script, int fd, int noise_fd, int timeout_ms,
                        struct script_report *report)
{
    char byte;
    for (size_t matched = 0, seen = 0; script->mark[matched]; seen++) {
        if (seen > NOISE_MAX_BYTES || !socket_read_byte(fd, timeout_ms, &byte))
            return false;
        if (byte != script->mark[matched]) {
            pass_noise(report, noise_fd, script->mark, matched);
            matched = 0;
        }
        if (byte == script->mark[matched])
            matched++;
        else
            pass_noise(report, noise_fd, &byte, 1);
    }
    for (size_t seen = 0; seen <= NOISE_MAX_BYTES && socket_read_byte(fd, timeout_ms, &byte);
         seen++) {
        size_t at = MIN_OF(seen, sizeof report->text - 1);
        report->text[at] = byte == '\n' || byte == '\r' ? '\0' : byte; /* a terminal adds \r */
        if (byte == '\n')
            return true;
    }
    return false;
}
