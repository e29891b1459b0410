#include "lasear_link.h"

#include <string.h>

enum { VERSION = 1, KEEP_ALIVE = 1, FRAME = 2, CHUNK = 3, STATE_BYTES = 44, CHUNK_HEAD_BYTES = 8 };

typedef char double_must_have_64_bits[sizeof(double) == 8 ? 1 : -1];

/* A packet on its way out, in pieces no larger than a full-speed USB transfer. */
typedef struct {
    const lasear_link *link;
    uint32_t crc;
    size_t used;
    uint8_t bytes[64];
} packet;

/* CRC-32 as in zlib, four bits at a time. Start from all ones, and invert the result. */
static uint32_t crc_with(uint32_t crc, uint8_t byte) {
    static const uint32_t of_nibble[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
        0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
        0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc ^= byte;
    crc = (crc >> 4) ^ of_nibble[crc & 15];
    return (crc >> 4) ^ of_nibble[crc & 15];
}

static void flush(packet *out) {
    out->link->write(out->link->context, out->bytes, out->used);
    out->used = 0;
}

/* The low `count` bytes of `value`, least significant first. */
static void put(packet *out, uint32_t value, int count) {
    for (; count > 0; count--, value >>= 8) {
        if (out->used == sizeof out->bytes) flush(out);
        out->bytes[out->used++] = (uint8_t)value;
        out->crc = crc_with(out->crc, (uint8_t)value);
    }
}

static void put_double(packet *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put(out, (uint32_t)bits, 4);
    put(out, (uint32_t)(bits >> 32), 4);
}

static void begin(packet *out, const lasear_link *link, uint8_t kind, uint32_t payload_bytes) {
    out->link = link;
    out->crc = 0xFFFFFFFF;
    out->used = 0;
    put(out, 0xE7, 1);
    put(out, 'L', 1);
    put(out, VERSION, 1);
    put(out, kind, 1);
    put(out, payload_bytes, 2);
    put(out, ~out->crc, 2);
}

static void end(packet *out) {
    put(out, ~out->crc, 4);
    flush(out);
}

static void send_state(const lasear_link *link, uint8_t kind, uint32_t uptime_ms, uint32_t samples) {
    packet out;
    begin(&out, link, kind, STATE_BYTES);
    put(&out, link->flags, 2);
    put(&out, 'i', 1);
    put(&out, 2, 1);
    put(&out, uptime_ms, 4);
    put(&out, link->frames, 4);
    put(&out, link->triggers, 4);
    put(&out, samples, 4);
    put_double(&out, link->sample_rate_hz);
    put_double(&out, link->volts_per_count);
    put_double(&out, link->full_scale_v);
    end(&out);
}

void lasear_keep_alive(lasear_link *link, uint32_t uptime_ms) {
    send_state(link, KEEP_ALIVE, uptime_ms, 0);
}

void lasear_begin_frame(lasear_link *link, uint32_t uptime_ms, uint32_t samples) {
    link->frames++;
    link->triggers++;
    link->samples_sent = 0;
    send_state(link, FRAME, uptime_ms, samples);
}

void lasear_send_samples(lasear_link *link, const int16_t *samples, size_t count) {
    while (count > 0) {
        uint32_t in_chunk = (uint32_t)(count < LASEAR_CHUNK_SAMPLES ? count : LASEAR_CHUNK_SAMPLES);
        packet out;
        begin(&out, link, CHUNK, CHUNK_HEAD_BYTES + 2 * in_chunk);
        put(&out, link->frames, 4);
        put(&out, link->samples_sent, 4);
        for (uint32_t i = 0; i < in_chunk; i++) put(&out, (uint16_t)samples[i], 2);
        end(&out);
        link->samples_sent += in_chunk;
        samples += in_chunk;
        count -= in_chunk;
    }
}

void lasear_drop_trigger(lasear_link *link) { link->triggers++; }
