/* The device's side of lasear's serial protocol (docs/protocol.md), for 16-bit counts.
 *
 * C99 for either byte order, with no allocation, no globals and no library call but memcpy.
 * Call it from one context at a time: a packet must not be written into the middle of another.
 */
#ifndef LASEAR_LINK_H
#define LASEAR_LINK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    LASEAR_EMULATED = 1,  /* no laser is behind these frames */
    LASEAR_SIMULATED = 2, /* nor any tissue, as with a built-in test signal */
    LASEAR_CHUNK_SAMPLES = 512,
};

/* Zero it at start-up, then fill in the first group. */
typedef struct {
    /* Sends all the bytes, or copies them to a queue: they are not valid after it returns. */
    void (*write)(void *context, const uint8_t *bytes, size_t count);
    void *context;
    double sample_rate_hz;
    double volts_per_count;
    double full_scale_v; /* the top count in volts, so that clipping is noticed; 0 if unknown */
    uint16_t flags;

    uint32_t frames, triggers; /* since start-up */
    uint32_t samples_sent;     /* of the current frame */
} lasear_link;

/* Call it first of all, and then every 100 ms. */
void lasear_keep_alive(lasear_link *link, uint32_t uptime_ms);

/* Call it at a trigger. Exactly `samples` must follow, through lasear_send_samples. If the last
 * frame is still on its way, drop the trigger instead: the host cannot see that a frame waited. */
void lasear_begin_frame(lasear_link *link, uint32_t uptime_ms, uint32_t samples);

/* The frame's next samples, in pieces of any size. The sooner they go, the sooner the decision. */
void lasear_send_samples(lasear_link *link, const int16_t *samples, size_t count);

/* Call it for each trigger that was not captured. The host stops the laser when it learns of it. */
void lasear_drop_trigger(lasear_link *link);

#ifdef __cplusplus
}
#endif
#endif
