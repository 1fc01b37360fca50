/* Read and stat one directory. Each system call ends with a heartbeat.
 *
 * Calls on a descriptor go straight to the kernel. DAOS's libpil4dfs, if it is preloaded, would turn
 * the descriptor back into a path and answer by itself: system/kernel.py says what that breaks.
 */
#include "scanner.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE_BYTES = 1 << 16 };

int open_directory(int parent, const char *path) {
    return (int)syscall(SYS_openat, parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_LARGEFILE);
}

/* On these machines the kernel's struct stat is the C library's. DAOS runs on no others. */
#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
static int stat_at(int directory, const char *name, struct stat *status, int flags) {
    return (int)syscall(SYS_newfstatat, directory, name, status, flags);
}

/* A descriptor that the kernel does not know was made up by a preloaded library. */
int stat_open_file(int file, struct stat *status) {
    if (!syscall(SYS_fstat, file, status)) return 0;
    return errno == EBADF ? fstat(file, status) : -1;
}
#else
#define stat_at fstatat
int stat_open_file(int file, struct stat *status) { return fstat(file, status); }
#endif

/* Append what one call gives, which is nothing at the end. EL8's glibc has no getdents64(). */
int read_page(int directory, struct buffer *raw, struct heartbeat *heartbeat) {
    if (!reserve(raw, PAGE_BYTES)) return ENOMEM;
    long size = syscall(SYS_getdents64, directory, raw->data + raw->size, PAGE_BYTES);
    heartbeat->beats++;
    if (size < 0) return errno;
    raw->size += (size_t)size;
    return 0;
}

static char kind_of_type(unsigned type) {
    switch (type) {
    case DT_REG: return KIND_FILE;
    case DT_DIR: return KIND_DIRECTORY;
    case DT_LNK: return KIND_LINK;
    case DT_UNKNOWN: return KIND_UNKNOWN;
    default: return KIND_OTHER;
    }
}

char kind_of_entry(const struct entry *entry) {
    const char *name = entry->name;
    if (name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]))) return 0;
    return kind_of_type(entry->type);
}

int read_entries(int directory, int64_t at_least, int64_t stop, struct heartbeat *heartbeat,
                 struct buffer *names, struct buffer *kinds, int64_t *cookie) {
    struct buffer raw = {0};
    bool stopped = false;
    int error;
    do {
        raw.size = 0;
        error = read_page(directory, &raw, heartbeat);
        for (size_t at = 0; at < raw.size && !stopped;) {
            const struct entry *entry = (const struct entry *)(raw.data + at);
            char kind = kind_of_entry(entry);
            if (kind) {
                append(names, entry->name, strlen(entry->name) + 1);
                append_byte(kinds, kind);
            }
            *cookie = entry->next_cookie;
            stopped = stop >= 0 && *cookie >= stop;
            at += entry->size;
        }
    } while (raw.size && !stopped && (int64_t)kinds->size < at_least);
    free(raw.data);
    return error;
}

int64_t nanoseconds(struct timespec time) {
    int64_t whole;
    if (__builtin_mul_overflow(time.tv_sec, 1000000000LL, &whole) ||
        __builtin_add_overflow(whole, time.tv_nsec, &whole))
        return time.tv_sec < 0 ? -INT64_MAX : INT64_MAX;
    return whole;
}

/* On failure, sets `error`. */
static char stat_one(int directory, const char *name, char kind, bool follow,
                        struct stat *status, int *error) {
    bool through_link = follow && kind == KIND_LINK;
    if (stat_at(directory, name, status, through_link ? 0 : AT_SYMLINK_NOFOLLOW)) {
        *error = errno;
        return through_link ? KIND_BROKEN_LINK : errno == ENOENT ? KIND_GONE : KIND_FAILED;
    }
    kind = kind_of_type(IFTODT(status->st_mode));
    if (kind == KIND_LINK && follow && !through_link)
        return stat_one(directory, name, KIND_LINK, follow, status, error);
    return kind == KIND_DIRECTORY && through_link ? KIND_LINKED_DIRECTORY : kind;
}

/* `out` is four buffers: kinds, sizes, mtimes and errnos. */
int stat_names(int directory, struct span names, struct span kinds, bool follow, int64_t room,
                  struct heartbeat *heartbeat, struct buffer *out) {
    for (size_t row = 0; names.size && row < kinds.size; row++) {
        struct span name = pop_name(&names);
        struct stat status;
        int error = (int64_t)name.size < room ? 0 : ENAMETOOLONG;
        char kind = error ? KIND_FAILED
                          : stat_one(directory, name.data, kinds.data[row], follow, &status, &error);
        heartbeat->beats++;
        append_byte(&out[0], kind);
        append_number(&out[1], error ? 0 : status.st_size);
        append_number(&out[2], error ? 0 : nanoseconds(status.st_mtim));
        append_number(&out[3], error);
    }
    return 0;
}
