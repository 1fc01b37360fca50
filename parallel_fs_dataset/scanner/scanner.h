/* The scanner's C half. portable.py documents each function, and gives identical results.
 *
 * Only module.c and reads_module.c know Python.
 * A function that returns an int returns 0 or an errno.
 */
#ifndef SCANNER_H
#define SCANNER_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* As in forms.py. */
enum {
    KIND_FILE = 'f', KIND_DIRECTORY = 'd', KIND_LINK = 'l', KIND_UNKNOWN = '?', KIND_OTHER = 'o',
    KIND_LINKED_DIRECTORY = 'D', KIND_BROKEN_LINK = 'b', KIND_FAILED = 'x', KIND_GONE = 'g',
    KIND_HIDDEN = 'h', KIND_REJECTED = 'r', KIND_PRUNED = 'p', KIND_HARD_LINK = 'L',
};

/* As in system/heartbeat.py. */
struct heartbeat {
    volatile int64_t beats, label_size;
    int64_t thread_ident, kernel_thread;
    char label[4096];
};

/* Borrowed bytes. Packed names always end in a NUL: module.c checks. */
struct span { const char *data; size_t size; };

/* Owned bytes that grow. After a failed allocation `failed` stays set, so check once, at the end. */
struct buffer { char *data; size_t size, capacity; bool failed; };

struct files { struct span names, sizes, mtimes; };

struct rules { int keep_hidden; struct span suffixes; int trust_suffixes; long long max_depth; };

void prefer_huge_pages(char *data, size_t size);
bool grow(struct buffer *buffer, size_t more);

static inline bool reserve(struct buffer *buffer, size_t more) {
    return (buffer->data && buffer->capacity - buffer->size >= more) || grow(buffer, more);
}

