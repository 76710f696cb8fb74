#include "sync/endpoint/agent/link_gauge.h"

#include "base/buf.h"

#define MS_NS 1e6
#define SECOND_NS 1e9
#define BULK_BYTES 65536         /* with less under way, the time that passes is the round trip's */
#define PAUSE_NS (3 * SECOND_NS) /* after so long, it was the other end that had nothing to say */
#define SLOW_START_TRIPS 4       /* that a new TCP connection takes for its first bulk frame */
#define STREAM_WINDOW_BYTES 2e6  /* sshd lets a channel have so much under way */
#define DECAY 0.9
#define FIRST_SLACK_NS (400 * MS_NS)

void link_gauge_sent(struct link_gauge *gauge, uint64_t bytes, uint64_t now_ns)
{
    if (!gauge->backlog_bytes) {
        gauge->busy_since_ns = gauge->last_change_ns = now_ns;
        gauge->times_round_trip = true;
    }
    gauge->backlog_bytes += bytes;
}

void link_gauge_confirmed(struct link_gauge *gauge, uint64_t bytes, uint64_t now_ns)
{
    bytes = MIN_OF(bytes, gauge->backlog_bytes);
    if (!bytes)
        return;
    uint64_t took_ns = now_ns - gauge->last_change_ns;
    bool bulk = gauge->backlog_bytes >= BULK_BYTES;
    if (!gauge->round_trip_ns)
        gauge->round_trip_ns = took_ns / (bulk ? SLOW_START_TRIPS : 1);
    else if (gauge->times_round_trip && took_ns < gauge->round_trip_ns)
        gauge->round_trip_ns = took_ns;
    gauge->times_round_trip = false;
    if (bulk && (double)took_ns < PAUSE_NS) {
        gauge->recent_bytes = DECAY * gauge->recent_bytes + (double)bytes;
        gauge->recent_ns = DECAY * gauge->recent_ns + (double)took_ns;
    }
    gauge->backlog_bytes -= bytes;
    gauge->last_change_ns = now_ns;
}

double link_gauge_bytes_per_s(const struct link_gauge *gauge)
{
    return SECOND_NS * gauge->recent_bytes / MAX_OF(gauge->recent_ns, 1);
}

bool link_gauge_one_stream_will_do(const struct link_gauge *gauge)
{
    double bytes_per_s = link_gauge_bytes_per_s(gauge);
    return gauge->backlog_bytes >= BULK_BYTES && bytes_per_s < LINK_FAST_BYTES_PER_S &&
           bytes_per_s * (double)gauge->round_trip_ns / SECOND_NS < 0.7 * STREAM_WINDOW_BYTES;
}

/* A round trip's worth of the backlog is on its way already. While TCP gathers speed the rate says
 * too little, so a link has to have been busy for long to be believed that it will be. */
uint64_t link_gauge_slack_ms(const struct link_gauge *gauge, uint64_t now_ns)
{
    double drain_ns = (double)gauge->backlog_bytes * gauge->recent_ns / gauge->recent_bytes;
    double believed_ns = FIRST_SLACK_NS + (double)(now_ns - gauge->busy_since_ns);
    double slack_ns = MIN_OF(drain_ns - (double)gauge->round_trip_ns, believed_ns);
    return (uint64_t)(MAX_OF(slack_ns, 0) / MS_NS);
}
