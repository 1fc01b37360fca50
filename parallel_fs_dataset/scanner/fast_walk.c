/* Walk directories depth first and in order, until time is up or one is not plain.
 *
 * A plain directory reads without error, and holds only entries whose type is given as file or
 * directory. Every other case has one implementation, in Python: the fast walk stops at such a
 * directory and hands over its entries, so that they are not read twice.
 */
#include "scanner.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

enum { NOT_PLAIN = -1, UNCHANGED = -2, MOST_BYTES_CARRIED = 1 << 16 };

struct walk {
    int root;
    size_t root_size;
    const struct rules *rules;
    int64_t huge;
    struct heartbeat *heartbeat;
    struct walk_result *found;
    struct refresh *refresh;
    struct record record; /* of the directory at hand */
    struct buffer stack; /* paths, the next one last, each before its NUL */
    struct buffer raw, files, directories, scratch;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#define EACH_ENTRY(entry, raw)                                                \
    for (const struct entry *entry = (const struct entry *)(raw).data;        \
         (const char *)entry < (raw).data + (raw).size;                       \
         entry = (const struct entry *)((const char *)entry + entry->size))

static bool is_huge(struct walk *walk, int directory) {
    int64_t count = 0, cookie = 0;
    EACH_ENTRY(entry, walk->raw) count++, cookie = entry->next_cookie;
    return walk->huge && hashed_size(directory, count, cookie, walk->huge);
}

static int read_whole(struct walk *walk, struct span path) {
    if (walk->root_size + path.size + NAME_MAX >= PATH_MAX) return NOT_PLAIN;
    memcpy(walk->heartbeat->label, path.data, path.size);
    walk->heartbeat->label_size = (int64_t)path.size;
    walk->heartbeat->beats++;
    int directory = openat(walk->root, path.size ? path.data : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    walk->heartbeat->beats++;
    if (directory < 0) return NOT_PLAIN;
    if (walk->refresh) {
        bool trusted = take_stamp(directory, walk->refresh, &walk->record);
        walk->heartbeat->beats++;
        if (!trusted || find_unchanged(walk->refresh, path, &walk->record))
            return close(directory), trusted ? UNCHANGED : NOT_PLAIN;
    }
    walk->raw.size = 0;
    bool whole = !read_page(directory, &walk->raw, walk->heartbeat) && !is_huge(walk, directory);
    for (size_t before = 0; whole && before < walk->raw.size;) {
        before = walk->raw.size;
        whole = !read_page(directory, &walk->raw, walk->heartbeat);
    }
    close(directory);
    return whole ? 0 : NOT_PLAIN;
}

static void hand_over_entries(struct walk *walk) {
    walk->found->has_entries = true;
    EACH_ENTRY(entry, walk->raw) {
        char kind = kind_of_entry(entry);
        if (!kind) continue;
        append(&walk->found->out[ENTRY_NAMES], entry->name, strlen(entry->name) + 1);
        append_byte(&walk->found->out[ENTRY_KINDS], kind);
    }
}

static bool is_deepest(struct span path, long long max_depth) {
    long long depth = 1;
    for (size_t at = 0; max_depth && at < path.size; at++) depth += path.data[at] == '/';
    return max_depth && depth >= max_depth;
}

/* Sort the entries into files and directories, and count the rest. False if one is neither. */
static bool classify(struct walk *walk, struct span path) {
    struct walk_result *found = walk->found;
    long long hidden = 0, rejected = 0, pruned = 0;
    bool deepest = is_deepest(path, walk->rules->max_depth);
    struct span example = {0};
    walk->files.size = walk->directories.size = 0;
    EACH_ENTRY(entry, walk->raw) {
        char kind = kind_of_entry(entry);
        if (!kind) continue;
        struct span name = {entry->name, strlen(entry->name)};
        kind = screen_name(name, kind, walk->rules);
        if (kind == KIND_FILE) append(&walk->files, &name, sizeof name);
        else if (kind == KIND_DIRECTORY && deepest) pruned++;
        else if (kind == KIND_DIRECTORY) append(&walk->directories, &name, sizeof name);
        else if (kind == KIND_HIDDEN) hidden++;
        else if (kind == KIND_REJECTED) rejected++, example = name;
        else return false;
    }
    found->hidden += hidden, found->rejected += rejected, found->pruned += pruned;
    walk->record.hidden = (uint32_t)hidden, walk->record.rejected = (uint32_t)rejected;
    walk->record.pruned = (uint32_t)pruned;
    if (!found->out[EXAMPLE].size) append(&found->out[EXAMPLE], example.data, example.size);
    return true;
}

static int emit_files(struct walk *walk, struct span path) {
    struct buffer *out = walk->found->out;
    const struct span *names = (const struct span *)walk->files.data;
    size_t count = walk->files.size / sizeof *names, before = out[NAMES].size;
    struct ranked *order = sort_spans(&walk->files, &walk->scratch);
    if (!order) return ENOMEM;
    for (size_t at = 0; at < count; at++)
        append(&out[NAMES], names[order[at].row].data, names[order[at].row].size + 1);
    append(&out[DIRECTORIES], path.data, path.size + 1);
    append_number(&out[COUNTS], (int64_t)count);
    append_number(&out[LENGTHS], (int64_t)(out[NAMES].size - before));
    return 0;
}

static int push_directories(struct walk *walk, struct span path) {
    const struct span *names = (const struct span *)walk->directories.data;
    struct ranked *order = sort_spans(&walk->directories, &walk->scratch);
    if (!order) return ENOMEM;
    for (size_t at = walk->directories.size / sizeof *names; at--;) {
        append(&walk->stack, path.data, path.size);
        append(&walk->stack, names[order[at].row].data, names[order[at].row].size);
        append(&walk->stack, "/", 2);
    }
    return walk->stack.failed ? ENOMEM : 0;
}

static int walk_directory(struct walk *walk, struct span path) {
    struct walk_result *found = walk->found;
    const struct record *record = &walk->record;
    int outcome = read_whole(walk, path);
    if (outcome == NOT_PLAIN) return NOT_PLAIN;
    if (outcome == UNCHANGED) {
        found->hidden += record->hidden, found->rejected += record->rejected;
        found->pruned += record->pruned, found->links += record->links;
        reuse(walk->refresh, path, &walk->directories, found);
        return push_directories(walk, path);
    }
    bool plain = classify(walk, path);
    if (walk->refresh) append(&found->out[RECORDS], record, sizeof *record);
    if (!plain) {
        hand_over_entries(walk);
        return NOT_PLAIN;
    }
    int error = emit_files(walk, path);
    return error ? error : push_directories(walk, path);
}

static struct span pop_path(struct buffer *stack) {
    const char *end = stack->data + stack->size - 1, *before = memrchr(stack->data, 0, stack->size - 1);
    const char *start = before ? before + 1 : stack->data;
    stack->size = (size_t)(start - stack->data);
    return (struct span){start, (size_t)(end - start)};
}

int fast_walk(const char *root, struct span pending, const struct rules *rules, double seconds,
          int64_t huge, struct heartbeat *heartbeat, struct refresh *refresh, struct walk_result *found) {
    double deadline = now() + seconds;
    heartbeat->label_size = 0;
    heartbeat->beats++;
    struct walk walk = {.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC), .root_size = strlen(root),
                        .rules = rules, .huge = huge, .heartbeat = heartbeat, .found = found,
                        .refresh = refresh};
    struct buffer *left = &found->out[PENDING], current = {0};
    int error = 0;
    while (!error && (walk.stack.size || pending.size)) {
        /* A copy, because its subdirectories overwrite it on the stack. */
        struct span next = walk.stack.size ? pop_path(&walk.stack) : pop_name(&pending);
        current.size = 0;
        append(&current, next.data, next.size + 1);
        error = current.failed ? ENOMEM : walk_directory(&walk, (struct span){current.data, next.size});
        if (walk.stack.size > MOST_BYTES_CARRIED || now() >= deadline) break;
    }
    found->needs_python = error == NOT_PLAIN;
    if (found->needs_python) append(left, current.data, current.size);
    while (error <= 0 && walk.stack.size) {
        struct span path = pop_path(&walk.stack);
        append(left, path.data, path.size + 1);
    }
    append(left, pending.data, pending.size);
    if (walk.root >= 0) close(walk.root);
    struct buffer *owned[] = {&current, &walk.stack, &walk.raw, &walk.files, &walk.directories, &walk.scratch};
    for (size_t at = 0; at < sizeof owned / sizeof *owned; at++) free(owned[at]->data);
    return found->needs_python ? 0 : error;
}
