/* Loops over the paths of a whole index. portable_keys.py documents each function.
 *
 *   lookup.c   goes from a table's rows to their paths, and back
 *   keys.c     derives keys from paths, and sorts by them
 *   sha256.c   hashes keys for split()
 */
#ifndef KEYS_H
#define KEYS_H

#include "scanner.h"

/* As in index/table.py. */
enum { OFFSET_EVERY = 16 };
struct table { struct span directories, directory_offsets, starts, names, name_offsets; };

/* As in portable_keys.py. */
enum { CUT_LAST_DOT, CUT_FIRST_DOT, CUT_LAST_SLASH };

static inline int64_t number_at(struct span numbers, size_t at) {
    int64_t number;
    memcpy(&number, numbers.data + 8 * at, 8);
    return number;
}

/* Return the length of the directory part of a path, with its slash. */
static inline size_t directory_size(struct span path) {
    const char *slash = memrchr(path.data, '/', path.size);
    return slash ? (size_t)(slash - path.data) + 1 : 0;
}

/* Packed strings in byte order. Equal strings keep their own order. Release it with free_sorted. */
struct sorted { const struct span *strings; const struct ranked *order; size_t count; struct buffer held[2]; };
int sort_packed(struct span packed, struct sorted *sorted);
void free_sorted(struct sorted *sorted);

/* The strings lie anywhere in memory, so this also asks for those that will be wanted next. */
static inline struct span sorted_at(const struct sorted *sorted, size_t at) {
    if (at + 16 < sorted->count) __builtin_prefetch(&sorted->strings[sorted->order[at + 16].row]);
    if (at + 8 < sorted->count) __builtin_prefetch(sorted->strings[sorted->order[at + 8].row].data);
    return sorted->strings[sorted->order[at].row];
}

int paths_at(const struct table *table, struct span rows, struct span prefix, struct buffer *out);
int find_rows(const struct table *table, struct span paths, struct buffer *out);
void cut_paths(struct span paths, int where, struct buffer *out);
void natural_keys(struct span paths, struct buffer *out);
int rank_keys(struct span keys, struct buffer *out);
int sort_paths(struct span paths, struct buffer *out);
void ending_with(struct span names, struct span suffixes, struct buffer *out);
int hash_keys(struct span lead, struct span keys, struct buffer *out);

#endif
