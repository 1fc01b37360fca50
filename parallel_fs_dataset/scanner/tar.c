/* Read a tar's headers: v7, ustar, GNU and pax. portable_tar.py has the same steps, and explains them.
 *
 * An entry is a member's header with the extended headers before it. Entries are taken whole or not at
 * all, so a scan can stop after any of them, and go on from another window of the file.
 */
#include "scanner.h"

#include <unistd.h>

enum { BLOCK = 512, CHECKED_BYTES = 156, LONGEST_PATH = 4096, LONGEST_EXTENSION = 4 << 20 };
enum { NAME = 0, SIZE = 124, MTIME = 136, CHECKSUM = 148, TYPE = 156, LINK = 157, MAGIC = 257, PREFIX = 345 };
enum { SPARSE_GOES_ON = 482, SPARSE_SIZE = 483, SPARSE_BLOCK_GOES_ON = 504 };

#define SECOND INT64_C(1000000000)
#define LARGEST_SIZE (INT64_C(1) << 60) /* so that adding it to a position cannot overflow */
#define LATEST_SECOND (INT64_MAX / SECOND - 1)

/* What the extended headers say of the coming member. */
struct overrides {
    struct buffer path, link, sparse_path;
    int64_t size, sparse_size, mtime;
    bool has_mtime;
};

/* Row k is for a byte that has k more after it, so that four bytes take one step. */
static uint32_t crc_table[4][256];

__attribute__((constructor)) static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_table[0][byte] = crc;
    }
    for (int row = 1; row < 4; row++)
        for (int byte = 0; byte < 256; byte++)
            crc_table[row][byte] = crc_table[row - 1][byte] >> 8 ^ crc_table[0][crc_table[row - 1][byte] & 0xff];
}

static uint32_t header_check(const char *header) {
    uint32_t crc = 0xffffffff;
    for (const uint8_t *at = (const uint8_t *)header; at < (const uint8_t *)header + CHECKED_BYTES; at += 4)
        crc = crc_table[3][(crc ^ at[0]) & 0xff] ^ crc_table[2][(crc >> 8 ^ at[1]) & 0xff] ^
              crc_table[1][(crc >> 16 ^ at[2]) & 0xff] ^ crc_table[0][crc >> 24 ^ at[3]];
    return ~crc;
}

static int64_t padded(int64_t size) { return (size + BLOCK - 1) / BLOCK * BLOCK; }

/* Return the bytes at a position, or NULL with the scan's status or error set. */
static const char *fetch(struct tar_scan *scan, int64_t at, int64_t size) {
    if (at + size > scan->end) return scan->status = TAR_CUT_SHORT, NULL;
    if (at >= scan->base && at + size <= scan->base + (int64_t)scan->window.size)
        return scan->window.data + (at - scan->base);
    scan->wanted = at + size;
    if (scan->descriptor < 0) return NULL;
    if (!reserve(&scan->scratch, (size_t)size)) return scan->error = ENOMEM, NULL;
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(scan->descriptor, scan->scratch.data + done, (size_t)(size - done), at + done);
        if (got < 0 && errno != EINTR) return scan->error = errno, NULL;
        if (!got) return scan->status = TAR_CUT_SHORT, NULL;
        if (got > 0) done += got;
    }
    scan->heartbeat->beats++;
    scan->base = at;
    scan->window = (struct span){scan->scratch.data, (size_t)size};
    return scan->window.data;
}

static bool parse_number(const char *field, int width, int64_t *number) {
    uint8_t lead = (uint8_t)field[0];
    int at = 0;
    *number = 0;
    if (lead == 0x80 || lead == 0xff) {
        for (*number = lead == 0xff ? -1 : 0, at = 1; at < width; at++) {
            if (*number >= LARGEST_SIZE / 256 || *number < -LARGEST_SIZE / 256) return false;
            *number = *number * 256 + (uint8_t)field[at];
        }
        return true;
    }
    while (at < width && field[at] == ' ') at++;
    while (at < width && field[at] >= '0' && field[at] <= '7') *number = *number * 8 + (field[at++] - '0');
    while (at < width && field[at] == ' ') at++;
    return at == width || !field[at];
}

/* Take up to 18 decimal digits off the start of the text. Return how many there were. */
static size_t pop_digits(struct span *text, int64_t *number) {
    size_t count = 0;
    for (*number = 0; count < text->size && count < 18; count++) {
        if (text->data[count] < '0' || text->data[count] > '9') break;
        *number = *number * 10 + (text->data[count] - '0');
    }
    text->data += count;
    text->size -= count;
    return count;
}

static bool pop_byte(struct span *text, char byte) {
    if (!text->size || text->data[0] != byte) return false;
    text->data++;
    text->size--;
    return true;
}

