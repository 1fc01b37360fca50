/* libdaos's event queues, objects and arrays. A call reads its arguments and writes its results
 * only when a poll completes it, and the newest completes first.
 */
#include "fake.h"

enum { DKEY_MUST_EXIST = 1 << 3, SINGLE_VALUE = 1, ARRAY = 2, MOST_CALLS = 256, BUCKETS = 1 << 16 };

typedef struct { uint64_t start, length; } extent_t;
typedef struct { iov_t akey; int type; uint64_t size, flags; uint32_t count; extent_t *extents; } iod_t;
typedef struct { int type; uint32_t capacity, count, flags; uint64_t size; extent_t ends[2], *extents; } map_t;
typedef struct { uint64_t count; extent_t *ranges; uint64_t missing, found; } array_iod_t;

typedef struct event {
    int error;
    struct queue *queue;
    int (*complete)(struct event *);
    object_t *object;
    uint64_t flags;
    void *arguments[4];
} event_t;

typedef struct queue { pid_t owner; int count; event_t *running[MOST_CALLS]; } queue_t;

int fake_most_in_flight;

/* Epochs are sixteenths of a nanosecond since 2021. */
static const uint64_t EPOCH_ZERO = 1609459200000000000;
uint64_t d_hlc2unixnsec(uint64_t epoch) { return epoch / 16 + EPOCH_ZERO; }
uint64_t d_unixnsec2hlc(uint64_t time) { return (time - EPOCH_ZERO) * 16; }

int daos_eq_create(queue_t **queue) {
    *queue = calloc(1, sizeof **queue);
    return (*queue)->owner = getpid(), 0;
}

int daos_event_init(event_t *event, queue_t *queue, void *parent) {
    return *event = (event_t){.queue = queue}, 0;
}

static int launch(event_t *event, char letter, event_t call) {
    queue_t *queue = call.queue = event->queue;
    if (event->complete || queue->owner != getpid() || queue->count == MOST_CALLS) abort();
    count_request(letter);
    *event = call;
    queue->running[queue->count++] = event;
    if (queue->count > fake_most_in_flight) fake_most_in_flight = queue->count;
    return 0;
}

int daos_eq_poll(queue_t *queue, int wait_running, int64_t timeout, unsigned most, event_t **done) {
    unsigned count = 0;
    if (queue->owner != getpid() || timeout < 0) abort();
    if (!queue->count || is_set("stopped")) return sleep_holding_a_lock(timeout), 0;
    if (is_set("slow")) sleep_holding_a_lock(3000);
    for (; count < most && queue->count; count++) {
        event_t *event = done[count] = queue->running[--queue->count];
        event->error = has_ended(event->object->container) ? NO_HDL : event->complete(event);
        event->complete = NULL;
    }
    return count;
}

/* An object is opened by its id, so the path of each id that has been given out is remembered. */
static struct known { ino_t inode; struct known *next; char path[]; } *_Atomic known[BUCKETS];

object_id_t id_of(int directory, const char *name, ino_t inode) {
    char link[50], path[PATH_MAX + 300] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", directory);
    if (readlink(link, path, PATH_MAX) < 0) abort();
    if (*name) strcat(strcat(path, "/"), name);
    struct known *newest = known[inode % BUCKETS], *one;
    if (!newest || newest->inode != inode || strcmp(newest->path, path)) {
        one = malloc(sizeof *one + strlen(path) + 1);
        one->inode = inode, one->next = newest, strcpy(one->path, path);
        known[inode % BUCKETS] = one;
    }
    return (object_id_t){inode};
}

int daos_obj_open(place_t *container, object_id_t id, unsigned mode, object_t **object, void *event) {
    struct known *one = known[id.inode % BUCKETS];
    struct stat status;
    while (one->inode != id.inode) one = one->next;
    int fd = open(one->path, O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &status) || status.st_ino != id.inode)) close(fd), fd = -1;
    *object = malloc(sizeof **object);
    **object = (object_t){fd, 0, id.inode, container};
    return fake_handles++, 0;
}

int daos_obj_close(object_t *object, void *event) {
    return close(object->fd), free(object), fake_handles--, 0;
}

int daos_array_open_with_attr(place_t *container, object_id_t id, uint64_t transaction, unsigned mode,
                              uint64_t cell, uint64_t chunk, object_t **object, void *event) {
    if (cell != 1 || chunk != CHUNK) abort();
    return daos_obj_open(container, id, mode, object, event);
}

int daos_array_close(object_t *object, void *event) { return daos_obj_close(object, event); }

int daos_tx_open_snap(place_t *container, uint64_t epoch, uint64_t *transaction, void *event) {
    return *transaction = epoch, fake_handles++, 0;
}

int daos_tx_close(uint64_t transaction, void *event) { return fake_handles--, 0; }

static int has_data(object_t *object, struct stat *status) {
    return !fstat(object->fd, status) && status->st_nlink && status->st_size;
}

