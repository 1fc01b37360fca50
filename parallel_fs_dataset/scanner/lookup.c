/* Go from a table's rows to their paths, and back.
 *
 * Only every 16th string has a stored offset. A cursor remembers the last string that it read, so
 * that neighbouring rows cost no search. A table may come from a file, so offsets are checked.
 */
#include "keys.h"

struct cursor { struct span packed, offsets, last; int64_t number; bool failed; };

static struct cursor cursor_over(struct span packed, struct span offsets) {
    return (struct cursor){packed, offsets, {"", 0}, -1, false};
}

static struct span string_at(struct cursor *cursor, int64_t number) {
    int64_t block = number / OFFSET_EVERY, at = cursor->number + 1;
    size_t offset = SIZE_MAX;
    if (number >= 0 && number == cursor->number) return cursor->last;
    if (at > 0 && at <= number && at / OFFSET_EVERY == block) {
        offset = (size_t)(cursor->last.data - cursor->packed.data) + cursor->last.size + 1;
    } else if (number >= 0 && (size_t)block < cursor->offsets.size / 8) {
        offset = (size_t)number_at(cursor->offsets, (size_t)block);
        at = block * OFFSET_EVERY;
    }
    for (; offset < cursor->packed.size; at++) {
        struct span string = {cursor->packed.data + offset, strlen(cursor->packed.data + offset)};
        if (at == number) return cursor->number = number, cursor->last = string;
        offset += string.size + 1;
    }
    cursor->failed = true;
    return (struct span){"", 0};
}

static size_t directory_of(struct span starts, int64_t row) {
    size_t low = 0, high = starts.size / 8 - 1;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (number_at(starts, middle) <= row) low = middle;
        else high = middle;
    }
    return low;
}

int paths_at(const struct table *table, struct span rows, struct span prefix, struct buffer *out) {
    struct cursor directories = cursor_over(table->directories, table->directory_offsets);
    struct cursor names = cursor_over(table->names, table->name_offsets);
    struct span starts = table->starts;
    size_t number = 0;
    if (rows.size && starts.size < 16) return EINVAL;
    for (size_t at = 0; at < rows.size / 8; at++) {
        int64_t row = number_at(rows, at);
        if (row < number_at(starts, number) || row >= number_at(starts, number + 1))
            number = directory_of(starts, row);
        struct span directory = string_at(&directories, (int64_t)number), name = string_at(&names, row);
        append(out, prefix.data, prefix.size);
        append(out, directory.data, directory.size);
        append(out, name.data, name.size + 1);
    }
    return directories.failed || names.failed ? EINVAL : 0;
}

/* Compare as the index sorts: by bytes, with a slash before all others. */
static int compare(struct span left, struct span right) {
    size_t at = 0, shorter = left.size < right.size ? left.size : right.size;
    while (at < shorter && left.data[at] == right.data[at]) at++;
    if (at == shorter) return (left.size > shorter) - (right.size > shorter);
    if (left.data[at] == '/') return -1;
    return right.data[at] == '/' ? 1 : (unsigned char)left.data[at] - (unsigned char)right.data[at];
}

/* Return the number of a string among those from `low` up to `high`, or -1. */
static int64_t search(struct cursor *cursor, int64_t low, int64_t high, struct span wanted) {
    /* Paths are sought in order, so the answer is often just after the last one. */
    int64_t probe = cursor->number, near = 3;
    if (low < 0) return -1;
    while (low < high && !cursor->failed) {
        if (near-- <= 0 || probe < low || probe >= high) {
            int64_t middle = low + (high - low) / 2, stored = middle - middle % OFFSET_EVERY;
            probe = stored > low ? stored : high - low > 2 * OFFSET_EVERY ? middle : low;
        }
        int order = compare(string_at(cursor, probe), wanted);
        if (!order) return probe;
        if (order < 0) low = ++probe;
        else high = probe;
    }
    return -1;
}

int find_rows(const struct table *table, struct span paths, struct buffer *out) {
    struct cursor directories = cursor_over(table->directories, table->directory_offsets);
    struct cursor names = cursor_over(table->names, table->name_offsets);
    struct sorted sorted;
    int error = sort_packed(paths, &sorted);
    if (!error && !reserve(out, 8 * sorted.count)) error = ENOMEM;
    for (size_t at = 0; !error && at < sorted.count; at++, out->size += 8) {
        struct span path = sorted_at(&sorted, at), directory = {path.data, directory_size(path)};
        struct span name = {path.data + directory.size, path.size - directory.size};
        int64_t row = -1, number = search(&directories, 0, (int64_t)(table->starts.size / 8) - 1, directory);
        if (number >= 0)
            row = search(&names, number_at(table->starts, (size_t)number),
                         number_at(table->starts, (size_t)number + 1), name);
        ((int64_t *)out->data)[sorted.order[at].row] = row;
    }
    free_sorted(&sorted);
    return directories.failed || names.failed ? EINVAL : error;
}