static int64_t to_nanoseconds(int64_t seconds) {
    return SECOND * (seconds > LATEST_SECOND ? LATEST_SECOND : seconds < -LATEST_SECOND ? -LATEST_SECOND : seconds);
}

static bool parse_time(struct span text, int64_t *time) {
    int64_t seconds, fraction = 0, sign = pop_byte(&text, '-') ? -1 : 1;
    if (!pop_digits(&text, &seconds)) return false;
    if (pop_byte(&text, '.')) {
        size_t digits = pop_digits(&text, &fraction);
        for (; digits > 9; digits--) fraction /= 10;
        for (; digits < 9; digits++) fraction *= 10;
    }
    if (text.size) return false;
    *time = sign * (to_nanoseconds(seconds) + fraction);
    return true;
}

static void set_text(struct buffer *buffer, const char *text, size_t size) {
    buffer->size = 0;
    append(buffer, text, strnlen(text, size));
}

static bool is(struct span key, const char *word) {
    return key.size == strlen(word) && !memcmp(key.data, word, key.size);
}

/* Each record is "LENGTH KEY=VALUE\n", where the length counts the whole record. */
static bool parse_pax(struct span rest, struct overrides *said) {
    while (rest.size && rest.data[0]) {
        struct span record = rest;
        int64_t length;
        size_t lead = pop_digits(&record, &length) + 1;
        if (!pop_byte(&record, ' ') || length > (int64_t)rest.size || length <= (int64_t)lead) return false;
        const char *end = rest.data + length - 1, *equals = memchr(record.data, '=', (size_t)(end - record.data));
        if (*end != '\n' || !equals) return false;
        struct span key = {record.data, (size_t)(equals - record.data)};
        struct span value = {equals + 1, (size_t)(end - equals - 1)};
        int64_t *size = is(key, "size") ? &said->size
                        : is(key, "GNU.sparse.size") || is(key, "GNU.sparse.realsize") ? &said->sparse_size
                                                                                       : NULL;
        if (size && (!pop_digits(&value, size) || value.size)) return false;
        if (is(key, "mtime")) said->has_mtime |= parse_time(value, &said->mtime);
        if (is(key, "path")) set_text(&said->path, value.data, value.size);
        if (is(key, "linkpath")) set_text(&said->link, value.data, value.size);
        if (is(key, "GNU.sparse.name")) set_text(&said->sparse_path, value.data, value.size);
        rest = (struct span){end + 1, rest.size - (size_t)length};
    }
    return true;
}

/* Return TAR_MORE for a sound header. Some old programs summed its bytes as signed. */
static int verify(const char *header) {
    uint32_t sum = 0, high = 0;
    uint64_t lanes = 0; /* four sums of 16 bits, each of 128 bytes */
    for (uint64_t at = 0, word; at < BLOCK; at += 8) {
        memcpy(&word, header + at, 8);
        lanes += (word & 0x00ff00ff00ff00ff) + (word >> 8 & 0x00ff00ff00ff00ff);
    }
    for (; lanes; lanes >>= 16) sum += lanes & 0xffff;
    if (!sum) return TAR_END;
    for (int at = CHECKSUM; at < TYPE; at++) sum += (uint32_t)' ' - (uint8_t)header[at];
    int64_t stated;
    if (!parse_number(header + CHECKSUM, 8, &stated)) return TAR_BAD_CHECKSUM;
    if (stated == sum) return TAR_MORE;
    for (int at = 0; at < BLOCK; at++) high += (at < CHECKSUM || at >= TYPE) && header[at] & 0x80;
    return stated == (int64_t)sum - 256 * (int64_t)high ? TAR_MORE : TAR_BAD_CHECKSUM;
}

static bool stop(struct tar_scan *scan, int status) { return scan->status = status, false; }

static bool says_more_than_a_time(const struct overrides *said) {
    return said->path.size || said->link.size || said->sparse_path.size || said->size >= 0 || said->sparse_size >= 0;
}

/* Read the extended headers into `said`, and the member's own into `header`. Leave `at` after it. */
static bool read_headers(struct tar_scan *scan, struct overrides *said, char *header, int64_t *at, int64_t *size) {
    for (bool first = true;; first = false) {
        const char *data = fetch(scan, *at, BLOCK);
        if (!data) return false;
        memcpy(header, data, BLOCK);
        int status = verify(header);
        if (status != TAR_MORE) return stop(scan, status == TAR_END && !first ? TAR_BAD_HEADER : status);
        if (!parse_number(header + SIZE, 12, size) || *size < 0) return stop(scan, TAR_BAD_HEADER);
        *at += BLOCK;
        char type = header[TYPE];
        if (!type || !strchr("LKxXg", type)) return true;
        if (*at + *size - scan->position > LONGEST_EXTENSION) return stop(scan, TAR_TOO_LONG);
        /* A header must follow, so one call reads both. */
        if (!(data = fetch(scan, *at, padded(*size) + BLOCK))) return false;
        *at += padded(*size);
        if (type == 'L' || type == 'K') set_text(type == 'L' ? &said->path : &said->link, data, (size_t)*size);
        else if (!parse_pax((struct span){data, (size_t)*size}, said)) return stop(scan, TAR_BAD_HEADER);
        if (type == 'g') return !says_more_than_a_time(said) || stop(scan, TAR_UNSUPPORTED);
    }
}

