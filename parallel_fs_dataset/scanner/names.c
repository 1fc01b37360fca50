/* Screen, take, mark and join packed names. */
#include "scanner.h"

#include <sys/mman.h>
#include <unistd.h>

/* Filling new memory costs far more in page faults than in copying. It is only a hint. */
void prefer_huge_pages(char *data, size_t size) {
    if (size < 4 << 20) return;
    size_t before = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((void *)((uintptr_t)data - before), size + before, MADV_HUGEPAGE);
}

bool grow(struct buffer *buffer, size_t more) {
    size_t needed = buffer->size + more, doubled = 2 * buffer->capacity + 256;
    size_t capacity = needed > doubled ? needed : doubled;
    char *data = buffer->failed || needed < more ? NULL : realloc(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return false;
    }
    prefer_huge_pages(data, capacity);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

/* Not strncasecmp, which depends on the locale. */
static bool ends_with(struct span name, struct span lower_suffix) {
    if (name.size < lower_suffix.size) return false;
    const char *tail = name.data + name.size - lower_suffix.size;
    for (size_t at = 0; at < lower_suffix.size; at++) {
        char lower = tail[at] >= 'A' && tail[at] <= 'Z' ? tail[at] - 'A' + 'a' : tail[at];
        if (lower != lower_suffix.data[at]) return false;
    }
    return true;
}

char screen_name(struct span name, char kind, const struct rules *rules) {
    if (!rules->keep_hidden &&
        (name.data[0] == '.' || (name.size == 8 && !memcmp(name.data, "__MACOSX", 8))))
        return KIND_HIDDEN;
    bool trusted = kind == KIND_UNKNOWN && rules->trust_suffixes;
    if (!rules->suffixes.size || !(kind == KIND_FILE || trusted)) return kind;
    for (struct span suffixes = rules->suffixes; suffixes.size;)
        if (ends_with(name, pop_name(&suffixes))) return KIND_FILE;
    return trusted ? kind : KIND_REJECTED;
}

int screen_names(struct span names, struct span kinds, const struct rules *rules, struct buffer *out) {
    size_t row = 0;
    for (; names.size && row < kinds.size; row++)
        append_byte(out, screen_name(pop_name(&names), kinds.data[row], rules));
    return names.size || row < kinds.size ? EINVAL : 0;
}

int take_files(struct files files, struct span mask, struct buffer *out) {
    for (size_t row = 0; files.names.size && row < mask.size; row++) {
        struct span name = pop_name(&files.names);
        if (!has_row(&files, row)) return EINVAL;
        if (mask.data[row]) append_file(out, name, &files, row);
    }
    return 0;
}

int gather_values(struct span column, int64_t width, struct span rows, struct buffer *out) {
    if (width < 1 || width > 8) return EINVAL;
    reserve(out, rows.size / 8 * (size_t)width);
    for (size_t at = 0; at + 8 <= rows.size; at += 8) {
        uint64_t row;
        memcpy(&row, rows.data + at, 8);
        if (row >= column.size / (size_t)width) return EINVAL;
        append(out, column.data + row * (size_t)width, (size_t)width);
    }
    return 0;
}

/* Count NULs eight bytes at a time: this runs in the parent, over every name. */
void mark_names(struct span names, int64_t every, int64_t first, int64_t offset, struct buffer *out) {
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f, ones = 0x0101010101010101;
    int64_t to_pass = (every - first % every) % every;
    for (size_t at = 0; at < names.size;) {
        if (!to_pass) {
            append_number(out, offset + (int64_t)at);
            to_pass = every;
        }
        for (uint64_t word; at + 8 <= names.size; at += 8) {
            memcpy(&word, names.data + at, 8);
            uint64_t nuls = ~(((word & low_bits) + low_bits) | word | low_bits) >> 7;
            int64_t count = (int64_t)(nuls * ones >> 56);
            if (count >= to_pass) break;
            to_pass -= count;
        }
        while (to_pass && at < names.size) to_pass -= !names.data[at++];
    }
}

int join_paths(struct span prefix, struct span directories, struct span stops, int64_t first,
               struct span names, struct buffer *out) {
    struct buffer lead = {0};
    reserve(out, 3 * names.size);
    for (size_t at = 0; names.size && directories.size && at < stops.size / 8; at++) {
        struct span directory = pop_name(&directories);
        int64_t stop;
        memcpy(&stop, stops.data + 8 * at, 8);
        lead.size = 0;
        append(&lead, prefix.data, prefix.size);
        append(&lead, directory.data, directory.size);
        for (; names.size && first < stop; first++) {
            struct span name = pop_name(&names);
            append(out, lead.data, lead.size);
            append(out, name.data, name.size + 1);
        }
    }
    free(lead.data);
    return lead.failed ? ENOMEM : names.size ? EINVAL : 0;
}