static inline void append(struct buffer *buffer, const void *data, size_t size) {
    if (!size || !reserve(buffer, size)) return;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static inline void append_byte(struct buffer *buffer, char byte) { append(buffer, &byte, 1); }

static inline void append_number(struct buffer *buffer, int64_t number) {
    append(buffer, &number, sizeof number);
}

/* Take the first of some packed names. Its size leaves out the NUL. */
static inline struct span pop_name(struct span *packed) {
    struct span name = {packed->data, strlen(packed->data)};
    packed->data += name.size + 1;
    packed->size -= name.size + 1;
    return name;
}

/* `out` is three buffers: names, sizes and mtimes. */
static inline void append_file(struct buffer *out, struct span name, struct files *from, size_t row) {
    append(&out[0], name.data, name.size + 1);
    if (from->sizes.size) append(&out[1], from->sizes.data + 8 * row, 8);
    if (from->mtimes.size) append(&out[2], from->mtimes.data + 8 * row, 8);
}

static inline bool has_row(const struct files *files, size_t row) {
    return (!files->sizes.size || row < files->sizes.size / 8) &&
           (!files->mtimes.size || row < files->mtimes.size / 8);
}

char screen_name(struct span name, char kind, const struct rules *rules);
int screen_names(struct span names, struct span kinds, const struct rules *rules, struct buffer *out);
int take_files(struct files files, struct span mask, struct buffer *out);
int gather_values(struct span column, int64_t width, struct span rows, struct buffer *out);
void mark_names(struct span names, int64_t every, int64_t first, int64_t offset, struct buffer *out);
int join_paths(struct span prefix, struct span directories, struct span stops, int64_t first,
               struct span names, struct buffer *out);

/* `names` holds spans. Returns their order, which lives in `scratch`, or NULL. */
struct ranked { uint64_t key; size_t row; };
struct ranked *sort_spans(const struct buffer *names, struct buffer *scratch);
/* Tell whether the name at this place in the order equals the one before it. */
static inline bool is_repeat(const struct span *names, const struct ranked *order, size_t at) {
    return at && order[at].key == order[at - 1].key &&
           !strcmp(names[order[at].row].data, names[order[at - 1].row].data);
}
int sort_files(struct files files, bool unique, struct buffer *out);
int merge_files(struct files *pieces, size_t count, struct buffer *out);

struct entry { uint64_t inode; int64_t next_cookie; uint16_t size; uint8_t type; char name[]; };
struct stat;
/* These two return as openat and fstat do. */
int open_directory(int parent, const char *path);
int stat_open_file(int file, struct stat *status);
int read_page(int directory, struct buffer *raw, struct heartbeat *heartbeat);
char kind_of_entry(const struct entry *entry); /* 0 for "." and ".." */
int read_entries(int directory, int64_t at_least, int64_t stop, struct heartbeat *heartbeat,
                 struct buffer *names, struct buffer *kinds, int64_t *cookie);
int64_t nanoseconds(struct timespec time);
int stat_names(int directory, struct span names, struct span kinds, bool follow, int64_t room,
                  struct heartbeat *heartbeat, struct buffer *out);

/* As Status in forms.py. */
struct status { uint64_t device, inode, links; int64_t atime, mtime, ctime; bool has_birth_time, is_encrypted; };
int status_of(int directory, bool fresh, struct status *out);
uint64_t handle_hash(int directory);
enum { READDIRPLUS_STATS = 9 };
void keep_readdirplus(int directory, const char *name);

/* As in backends/posix/volumes.py. */
struct volume { uint64_t device, salt; int64_t margin, traits; };
enum {
    LOCAL = 1, HASHED_COOKIES = 2, READDIRPLUS = 4, RENAME_MOVES = 8, SHARED_INODE_NUMBERS = 16,
    WHOLE_SECONDS = 32, MAY_SHOW_IMAGE = 64, MERGES_LAYERS = 128,
};

struct globs { struct buffer all, for_files; bool includes_all; };
int load_globs(struct span program, struct globs *globs);
/* Prepare to match the entries of this directory. Returns false if its path cannot be matched. */
bool enter_directory(struct globs *globs, struct span path);
/* Return the kind of a file or directory, KIND_REJECTED, KIND_PRUNED, or KIND_UNKNOWN if in doubt. */
char match_name(const struct globs *globs, struct span name, char kind);

/* As FastWalkResult in backends/posix/lister.py. */
enum {
    DIRECTORIES, COUNTS, LENGTHS, NAMES, EXAMPLE, PENDING, ENTRY_NAMES, ENTRY_KINDS, RECORDS, REUSED,
    RESULT_BUFFERS
};
struct walk_result {
    struct buffer out[RESULT_BUFFERS];
    long long hidden, rejected, pruned, links, files_reused;
    bool needs_python;
    int descriptor; /* of the directory that is handed over, or -1 */
    int64_t cookie;
};

/* As in portable_tar.py. */
enum { TAR_MORE, TAR_END, TAR_CUT_SHORT, TAR_BAD_CHECKSUM, TAR_BAD_HEADER, TAR_TOO_LONG, TAR_UNSUPPORTED };
enum { TAR_PATHS, TAR_KINDS, TAR_SIZES, TAR_MTIMES, TAR_OFFSETS, TAR_LENGTHS, TAR_CHECKS, TAR_TARGETS, TAR_BUFFERS };
struct tar_scan {
    int descriptor, status, error;
    struct span window; /* the file's bytes from `base` */
    struct buffer scratch;
    long long base, position, end, wanted;
    struct heartbeat *heartbeat;
};
int scan_tar(struct tar_scan *scan, struct buffer *out);

/* As in index/directory_stamps.py. */
struct record { uint64_t identity; int64_t mtime, ctime; uint32_t hidden, rejected, pruned, links; };

struct refresh {
    struct span directories, marks, starts, records; /* the previous listing's; may be empty */
    struct span rest;                                /* of `directories`, after the last one sought */
    size_t next;                                     /* the number of the first in `rest` */
};
/* Leave the record empty if the stamp cannot be trusted. Return false if it soon can be. */
bool take_stamp(int directory, const struct status *status, const struct volume *volume, int64_t now,
                struct record *record);
/* If the previous listing has this stamp for the path, fill in the rest of the record. */
bool find_unchanged(struct refresh *refresh, struct span path, struct record *record);
/* Note the directory just recalled as reused, and give its subdirectories' names, as spans. */
void reuse(const struct refresh *refresh, struct span path, struct buffer *children, struct walk_result *found);

struct walk_options {
    const char *root;
    struct rules rules;
    struct span globs, volumes;
    double seconds;
    long long huge; /* a directory with this many entries is left to be split; 0 if none is */
    long long now;  /* by the clock that files are stamped from */
    int wants_readdirplus;
    struct refresh *refresh; /* NULL where no stamps are wanted */
};
int fast_walk(struct span pending, const struct walk_options *options, struct heartbeat *heartbeat,
              struct walk_result *found);

#endif
