/* Walk directories depth first and in order, until time is up or one is not plain.
 *
 * A plain directory reads and closes without error, and holds only entries whose type is given as
 * file or directory. Every other case has one implementation, in Python. The fast walk stops at the
 * first page that is not plain, and hands over the open directory with the entries read so far.
 */
#include "scanner.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

enum { START_AGAIN = -1, HAND_OVER = -2, UNCHANGED = -3, MOST_BYTES_CARRIED = 1 << 16 };
enum { ENOUGH_TO_ESTIMATE = 200, SHORTEST_FULL_PAGE = 16 };

struct walk {
    int root;
    size_t root_size;
    const struct walk_options *options;
    struct heartbeat *heartbeat;
    struct walk_result *found;
    struct globs globs;
    struct buffer stack; /* paths, the next one last, each before its NUL */
    /* Of the directory at hand. */
    struct volume volume;
    struct record record;
    struct buffer raw, files, directories, scratch;
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#define EACH_ENTRY(entry, raw, start)                                            \
    for (const struct entry *entry = (const struct entry *)((raw).data + start); \
         (const char *)entry < (raw).data + (raw).size;                          \
         entry = (const struct entry *)((const char *)entry + entry->size))

static bool find_volume(struct walk *walk, uint64_t device) {
    struct span volumes = walk->options->volumes;
    for (size_t at = 0; at + sizeof walk->volume <= volumes.size; at += sizeof walk->volume) {
        memcpy(&walk->volume, volumes.data + at, sizeof walk->volume);
        if (walk->volume.device == device) return true;
    }
    return false;
}

/* As estimated_size in backends/posix/ext4_split.py. */
static bool is_huge(const struct walk *walk, int64_t count, int64_t cookie) {
    return walk->options->huge && walk->volume.traits & HASHED_COOKIES && count >= ENOUGH_TO_ESTIMATE &&
           cookie > UINT32_MAX && (double)count * ((double)INT64_MAX / (double)cookie) >= walk->options->huge;
}

static bool is_plain(const struct entry *entry, const struct rules *rules) {
    char kind = kind_of_entry(entry);
    if (!kind || kind == KIND_FILE || kind == KIND_DIRECTORY) return true;
    kind = screen_name((struct span){entry->name, strlen(entry->name)}, kind, rules);
    return kind == KIND_FILE || kind == KIND_HIDDEN;
}

static int read_pages(struct walk *walk, int directory) {
    int64_t traits = walk->volume.traits;
    for (size_t start = 0;; start = walk->raw.size) {
        if (read_page(directory, &walk->raw, walk->heartbeat)) return START_AGAIN;
        const struct entry *last = NULL;
        int64_t count = 0;
        bool plain = true;
        EACH_ENTRY(entry, walk->raw, start) count++, last = entry, plain &= is_plain(entry, &walk->options->rules);
        if (!last) return 0;
        if (!plain || (!start && is_huge(walk, count, last->next_cookie))) return HAND_OVER;
        /* ext4 marks its last entry, which saves the call that would return nothing. */
        if (traits & HASHED_COOKIES && last->next_cookie == INT64_MAX) return 0;
        if (traits & READDIRPLUS && walk->options->wants_readdirplus && count >= SHORTEST_FULL_PAGE)
            keep_readdirplus(directory, last->name);
    }
}

static int read_open_directory(struct walk *walk, int directory, struct span path) {
    const struct walk_options *options = walk->options;
    struct status status;
    if (status_of(directory, options->refresh != NULL, &status)) return START_AGAIN;
    walk->heartbeat->beats++;
    if (!find_volume(walk, status.device)) return options->refresh ? START_AGAIN : HAND_OVER;
    if (options->refresh) {
        if (!take_stamp(directory, &status, &walk->volume, options->now, &walk->record)) return START_AGAIN;
        if (walk->record.ctime && find_unchanged(options->refresh, path, &walk->record)) return UNCHANGED;
    }
    int outcome = read_pages(walk, directory);
    if (outcome || !(walk->volume.traits & RENAME_MOVES)) return outcome;
    /* If it has changed since it was opened, an entry may have moved past the reader. */
    if (status_of(directory, true, &status)) return START_AGAIN;
    return status.ctime >= options->now - walk->volume.margin ? HAND_OVER : 0;
}

static void hand_over(struct walk *walk, int directory) {
    struct walk_result *found = walk->found;
    found->descriptor = directory;
    if (walk->options->refresh) append(&found->out[RECORDS], &walk->record, sizeof walk->record);
    if (!walk->raw.size) return;
    EACH_ENTRY(entry, walk->raw, 0) {
        char kind = kind_of_entry(entry);
        found->cookie = entry->next_cookie;
        if (!kind) continue;
        append(&found->out[ENTRY_NAMES], entry->name, strlen(entry->name) + 1);
        append_byte(&found->out[ENTRY_KINDS], kind);
    }
}

static int read_directory(struct walk *walk, struct span path) {
    if (walk->root_size + path.size + NAME_MAX >= PATH_MAX) return START_AGAIN;
    memcpy(walk->heartbeat->label, path.data, path.size);
    walk->heartbeat->label_size = (int64_t)path.size;
    walk->heartbeat->beats++;
    int directory = open_directory(walk->root, path.size ? path.data : ".");
    walk->heartbeat->beats++;
    if (directory < 0) return START_AGAIN;
    walk->raw.size = 0;
    int outcome = read_open_directory(walk, directory, path);
    if (outcome == HAND_OVER) hand_over(walk, directory);
    /* Lustre lists a directory short if a stripe is lost, and says so only here. */
    else if (close(directory)) return START_AGAIN;
    return outcome;
}

static bool is_deepest(struct span path, long long max_depth) {
    long long depth = 1;
    for (size_t at = 0; max_depth && at < path.size; at++) depth += path.data[at] == '/';
    return max_depth && depth >= max_depth;
}

/* Sort the entries into files and directories, and count the rest. False if one is in doubt. */
static bool classify(struct walk *walk, struct span path) {
    struct walk_result *found = walk->found;
    long long hidden = 0, rejected = 0, pruned = 0;
    const struct rules *rules = &walk->options->rules;
    bool deepest = is_deepest(path, rules->max_depth), has_globs = walk->globs.all.size;
    if (has_globs && !enter_directory(&walk->globs, path)) return false;
    struct span example = {0};
    walk->files.size = walk->directories.size = 0;
    EACH_ENTRY(entry, walk->raw, 0) {
        char kind = kind_of_entry(entry);
        if (!kind) continue;
        struct span name = {entry->name, strlen(entry->name)};
        kind = screen_name(name, kind, rules);
        if (kind == KIND_DIRECTORY && deepest) kind = KIND_PRUNED;
        if (has_globs && (kind == KIND_FILE || kind == KIND_DIRECTORY)) kind = match_name(&walk->globs, name, kind);
        if (kind == KIND_FILE) append(&walk->files, &name, sizeof name);
        else if (kind == KIND_PRUNED) pruned++;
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
    size_t repeats = 0; /* a server can show a file twice, if it is replaced meanwhile */
    for (size_t at = 0; at < count; at++) {
        if (is_repeat(names, order, at)) repeats++;
        else append(&out[NAMES], names[order[at].row].data, names[order[at].row].size + 1);
    }
    append(&out[DIRECTORIES], path.data, path.size + 1);
    append_number(&out[COUNTS], (int64_t)(count - repeats));
    append_number(&out[LENGTHS], (int64_t)(out[NAMES].size - before));
    return 0;
}

static int push_directories(struct walk *walk, struct span path) {
    const struct span *names = (const struct span *)walk->directories.data;
    struct ranked *order = sort_spans(&walk->directories, &walk->scratch);
    if (!order) return ENOMEM;
    for (size_t at = walk->directories.size / sizeof *names; at--;) {
        if (is_repeat(names, order, at)) continue;
        append(&walk->stack, path.data, path.size);
        append(&walk->stack, names[order[at].row].data, names[order[at].row].size);
        append(&walk->stack, "/", 2);
    }
    return walk->stack.failed ? ENOMEM : 0;
}

static int walk_directory(struct walk *walk, struct span path) {
    struct walk_result *found = walk->found;
    const struct record *record = &walk->record;
    int outcome = read_directory(walk, path);
    if (outcome == START_AGAIN || outcome == HAND_OVER) return outcome;
    if (outcome == UNCHANGED) {
        found->hidden += record->hidden, found->rejected += record->rejected;
        found->pruned += record->pruned, found->links += record->links;
        reuse(walk->options->refresh, path, &walk->directories, found);
        return push_directories(walk, path);
    }
    if (!classify(walk, path)) return START_AGAIN;
    if (walk->options->refresh) append(&found->out[RECORDS], record, sizeof *record);
    int error = emit_files(walk, path);
    return error ? error : push_directories(walk, path);
}

static struct span pop_path(struct buffer *stack) {
    const char *end = stack->data + stack->size - 1, *before = memrchr(stack->data, 0, stack->size - 1);
    const char *start = before ? before + 1 : stack->data;
    stack->size = (size_t)(start - stack->data);
    return (struct span){start, (size_t)(end - start)};
}

int fast_walk(struct span pending, const struct walk_options *options, struct heartbeat *heartbeat,
              struct walk_result *found) {
    double deadline = now() + options->seconds;
    heartbeat->label_size = 0;
    heartbeat->beats++;
    struct walk walk = {.root = open(options->root, O_PATH | O_DIRECTORY | O_CLOEXEC),
                        .root_size = strlen(options->root), .options = options, .heartbeat = heartbeat,
                        .found = found};
    struct buffer *left = &found->out[PENDING], current = {0};
    int error = load_globs(options->globs, &walk.globs);
    while (!error && (walk.stack.size || pending.size)) {
        /* A copy, because its subdirectories overwrite it on the stack. */
        struct span next = walk.stack.size ? pop_path(&walk.stack) : pop_name(&pending);
        current.size = 0;
        append(&current, next.data, next.size + 1);
        error = current.failed ? ENOMEM : walk_directory(&walk, (struct span){current.data, next.size});
        if (walk.stack.size > MOST_BYTES_CARRIED || now() >= deadline) break;
    }
    found->needs_python = error < 0;
    if (found->needs_python) append(left, current.data, current.size);
    while (error <= 0 && walk.stack.size) {
        struct span path = pop_path(&walk.stack);
        append(left, path.data, path.size + 1);
    }
    append(left, pending.data, pending.size);
    if (walk.root >= 0) close(walk.root);
    struct buffer *owned[] = {&current, &walk.stack, &walk.raw, &walk.files, &walk.directories,
                              &walk.scratch, &walk.globs.all, &walk.globs.for_files};
    for (size_t at = 0; at < sizeof owned / sizeof *owned; at++) free(owned[at]->data);
    return found->needs_python ? 0 : error;
}
