/* Starting DAOS, forks, and connections. */
#include "fake.h"

static char home[PATH_MAX];
static pid_t owner;
static __thread pid_t thread_owner;
static _Atomic int locks_held, leases;
_Atomic int fake_handles;

static const char *at_home(const char *name, uint64_t number) {
    static __thread char path[PATH_MAX + 300];
    snprintf(path, sizeof path, number ? "%s/%s.%lu" : "%s/%s", home, name, number);
    return path;
}

int open_at_home(const char *name, uint64_t number, int flags) {
    return open(at_home(name, number), flags | O_CLOEXEC, 0644);
}

/* Return the file's length, or -1 if there is none. */
ssize_t read_at_home(const char *name, uint64_t number, void *buffer, size_t size) {
    int fd = open_at_home(name, number, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, buffer, size);
    if (fd >= 0) close(fd);
    return length;
}

int is_set(const char *name) { return read_at_home(name, 0, NULL, 0) >= 0; }

int has_ended(place_t *place) {
    return place->is_borrowed && read_at_home("lease", place->lease, NULL, 0) < 0;
}

void sleep_holding_a_lock(int microseconds) { locks_held++, usleep(microseconds), locks_held--; }

void count_request(char letter) {
    if (owner != getpid() || (thread_owner && thread_owner != owner)) abort();
    thread_owner = owner;
    int log = open_at_home("requests", 0, O_WRONLY | O_APPEND);
    if (log >= 0 && (write(log, &letter, 1) != 1 || close(log))) abort();
}

void fake_request(char letter) {
    locks_held++;
    while (is_set("stopped")) usleep(20000);
    count_request(letter);
    locks_held--;
}

const char *d_errstr(int code) {
    return code == NO_PERM ? "DER_NO_PERM" : code == NONEXIST ? "DER_NONEXIST"
         : code == NO_HDL ? "DER_NO_HDL" : code == TIMEDOUT ? "DER_TIMEDOUT" : "DER_AGENT_COMM";
}

int daos_version_get(int *major, int *minor, int *fix) { return *major = 2, *minor = 7, *fix = 0; }

int daos_init(void) {
    if (owner) return 0;
    snprintf(home, sizeof home, "%s", getenv("DAOS_AGENT_DRPC_DIR") ?: "/dev/null");
    if (!is_set("daos_agent.sock")) return AGENT_COMM;
    owner = getpid();
    return 0;
}

static void reinit(void) { owner = thread_owner = getpid(); }

int daos_reinit(void) {
    if (!owner) raise(SIGSEGV);
    if (locks_held) abort();
    return reinit(), 0;
}

int fake_reinit_after_fork(void) { return pthread_atfork(NULL, NULL, reinit); }
int crt_context_num(int *count) { return *count = owner != 0, 0; }

static int new_place(place_t place, place_t **handle) {
    *handle = malloc(sizeof place);
    return **handle = place, fake_handles++, 0;
}

static int close_place(place_t *place) { return close(place->fd), free(place), fake_handles--, 0; }

int daos_pool_connect2(const char *pool, void *system, unsigned access, place_t **handle,
                       void *details, void *event) {
    fake_request('c');
    if (is_set("unreachable")) return TIMEDOUT;
    int fd = open_at_home(pool, 0, O_DIRECTORY);
    if (fd < 0) return NONEXIST;
    uint64_t lease = (uint64_t)getpid() << 32 | ++leases;
    close(open_at_home("lease", lease, O_WRONLY | O_CREAT));
    return new_place((place_t){fd, 0, lease}, handle);
}

int daos_cont_open2(place_t *pool, const char *name, unsigned access, place_t **handle,
                    ino_t *details, void *event) {
    char acl[200];
    struct stat status;
    snprintf(acl, sizeof acl, "%s.acl", name);
    if (!fstatat(pool->fd, acl, &status, 0) && (!status.st_size || access != 1)) return NO_PERM;
    int fd = openat(pool->fd, name, O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status)) return NONEXIST;
    if (details) *details = status.st_ino;
    return new_place((place_t){fd, 0, pool->lease}, handle);
}

int daos_pool_disconnect(place_t *pool, void *event) {
    if (!pool->is_borrowed) unlink(at_home("lease", pool->lease));
    return close_place(pool);
}

int daos_cont_close(place_t *container, void *event) {
    if (!container->is_borrowed) fake_request('c');
    return close_place(container);
}

typedef struct { uint64_t lease; char path[PATH_MAX]; } shared_t;

int daos_pool_local2global(place_t *place, iov_t *to) {
    if (!to->buffer) return to->capacity = sizeof(shared_t), 0;
    char link[50];
    shared_t *shared = to->buffer;
    snprintf(link, sizeof link, "/proc/self/fd/%d", place->fd);
    *shared = (shared_t){place->lease};
    to->length = sizeof *shared;
    return readlink(link, shared->path, PATH_MAX - 1) < 0 ? NO_HDL : 0;
}

int daos_cont_local2global(place_t *place, iov_t *to) { return daos_pool_local2global(place, to); }

int daos_pool_global2local(iov_t from, place_t **handle) {
    shared_t *shared = from.buffer;
    if (from.length != sizeof *shared) abort();
    return new_place((place_t){open(shared->path, O_CLOEXEC), 1, shared->lease}, handle);
}

int daos_cont_global2local(place_t *pool, iov_t from, place_t **handle) {
    return daos_pool_global2local(from, handle);
}