static int is_key(iov_t *key, const char *text) {
    return key->length == strlen(text) && !memcmp(key->buffer, text, key->length);
}

static int fetch_chunk(object_t *object, iod_t *iod, iovs_t *to, map_t *map) {
    struct stat status;
    off_t end = has_data(object, &status) ? status.st_size : 0, at = 0;
    if (end > (off_t)iod->extents->length) end = iod->extents->length;
    memset(to->iovs->buffer, 0xee, end); /* Nothing is promised of the holes. */
    for (map->count = 0; (at = lseek(object->fd, at, SEEK_DATA)) >= 0 && at < end; map->count++) {
        off_t hole = lseek(object->fd, at, SEEK_HOLE), length = (hole < end ? hole : end) - at;
        if (pread(object->fd, (char *)to->iovs->buffer + at, length, at) < 0) abort();
        if (map->count < map->capacity) map->extents[map->count] = (extent_t){at, length};
        at += length;
    }
    return to->filled = iod->size = end > 0, 0;
}

static int fetch(event_t *event) {
    iov_t *dkey = event->arguments[0];
    iod_t *iod = event->arguments[1];
    iovs_t *to = event->arguments[2];
    struct stat status;
    char name[256] = {0};
    if (is_set("new_layout")) abort();
    if (is_key(&iod->akey, "0")) {
        if (dkey->length != 8 || *(uint64_t *)dkey->buffer != 1) abort();
        return fetch_chunk(event->object, iod, to, event->arguments[3]);
    }
    if (dkey->length > 255 || event->flags != DKEY_MUST_EXIST) abort();
    memcpy(name, dkey->buffer, dkey->length);
    if (fstatat(event->object->fd, name, &status, AT_SYMLINK_NOFOLLOW)) return NONEXIST;
    if (is_key(&iod->akey, "x:user.daos") && iod->type == SINGLE_VALUE) {
        ssize_t length = read_at_home("link", status.st_ino, to->iovs->buffer, to->iovs->capacity);
        return iod->size = length < 0 ? 0 : length, to->filled = length > 0, 0;
    }
    struct __attribute__((packed)) {
        uint32_t mode;
        object_id_t id;
        uint64_t mtime, ctime, chunk;
        uint32_t class;
        uint64_t mtime_nanoseconds, ctime_nanoseconds, owners, link_length, mtime_epoch;
    } entry = {status.st_mode, id_of(event->object->fd, name, status.st_ino), status.st_mtime,
               status.st_ctime, 0, 0, status.st_mtim.tv_nsec, status.st_ctim.tv_nsec};
    /* A write does not change the entry. An mtime from before epochs began must have been set. */
    if (status.st_size && status.st_mtime * 1e9 > EPOCH_ZERO) entry.mtime = 1;
    else if (status.st_size) entry.mtime_epoch = 16;
    if (!is_key(&iod->akey, "DFS_INODE") || iod->type != ARRAY || to->iovs->length != sizeof entry) abort();
    return memcpy(to->iovs->buffer, &entry, sizeof entry), to->filled = 1, 0;
}

int daos_obj_fetch(object_t *object, uint64_t transaction, uint64_t flags, iov_t *dkey, unsigned count,
                   iod_t *iod, iovs_t *to, map_t *map, event_t *event) {
    char letter = map ? 'd' : 'l';
    return launch(event, letter, (event_t){0, 0, fetch, object, flags, {dkey, iod, to, map}});
}

static int stat_array(event_t *event) {
    uint64_t *size = event->arguments[0], *epoch = size + 1;
    struct stat status;
    *size = *epoch = 0;
    if (has_data(event->object, &status)) {
        int64_t time = status.st_mtime * 1000000000 + status.st_mtim.tv_nsec;
        *size = status.st_size, *epoch = time > (int64_t)EPOCH_ZERO ? d_unixnsec2hlc(time) : 16;
    } else if (event->flags) {
        *size = read_at_home("erased", event->object->inode, NULL, 0) >= 0;
    }
    return 0;
}

int daos_array_stat(object_t *object, uint64_t transaction, uint64_t *status, event_t *event) {
    return launch(event, 's', (event_t){0, 0, stat_array, object, transaction, {status}});
}

static int read_array(event_t *event) {
    array_iod_t *iod = event->arguments[0];
    iov_t *to = ((iovs_t *)event->arguments[1])->iovs;
    struct stat status;
    if (iod->count != 1 || iod->ranges->length != to->length) abort();
    iod->found = 0;
    if (has_data(event->object, &status))
        iod->found = pread(event->object->fd, to->buffer, to->length, iod->ranges->start);
    return iod->missing = to->length - iod->found, 0;
}

int daos_array_read(object_t *object, uint64_t transaction, array_iod_t *iod, iovs_t *to, event_t *event) {
    return launch(event, 'd', (event_t){0, 0, read_array, object, 0, {iod, to}});
}
