/* Derive keys from packed paths, and sort by them. */
#include "keys.h"

int sort_packed(struct span packed, struct sorted *sorted) {
    *sorted = (struct sorted){0};
    size_t count = 0;
    for (struct span rest = packed; rest.size; count++) pop_name(&rest);
    if (!reserve(&sorted->held[0], count * sizeof(struct span))) return ENOMEM;
    while (packed.size) {
        struct span string = pop_name(&packed);
        append(&sorted->held[0], &string, sizeof string);
    }
    sorted->strings = (const struct span *)sorted->held[0].data;
    sorted->order = sort_spans(&sorted->held[0], &sorted->held[1]);
    sorted->count = count;
    return sorted->order ? 0 : ENOMEM;
}

void free_sorted(struct sorted *sorted) {
    free(sorted->held[0].data);
    free(sorted->held[1].data);
}

static bool equal(struct span left, struct span right) {
    return left.size == right.size && !memcmp(left.data, right.data, left.size);
}

void cut_paths(struct span paths, int where, struct buffer *out) {
    reserve(out, paths.size);
    while (paths.size) {
        struct span path = pop_name(&paths);
        size_t name = directory_size(path), size = path.size;
        if (where == CUT_LAST_SLASH) {
            size = name ? name - 1 : 0;
        } else if (name < size) {
            const char *from = path.data + name + 1, *dot;
            dot = where == CUT_FIRST_DOT ? memchr(from, '.', size - name - 1) : memrchr(from, '.', size - name - 1);
            if (dot) size = (size_t)(dot - path.data);
        }
        append(out, path.data, size);
        append_byte(out, 0);
    }
}

/* In a key, a slash is byte 1, so that it sorts first. The bytes below it move up to make room. */
static inline char slash_first(char byte) {
    return byte == '/' ? 1 : (unsigned char)byte < '/' ? byte + 1 : byte;
}

static inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

void natural_keys(struct span paths, struct buffer *out) {
    reserve(out, paths.size + paths.size / 2);
    while (paths.size) {
        struct span path = pop_name(&paths);
        if (!reserve(out, 3 * path.size + 1)) return;
        char *to = out->data + out->size;
        for (const char *from = path.data; *from;) {
            if (!is_digit(*from)) {
                *to++ = slash_first(*from++);
                continue;
            }
            while (*from == '0') from++;
            size_t digits = 0;
            while (is_digit(from[digits])) digits++;
            *to++ = '0';
            size_t length = digits;
            for (; length >= 254; length -= 254) *to++ = (char)255;
            *to++ = (char)(length + 1);
            while (digits--) *to++ = *from++;
        }
        *to++ = 0;
        out->size = (size_t)(to - out->data);
    }
}

int rank_keys(struct span keys, struct buffer *out) {
    struct sorted sorted;
    struct span previous = {"", 0};
    int64_t rank = -1;
    int error = sort_packed(keys, &sorted);
    if (!error && !reserve(out, 8 * sorted.count)) error = ENOMEM;
    for (size_t at = 0; !error && at < sorted.count; at++, out->size += 8) {
        struct span key = sorted_at(&sorted, at);
        rank += !at || !equal(key, previous);
        ((int64_t *)out->data)[sorted.order[at].row] = rank;
        previous = key;
    }
    free_sorted(&sorted);
    return error;
}

/* A directory's files come before its subdirectories, so a name's key starts with one more slash. */
static void index_order_keys(struct span paths, struct buffer *out) {
    reserve(out, paths.size + paths.size / 8);
    while (paths.size) {
        struct span path = pop_name(&paths);
        if (!reserve(out, path.size + 2)) return;
        size_t name = directory_size(path), at = 0;
        char *to = out->data + out->size;
        for (; at < name; at++) to[at] = slash_first(path.data[at]);
        to[name] = 1;
        for (; at < path.size; at++) to[at + 1] = slash_first(path.data[at]);
        to[path.size + 1] = 0;
        out->size += path.size + 2;
    }
}

/* Undo slash_first, and add a NUL. */
static void append_restored(struct buffer *out, const char *key, size_t size) {
    if (!reserve(out, size + 1)) return;
    char *to = out->data + out->size;
    for (size_t at = 0; at < size; at++)
        to[at] = key[at] == 1 ? '/' : (unsigned char)key[at] <= '/' ? key[at] - 1 : key[at];
    to[size] = 0;
    out->size += size + 1;
}

int sort_paths(struct span paths, struct buffer *out) {
    struct buffer *directories = &out[0], *counts = &out[1], *lengths = &out[2], *names = &out[3], *rows = &out[4];
    struct buffer keys = {0};
    struct sorted sorted;
    index_order_keys(paths, &keys);
    int error = sort_packed((struct span){keys.data, keys.size}, &sorted);
    if (!error && (keys.failed || !reserve(rows, 8 * sorted.count))) error = ENOMEM;
    reserve(names, paths.size);
    append_byte(directories, 0);
    struct span previous = {"", 0}, current = {"", 0};
    int64_t row = -1, count = 0, length = 0;
    for (size_t at = 0; !error && at < sorted.count; at++, rows->size += 8) {
        struct span key = sorted_at(&sorted, at);
        if (!equal(key, previous)) {
            const char *name = (const char *)memrchr(key.data, 1, key.size) + 1;
            struct span directory = {key.data, (size_t)(name - 1 - key.data)};
            if (!equal(directory, current)) {
                append_number(counts, count);
                append_number(lengths, length);
                append_restored(directories, directory.data, directory.size);
                current = directory, count = length = 0;
            }
            append_restored(names, name, key.size - directory.size - 1);
            row++, count++, length += (int64_t)(key.size - directory.size);
        }
        ((int64_t *)rows->data)[sorted.order[at].row] = row;
        previous = key;
    }
    append_number(counts, count);
    append_number(lengths, length);
    free_sorted(&sorted);
    free(keys.data);
    return error;
}

static inline unsigned char lower(char byte) { return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte; }

/* Every listing ends with this, so nearly all names are ruled out by their last byte alone. */
void ending_with(struct span names, struct span suffixes, struct buffer *out) {
    bool can_end[256] = {0};
    for (struct span rest = suffixes; rest.size;) {
        struct span suffix = pop_name(&rest);
        if (suffix.size) can_end[(unsigned char)suffix.data[suffix.size - 1]] = true;
    }
    struct rules rules = {.keep_hidden = true, .suffixes = suffixes};
    for (int64_t row = 0; names.size; row++) {
        struct span name = pop_name(&names);
        if (name.size && can_end[lower(name.data[name.size - 1])] && screen_name(name, KIND_FILE, &rules) == KIND_FILE)
            append_number(out, row);
    }
}
