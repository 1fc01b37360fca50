/* Read a batch of files so that the caller never waits for the storage in a system call.
 *
 *   reads_module.c  converts arguments and results, and releases the GIL
 *   reads_file.c    opens and reads one file: from the page cache alone, or waiting for it
 *   reads_pool.c    the threads that do the waiting, and the helper process that can hold them
 *
 * backends/posix/reader.py is the Python twin.
 */
#ifndef READS_H
#define READS_H

#include "scanner.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Failures that have no errno. As in backends/posix/native_reads.py. */
enum { STALLED = -1, CHANGED = -2, DEFERRED = -3 };

/* Values of `length` that ask for no range. */
enum { WHOLE_FILE = -1, VERSION_ONLY = -2 };

/* A file is HELD while it is open and its thread is busy with another. */
enum state { QUEUED, ACTIVE, HELD, DONE };

struct extent { int64_t offset, length, size, mtime; }; /* a size of -1 accepts any version */

struct file {
    const char *path;
    struct extent extent;
    uint64_t tag;
    _Atomic enum state state;
    int descriptor, error;
    bool regular;
    char *data;
    size_t size;
};

struct batch {
    struct pool *pool; /* NULL until it is submitted */
    struct batch *next;
    const char *prefix;
    int root;    /* the prefix, open, if it is on a local disk; otherwise -1 */
    bool sealed; /* each file ends in its checksum plus its tag, as backends/posix/seals.py has it */
    uid_t owner; /* of sealed files: another user could forge a seal */
    size_t count, cursor, queued;
    int threads;
    atomic_int unfinished, references;
    atomic_bool abandoned;
    _Atomic int64_t allowance; /* bytes; whole files that do not fit are DEFERRED */
    _Atomic int64_t beats, *pool_beats;
    struct file files[];
};

enum { SEAL_SIZE = sizeof(uint64_t) };

static inline void beat(struct batch *batch) {
    batch->beats++;
    if (batch->pool_beats) ++*batch->pool_beats;
}

uint64_t checksum(const char *data, size_t size);
double monotonic_seconds(void);

/* Open a path without leaving the mount of `directory`, unless that is AT_FDCWD. Returns a
 * descriptor or -1. With `cached`, it fails with EAGAIN where it would have to ask the storage. */
int open_within(int directory, const char *path, int flags, bool cached);

/* These set the file's `error`. After a successful open, `size` is the number of bytes to read. */
void open_file(struct batch *batch, struct file *file, bool cached);
void advise_file(const struct file *file);
void read_file(struct batch *batch, struct file *file);
/* Returns false if the file must be left to a thread. */
bool read_cached_file(struct batch *batch, struct file *file, char *into, bool in_memory);
void close_file(struct file *file);

int submit_batch(struct batch *batch);
/* Returns -1 once the batch is finished, and until then a number that changes while it advances. */
int64_t wait_for_batch(struct batch *batch, double seconds);
/* No file is begun after this. Returns false if the batch's threads are gone. */
bool abandon_batch(struct batch *batch);
void release_batch(struct batch *batch);
/* Returns true while the helper process has yet to end. */
bool stop_idle_threads(void);

#endif