static char kind_of(char type) {
    switch (type) {
    case '1': return KIND_HARD_LINK;
    case '2': return KIND_LINK;
    case '5': case 'D': return KIND_DIRECTORY;
    case '3': case '4': case '6': case 'V': return KIND_OTHER;
    default: return KIND_FILE;
    }
}

static void set_path_from_header(struct buffer *path, const char *header) {
    if (!memcmp(header + MAGIC, "ustar", 6) && header[PREFIX]) {
        set_text(path, header + PREFIX, 155);
        append_byte(path, '/');
    }
    append(path, header + NAME, strnlen(header + NAME, 100));
}

static bool read_entry(struct tar_scan *scan, struct overrides *said, struct buffer *out) {
    char header[BLOCK];
    int64_t at = scan->position, size, seconds;
    said->path.size = said->link.size = said->sparse_path.size = 0;
    said->size = said->sparse_size = -1;
    said->has_mtime = false;
    if (!read_headers(scan, said, header, &at, &size)) return false;
    char type = header[TYPE], kind = kind_of(type);
    if (type == 'g') return scan->position = at, true;
    if (type == 'M') return stop(scan, TAR_UNSUPPORTED);
    if (!parse_number(header + MTIME, 12, &seconds)) return stop(scan, TAR_BAD_HEADER);
    if (type == 'S') {
        if (!parse_number(header + SPARSE_SIZE, 12, &said->sparse_size) || said->sparse_size < 0)
            return stop(scan, TAR_BAD_HEADER);
        for (bool goes_on = header[SPARSE_GOES_ON]; goes_on; at += BLOCK) {
            if (at - scan->position > LONGEST_EXTENSION) return stop(scan, TAR_TOO_LONG);
            const char *map = fetch(scan, at, BLOCK);
            if (!map) return false;
            goes_on = map[SPARSE_BLOCK_GOES_ON];
        }
    }
    if (said->size >= 0) size = said->size;
    if (type >= '1' && type <= '6') size = 0;
    int64_t next = at + padded(size);
    if (next > scan->end) return stop(scan, TAR_CUT_SHORT);

    struct buffer *path = said->sparse_path.size ? &said->sparse_path : &said->path;
    if (!path->size) set_path_from_header(path, header);
    if (!said->link.size) set_text(&said->link, header + LINK, 100);
    if (path->size > LONGEST_PATH || said->link.size > LONGEST_PATH) return stop(scan, TAR_TOO_LONG);
    bool has_slash = path->size && path->data[path->size - 1] == '/';
    if (has_slash && kind == KIND_FILE) kind = KIND_DIRECTORY;
    bool sparse = said->sparse_size >= 0 && kind == KIND_FILE;

    append(&out[TAR_PATHS], path->data, path->size);
    append_byte(&out[TAR_PATHS], 0);
    append_byte(&out[TAR_KINDS], kind);
    append_number(&out[TAR_SIZES], sparse ? said->sparse_size : size);
    append_number(&out[TAR_MTIMES], said->has_mtime ? said->mtime : to_nanoseconds(seconds));
    append_number(&out[TAR_OFFSETS], sparse ? scan->position : at);
    append_number(&out[TAR_LENGTHS], sparse ? next - scan->position : 0);
    uint32_t check = header_check(header);
    append(&out[TAR_CHECKS], &check, sizeof check);
    if (kind == KIND_LINK || kind == KIND_HARD_LINK) {
        append(&out[TAR_TARGETS], said->link.data, said->link.size);
        append_byte(&out[TAR_TARGETS], 0);
    }
    scan->position = next;
    return true;
}

int scan_tar(struct tar_scan *scan, struct buffer *out) {
    struct overrides said = {0};
    if (scan->position < 0 || scan->base < 0 || scan->end > LARGEST_SIZE || scan->position > LARGEST_SIZE ||
        scan->base > LARGEST_SIZE)
        return EINVAL;
    while (read_entry(scan, &said, out)) continue;
    if (said.path.failed || said.link.failed || said.sparse_path.failed) scan->error = ENOMEM;
    free(said.path.data);
    free(said.link.data);
    free(said.sparse_path.data);
    free(scan->scratch.data);
    return scan->error;
}
