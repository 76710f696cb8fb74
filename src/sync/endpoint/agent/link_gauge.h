/* How much work the link has in hand, judged from the bytes that were sent and those that the other
 * end has confirmed. Socket buffers and ssh's windows hide that from the writer. It has no clock
 * and no lock of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From this rate on, a CPU is as likely to be the limit as the link is. */
#define LINK_FAST_BYTES_PER_S 40e6

/* Start from LINK_GAUGE_UNMEASURED. */
struct link_gauge {
    uint64_t backlog_bytes;
    uint64_t busy_since_ns, last_change_ns;
    uint64_t round_trip_ns; /* the shortest so far; or 0 */
    bool times_round_trip;  /* nothing has been confirmed since the link was idle */
    /* Their ratio is the rate. Each confirmation makes the earlier ones count for less. */
    double recent_bytes, recent_ns;
};

/* 10 MB/s, with so little weight that the first confirmations overrule it. */
#define LINK_GAUGE_UNMEASURED ((struct link_gauge){.recent_bytes = 2e5, .recent_ns = 2e7})

void link_gauge_sent(struct link_gauge *gauge, uint64_t bytes, uint64_t now_ns);
void link_gauge_confirmed(struct link_gauge *gauge, uint64_t bytes, uint64_t now_ns);

double link_gauge_bytes_per_s(const struct link_gauge *gauge);
/* Whether bulk data is going out, and so far one stream could carry it much faster. */
bool link_gauge_one_stream_will_do(const struct link_gauge *gauge);
/* How long the link will stay busy if it is given nothing more. */
uint64_t link_gauge_slack_ms(const struct link_gauge *gauge, uint64_t now_ns);
