/* SHA-256 (FIPS 180-4) of many short keys. Each lane of a vector hashes one key. */
#include "keys.h"

#include <endian.h>

enum { LANES = 4, BLOCK = 64 };
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

static const uint32_t INITIAL[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

static const uint32_t ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

#define ROTATE(x, bits) ((x) >> (bits) | (x) << (32 - (bits)))

/* The first 16 words of the schedule are the block. */
static void compress(words *state, words *schedule) {
    for (int at = 16; at < 64; at++) {
        words x = schedule[at - 15], y = schedule[at - 2];
        schedule[at] = schedule[at - 16] + (ROTATE(x, 7) ^ ROTATE(x, 18) ^ x >> 3) + schedule[at - 7] +
                       (ROTATE(y, 17) ^ ROTATE(y, 19) ^ y >> 10);
    }
    words a = state[0], b = state[1], c = state[2], d = state[3];
    words e = state[4], f = state[5], g = state[6], h = state[7];
    for (int at = 0; at < 64; at++) {
        words first = h + (ROTATE(e, 6) ^ ROTATE(e, 11) ^ ROTATE(e, 25)) + (g ^ (e & (f ^ g))) +
                      ROUND_CONSTANTS[at] + schedule[at];
        words second = (ROTATE(a, 2) ^ ROTATE(a, 13) ^ ROTATE(a, 22)) + (b ^ ((a ^ b) & (b ^ c)));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

/* Replace the message with the lead, the key and SHA-256's padding. */
static bool pad(struct buffer *message, struct span lead, struct span key) {
    size_t size = lead.size + key.size, padded = (size + 8) / BLOCK * BLOCK + BLOCK;
    uint64_t bits = htobe64(8 * (uint64_t)size);
    message->size = 0;
    if (!reserve(message, padded)) return false;
    memset(message->data, 0, padded);
    append(message, lead.data, lead.size);
    append(message, key.data, key.size);
    append_byte(message, (char)0x80);
    memcpy(message->data + padded - 8, &bits, 8);
    message->size = padded;
    return true;
}

static void hash_lanes(const struct buffer *messages, int count, uint64_t *hashes) {
    words state[8], schedule[64];
    for (int at = 0; at < 8; at++) state[at] = (words){0} + INITIAL[at];
    for (size_t offset = 0, done = 0; done < (size_t)count; offset += BLOCK) {
        memset(schedule, 0, 16 * sizeof(words));
        for (int lane = 0; lane < count; lane++) {
            if (offset >= messages[lane].size) continue;
            const uint32_t *block = (const uint32_t *)(messages[lane].data + offset);
            for (int at = 0; at < 16; at++) schedule[at][lane] = be32toh(block[at]);
        }
        compress(state, schedule);
        for (int lane = 0; lane < count; lane++)
            if (offset + BLOCK == messages[lane].size)
                hashes[lane] = (uint64_t)state[0][lane] << 32 | state[1][lane], done++;
    }
}

int hash_keys(struct span lead, struct span keys, struct buffer *out) {
    struct buffer messages[LANES] = {{0}};
    int error = 0;
    while (keys.size && !error) {
        uint64_t hashes[LANES];
        int count = 0;
        while (keys.size && count < LANES)
            if (!pad(&messages[count++], lead, pop_name(&keys))) error = ENOMEM;
        if (error) break;
        hash_lanes(messages, count, hashes);
        append(out, hashes, 8 * (size_t)count);
    }
    for (int lane = 0; lane < LANES; lane++) free(messages[lane].data);
    return error;
}
