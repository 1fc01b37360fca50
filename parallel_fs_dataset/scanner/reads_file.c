#include "reads.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Old headers lack these, and the running kernel may still have them. */
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
enum { NO_MOUNT_CROSSING = 0x01, CACHED_LOOKUP = 0x20, READ_WITHOUT_WAITING = 0x08 };

/* Each piece of a file counts as progress, so pieces grow only while they arrive quickly. */
enum { FIRST_PIECE = 128 << 10, LARGEST_PIECE = 32 << 20, LARGEST_CACHED_READ = 1 << 30 };
static const double QUICK_PIECE_SECONDS = 0.01;

double monotonic_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

uint64_t checksum(const char *data, size_t size) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    pair a = {0}, b = {0}, c = {0}, d = {0};
    uint64_t sum = size;
    for (; size >= 4 * sizeof(pair); data += 4 * sizeof(pair), size -= 4 * sizeof(pair)) {
        const pair *pairs = (const pair *)data;
        a += pairs[0], b += pairs[1], c += pairs[2], d += pairs[3];
    }
    for (size_t at = 0; at < size; at += sizeof sum) {
        uint64_t word = 0;
        memcpy(&word, data + at, size - at < sizeof word ? size - at : sizeof word);
        sum += word;
    }
    a += b + c + d;
    return sum + a[0] + a[1];
}

static bool seal_holds(const struct file *file, const char *data, size_t size, const char *seal) {
    uint64_t expected = checksum(data, size) + file->tag;
    return !memcmp(&expected, seal, SEAL_SIZE);
}

int open_within(int directory, const char *path, int flags, bool cached) {
    struct { uint64_t flags, mode, resolve; } how = {
        (uint64_t)(flags | O_CLOEXEC), 0,
        (directory == AT_FDCWD ? 0 : NO_MOUNT_CROSSING) | (cached ? CACHED_LOOKUP : 0)};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

/* Leaves `descriptor` at -1 where only the version is wanted, as a mount counts each open. */
static int open_and_stat(struct batch *batch, struct file *file, bool cached, struct stat *status) {
    bool version_only = file->extent.length == VERSION_ONLY;
    if (batch->root >= 0) {
        int flags = version_only ? O_PATH : O_RDONLY | (cached ? O_NONBLOCK : 0); /* for a FIFO */
        file->descriptor = open_within(batch->root, file->path + strspn(file->path, "/"), flags, cached);
    } else {
        char path[PATH_MAX];
        int size = snprintf(path, sizeof path, "%s%s", batch->prefix, file->path);
        if (size >= PATH_MAX) return ENAMETOOLONG;
        if (!*file->path && size > 1) path[size - 1] = 0; /* the root itself is the file */
        if (version_only) return stat(path, status) ? errno : 0;
        file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    }
    if (file->descriptor < 0) return errno;
    beat(batch);
    return stat_open_file(file->descriptor, status) ? errno : 0;
}

static int accept_file(struct batch *batch, struct file *file, const struct stat *status) {
    struct extent *extent = &file->extent;
    int64_t size = status->st_size, mtime = nanoseconds(status->st_mtim);
    file->regular = S_ISREG(status->st_mode);
    if (extent->length == VERSION_ONLY) {
        int64_t version[] = {size, mtime};
        if (!(file->data = malloc(file->size = sizeof version))) return ENOMEM;
        memcpy(file->data, version, sizeof version);
        return 0;
    }
    if (extent->length != WHOLE_FILE) {
        bool other = extent->size >= 0 && (extent->size != size || extent->mtime != mtime);
        file->size = (size_t)extent->length;
        return other || (file->regular && extent->length > size - extent->offset) ? CHANGED : 0;
    }
    if (batch->sealed && (size < SEAL_SIZE || status->st_uid != batch->owner)) return CHANGED;
    file->size = (size_t)size - (batch->sealed ? SEAL_SIZE : 0);
    if ((batch->allowance -= (int64_t)file->size) >= 0) return 0;
    batch->allowance += (int64_t)file->size;
    return DEFERRED;
}

void open_file(struct batch *batch, struct file *file, bool cached) {
    struct stat status;
    file->error = open_and_stat(batch, file, cached, &status);
    if (!file->error) file->error = accept_file(batch, file, &status);
}

void close_file(struct file *file) {
    if (file->descriptor >= 0) close(file->descriptor);
    file->descriptor = -1;
}

void advise_file(const struct file *file) {
    if (file->error || file->data || !file->size) return;
    off_t size = file->size < LARGEST_PIECE ? (off_t)file->size + SEAL_SIZE : LARGEST_PIECE;
    posix_fadvise(file->descriptor, file->extent.offset, size, POSIX_FADV_WILLNEED);
}

bool read_cached_file(struct batch *batch, struct file *file, char *into, bool in_memory) {
    bool whole = file->extent.length == WHOLE_FILE;
    size_t seal_size = batch->sealed ? SEAL_SIZE : 0;
    char tail[SEAL_SIZE + 1]; /* asking for one byte more shows whether the size was true */
    struct iovec pieces[] = {{into, file->size}, {tail, seal_size + whole}};
    uint64_t offset = (uint64_t)file->extent.offset;
    long got = -1;
    if (file->regular && file->size <= LARGEST_CACHED_READ)
        got = syscall(SYS_preadv2, file->descriptor, pieces, 2, (unsigned long)offset,
                      (unsigned long)(offset >> 32), in_memory ? 0 : READ_WITHOUT_WAITING);
    if (got != (long)(file->size + seal_size)) {
        if (whole) batch->allowance += (int64_t)file->size;
        return false;
    }
    if (batch->sealed && !seal_holds(file, into, file->size, tail)) file->error = CHANGED;
    return true;
}

static int read_pieces(struct batch *batch, struct file *file) {
    bool whole = file->extent.length == WHOLE_FILE;
    size_t expected = file->size + (batch->sealed ? SEAL_SIZE : 0);
    size_t capacity = expected + whole, piece = FIRST_PIECE;
    if (!(file->data = malloc(capacity + 1))) return ENOMEM;
    for (file->size = 0; whole || file->size < expected;) {
        if (batch->abandoned) return DEFERRED;
        if (file->size == capacity) {
            char *larger = realloc(file->data, capacity += capacity / 2 + FIRST_PIECE);
            if (!larger) return ENOMEM;
            file->data = larger;
        }
        char *into = file->data + file->size;
        size_t wanted = capacity - file->size < piece ? capacity - file->size : piece;
        double started = wanted == piece ? monotonic_seconds() : 0;
        ssize_t got = whole ? read(file->descriptor, into, wanted)
                            : pread(file->descriptor, into, wanted, file->extent.offset + (off_t)file->size);
        if (got < 0) return errno;
        if (!got) return whole ? 0 : CHANGED;
        beat(batch);
        file->size += (size_t)got;
        if (file->size == expected && (size_t)got < wanted) break;
        if (wanted < piece) continue;
        bool quick = monotonic_seconds() - started < QUICK_PIECE_SECONDS;
        if (quick && piece < LARGEST_PIECE) piece *= 4;
        else if (!quick && piece > FIRST_PIECE) piece /= 4;
    }
    return 0;
}

void read_file(struct batch *batch, struct file *file) {
    if (file->error || file->data) return;
    file->error = read_pieces(batch, file);
    if (file->error || !batch->sealed) return;
    bool long_enough = file->size >= SEAL_SIZE;
    if (long_enough) file->size -= SEAL_SIZE;
    if (!long_enough || !seal_holds(file, file->data, file->size, file->data + file->size)) file->error = CHANGED;
}
