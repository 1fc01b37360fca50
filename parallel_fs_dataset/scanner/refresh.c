/* Stamp a directory, and find it in the previous listing. backends/posix/stamps.py and
 * listing/refresh.py explain the rules. */
#include "scanner.h"

enum { MARK_EVERY = 16, SECOND = 1000000000 };

static bool is_trusted(const struct status *status, int64_t traits) {
    bool has_one_time = status->atime == status->mtime && status->mtime == status->ctime &&
                        !status->has_birth_time;
    return !(status->is_encrypted || (status->ctime % SECOND == 0 && !(traits & WHOLE_SECONDS)) ||
             (has_one_time && traits & MAY_SHOW_IMAGE) || (status->links < 2 && traits & MERGES_LAYERS));
}

bool take_stamp(int directory, const struct status *status, const struct volume *volume, int64_t now,
                struct record *record) {
    *record = (struct record){0};
    if (!volume->margin || status->ctime <= 0 || !is_trusted(status, volume->traits)) return true;
    int64_t horizon = now - volume->margin;
    if (status->ctime >= horizon || status->mtime >= horizon) return !(volume->traits & LOCAL);
    uint64_t handle = volume->traits & SHARED_INODE_NUMBERS ? handle_hash(directory) : 0;
    *record = (struct record){.identity = volume->salt ^ status->inode ^ handle,
                              .mtime = status->mtime, .ctime = status->ctime};
    return true;
}

static int64_t number_at(struct span numbers, size_t at) {
    int64_t number = 0;
    if (at < numbers.size / 8) memcpy(&number, numbers.data + 8 * at, 8);
    return number;
}

/* In index order, where a slash comes before every other byte. */
static int compare_paths(const char *one, const char *other) {
    while (*one && *one == *other) one++, other++;
    int left = *one == '/' ? 0 : *one ? (unsigned char)*one : -1;
    int right = *other == '/' ? 0 : *other ? (unsigned char)*other : -1;
    return left - right;
}

static struct span from_group(const struct refresh *refresh, size_t group) {
    struct span all = refresh->directories;
    uint64_t offset = (uint64_t)number_at(refresh->marks, group);
    return offset < all.size ? (struct span){all.data + offset, all.size - offset} : (struct span){"", 0};
}

/* Move `rest` and `next` past the path. Mostly it is the very next one. */
static bool seek_past(struct refresh *refresh, struct span path) {
    if (!refresh->rest.size || strcmp(refresh->rest.data, path.data)) {
        size_t low = 0, high = refresh->marks.size / 8;
        while (high - low > 1) {
            size_t middle = low + (high - low) / 2;
            if (compare_paths(from_group(refresh, middle).data, path.data) <= 0) low = middle;
            else high = middle;
        }
        refresh->rest = from_group(refresh, low);
        refresh->next = low * MARK_EVERY;
    }
    for (int tries = 0; refresh->rest.size && tries < MARK_EVERY; tries++) {
        refresh->next++;
        if (!strcmp(pop_name(&refresh->rest).data, path.data)) return true;
    }
    return false;
}

bool find_unchanged(struct refresh *refresh, struct span path, struct record *record) {
    struct record old;
    if (!seek_past(refresh, path) || refresh->next > refresh->records.size / sizeof old) return false;
    memcpy(&old, refresh->records.data + (refresh->next - 1) * sizeof old, sizeof old);
    if (old.identity != record->identity || old.mtime != record->mtime || old.ctime != record->ctime)
        return false;
    *record = old;
    return true;
}

void reuse(const struct refresh *refresh, struct span path, struct buffer *children, struct walk_result *found) {
    children->size = 0;
    for (struct span rest = refresh->rest; rest.size;) {
        struct span below = pop_name(&rest);
        if (below.size <= path.size || memcmp(below.data, path.data, path.size)) break;
        struct span name = {below.data + path.size, below.size - path.size - 1};
        if (!memchr(name.data, '/', name.size)) append(children, &name, sizeof name);
    }
    struct buffer *spans = &found->out[REUSED];
    int64_t stop = (int64_t)refresh->next;
    if (spans->size && number_at((struct span){spans->data, spans->size}, spans->size / 8 - 1) == stop - 1)
        spans->size -= 8;
    else
        append_number(spans, stop - 1);
    append_number(spans, stop);
    found->files_reused += number_at(refresh->starts, refresh->next) - number_at(refresh->starts, refresh->next - 1);
}
