/* Sort and merge names as bytes.
 *
 * The sort is a radix sort from the most significant end. Each name is represented by eight of its
 * bytes, taken after the prefix that its group shares, so most passes touch no name.
 */
#include "scanner.h"

#include <endian.h>

enum { FEW = 24, BUCKETS = 256 };

static inline uint64_t key_at(struct span name, size_t depth) {
    uint64_t key = 0;
    if (name.size >= depth + 8) {
        memcpy(&key, name.data + depth, 8);
        return be64toh(key);
    }
    for (size_t at = depth; at < name.size; at++)
        key |= (uint64_t)(unsigned char)name.data[at] << (56 - 8 * (at - depth));
    return key;
}

/* Not strcmp: a name may be part of a longer string, as a folder's is of its path. */
static inline bool comes_after(struct span left, struct span right) {
    int order = memcmp(left.data, right.data, left.size < right.size ? left.size : right.size);
    return order ? order > 0 : left.size > right.size;
}

static void sort_few(const struct span *names, struct ranked *items, size_t count) {
    for (size_t next = 1; next < count; next++) {
        struct ranked item = items[next];
        size_t at = next;
        for (; at && items[at - 1].key >= item.key; at--) {
            if (items[at - 1].key == item.key && !comes_after(names[items[at - 1].row], names[item.row])) break;
            items[at] = items[at - 1];
        }
        items[at] = item;
    }
}

/* The items' keys are their bytes from `depth`, before which they are all alike. */
static void sort_group(const struct span *names, struct ranked *items, struct ranked *spare,
                       size_t count, size_t depth) {
    while (count > FEW) {
        uint64_t differing = 0;
        for (size_t at = 1; at < count; at++) differing |= items[at].key ^ items[0].key;
        if (!differing) {
            if (!(items[0].key & 0xff)) return; /* they end here, so they are equal */
            depth += 8;
            for (size_t at = 0; at < count; at++) items[at].key = key_at(names[items[at].row], depth);
            continue;
        }
        int highest = 63 - __builtin_clzll(differing), shift = highest > 7 ? highest - 7 : 0;
        size_t ends[BUCKETS] = {0}, start = 0, largest_start = 0, largest = 0;
        for (size_t at = 0; at < count; at++) ends[items[at].key >> shift & 0xff]++;
        unsigned char used[BUCKETS];
        int used_count = 0;
        for (int bucket = 0; bucket < BUCKETS; bucket++) {
            size_t size = ends[bucket];
            if (!size) continue;
            if (size > largest) largest = size, largest_start = start;
            used[used_count++] = (unsigned char)bucket;
            ends[bucket] = start;
            start += size;
        }
        for (size_t at = 0; at < count; at++) spare[ends[items[at].key >> shift & 0xff]++] = items[at];
        memcpy(items, spare, count * sizeof *items);
        /* Recursing into all but the largest bucket keeps the stack logarithmic. */
        start = 0;
        for (int at = 0; at < used_count; start = ends[used[at++]])
            if (start != largest_start && ends[used[at]] - start > 1)
                sort_group(names, items + start, spare, ends[used[at]] - start, depth);
        items += largest_start;
        count = largest;
    }
    sort_few(names, items, count);
}

struct ranked *sort_spans(const struct buffer *spans, struct buffer *scratch) {
    const struct span *names = (const struct span *)spans->data;
    size_t count = spans->size / sizeof *names;
    if (spans->failed || !reserve(scratch, 2 * count * sizeof(struct ranked))) return NULL;
    size_t shared = count ? names[0].size : 0;
    for (size_t row = 1; row < count && shared; row++) {
        size_t at = 0;
        while (at < shared && names[row].data[at] == names[0].data[at]) at++;
        shared = at;
    }
    struct ranked *items = (struct ranked *)scratch->data;
    for (size_t row = 0; row < count; row++) items[row] = (struct ranked){key_at(names[row], shared), row};
    sort_group(names, items, items + count, count, shared);
    return items;
}

int sort_files(struct files files, bool unique, struct buffer *out) {
    struct buffer spans = {0}, scratch = {0};
    reserve(&out[0], files.names.size);
    size_t count = 0;
    for (struct span rest = files.names; rest.size; count++) {
        struct span name = pop_name(&rest);
        append(&spans, &name, sizeof name);
    }
    struct ranked *order = sort_spans(&spans, &scratch);
    int error = !order ? ENOMEM : count && !has_row(&files, count - 1) ? EINVAL : 0;
    const struct span *names = (const struct span *)spans.data;
    for (size_t at = 0; !error && at < count; at++) {
        if (at + 16 < count) __builtin_prefetch(&names[order[at + 16].row]);
        if (at + 8 < count) __builtin_prefetch(names[order[at + 8].row].data);
        if (!(unique && is_repeat(names, order, at))) append_file(out, names[order[at].row], &files, order[at].row);
    }
    free(spans.data);
    free(scratch.data);
    return error;
}

struct cursor { struct files *files; size_t row; };

static void sift_down(struct cursor *heap, size_t count, size_t at) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count &&
            strcmp(heap[child + 1].files->names.data, heap[child].files->names.data) < 0)
            child++;
        if (strcmp(heap[at].files->names.data, heap[child].files->names.data) <= 0) return;
        struct cursor parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

int merge_files(struct files *pieces, size_t piece_count, struct buffer *out) {
    struct cursor *heap = malloc((piece_count + 1) * sizeof *heap);
    if (!heap) return ENOMEM;
    size_t count = 0;
    for (size_t at = 0; at < piece_count; at++)
        if (pieces[at].names.size) heap[count++] = (struct cursor){&pieces[at], 0};
    for (size_t at = count / 2; at--;) sift_down(heap, count, at);
    while (count && has_row(heap->files, heap->row)) {
        struct span name = pop_name(&heap->files->names);
        append_file(out, name, heap->files, heap->row++);
        if (!heap->files->names.size) heap[0] = heap[--count];
        sift_down(heap, count, 0);
    }
    free(heap);
    return count ? EINVAL : 0;
}
