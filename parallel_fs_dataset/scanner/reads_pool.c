/* The threads that wait for the storage, so that the caller can give up on them.
 *
 * Where opens are quick, a thread opens several files and tells the kernel to fetch them before it
 * reads any, which fills the disk's queue with few context switches. Each thread then wakes one
 * more, so only as many run as there are free CPUs. Where opens wait, as on a network mount, each
 * file gets a thread at once. Threads end after a second without work.
 *
 * A thread that waits for a dead FUSE or Lustre mount may not be killable, and a process cannot be
 * reaped while it has such a thread. So the threads for any mount but a local disk belong to a
 * helper process, made with clone(CLONE_VM). It shares our memory, as a thread does, but holds none
 * of our descriptors, and we can exit without it.
 */
#include "reads.h"

#include <dirent.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

enum {
    THREADS = 64,
    THREADS_WITH_STUCK = 256, /* threads that are stuck in an abandoned batch are replaced */
    HELD_BY_THREAD = 16,
    HELD_BY_POOL = 64, /* open files, beyond one for each thread */
    IDLE_SECONDS = 1,
    STACK_SIZE = 1 << 20,
};
static const double SLOW_OPEN_SECONDS = 100e-6;
static const char NAME[] = "pfsd-read";

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work, staffing;
    pid_t process;
    uid_t user;
    bool in_helper, has_manager, slow_opens;
    struct batch *first;
    size_t queued;
    int threads, idle, stuck, held;
    int to_start, to_wake, waking; /* `waking` counts both kinds until they run */
    unsigned stops;
    atomic_int managers;
    atomic_bool killed; /* the helper was, perhaps with the lock held */
    _Atomic int64_t beats;
};

/* By `in_helper`. One that is replaced is leaked, as threads may use it. */
static struct pool *_Atomic pools[2];

static bool usable(const struct pool *pool) { return pool && pool->process == getpid() && !pool->killed; }

static int start_thread(void *(*function)(void *), struct pool *pool) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, function, pool);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static void free_batch(struct batch *batch) {
    for (size_t at = 0; at < batch->count; at++) free(batch->files[at].data);
    if (batch->root >= 0) close(batch->root);
    free(batch);
}

/* The functions from here to `work` are called with the lock held. */

static void wake_threads(struct pool *pool) {
    size_t wanted = pool->slow_opens ? pool->queued : pool->queued > 0;
    for (; (size_t)pool->waking < wanted; pool->waking++) {
        if (pool->idle) {
            pool->idle--, pool->to_wake++;
            pthread_cond_signal(&pool->work);
        } else if (pool->threads - pool->stuck < THREADS && pool->threads < THREADS_WITH_STUCK) {
            pool->threads++, pool->to_start++;
            pthread_cond_signal(&pool->staffing);
        } else {
            return;
        }
    }
}

static void dequeue(struct pool *pool, struct batch *batch) {
    struct batch **link = &pool->first;
    while (*link != batch) link = &(*link)->next;
    *link = batch->next;
    pool->queued -= batch->queued;
    batch->queued = 0;
}

static struct file *take_file(struct pool *pool, struct batch *batch) {
    while (batch->files[batch->cursor].state != QUEUED) batch->cursor++;
    struct file *file = &batch->files[batch->cursor++];
    file->state = ACTIVE;
    pool->queued--;
    if (!--batch->queued) dequeue(pool, batch);
    wake_threads(pool);
    return file;
}

static void read_some(struct pool *pool, struct batch *batch) {
    struct file *files[HELD_BY_THREAD];
    int count = 0;
    batch->threads++, batch->references++;
    for (bool more = true; more;) {
        struct file *file = files[count++] = take_file(pool, batch);
        pthread_mutex_unlock(&pool->lock);
        double started = monotonic_seconds();
        open_file(batch, file, false);
        bool slow = monotonic_seconds() - started > SLOW_OPEN_SECONDS;
        if (!slow) advise_file(file);
        file->state = HELD;
        pthread_mutex_lock(&pool->lock);
        pool->slow_opens = slow;
        if (slow) wake_threads(pool);
        more = !slow && batch->queued && file->size < (1 << 20) && count < HELD_BY_THREAD &&
               pool->held < HELD_BY_POOL;
        pool->held += more;
    }
    pthread_mutex_unlock(&pool->lock);
    for (int at = 0; at < count; at++) {
        files[at]->state = ACTIVE;
        read_file(batch, files[at]);
        close_file(files[at]);
        files[at]->state = DONE;
        beat(batch);
    }
    if (!(batch->unfinished -= count)) syscall(SYS_futex, &batch->unfinished, FUTEX_WAKE_PRIVATE, 1, NULL);
    pthread_mutex_lock(&pool->lock);
    pool->held -= count - 1;
    pool->stuck -= batch->abandoned;
    batch->threads--;
    if (!--batch->references) free_batch(batch);
}

static bool wait_for_work(struct pool *pool) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += IDLE_SECONDS;
    pool->idle++;
    for (unsigned stops = pool->stops; !pool->to_wake && stops == pool->stops;)
        if (pthread_cond_timedwait(&pool->work, &pool->lock, &deadline)) break;
    if (!pool->to_wake) return pool->idle--, false;
    return pool->to_wake--, true;
}

static void *work(void *argument) {
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    do {
        pool->waking--;
        while (pool->first) read_some(pool, pool->first);
    } while (wait_for_work(pool));
    if (!--pool->threads) pthread_cond_signal(&pool->staffing);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Start threads on demand, until none is left. Only a thread of the helper can add one to it. */
static void manage(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (pool->threads) {
        if (!pool->to_start) {
            pthread_cond_wait(&pool->staffing, &pool->lock);
            continue;
        }
        pool->to_start--;
        pthread_mutex_unlock(&pool->lock);
        bool failed = start_thread(work, pool);
        pthread_mutex_lock(&pool->lock);
        if (!failed) continue;
        pool->threads--, pool->waking--;
        /* At the limit on threads, this one reads if no other will. */
        while (pool->first && pool->threads - pool->to_start == pool->stuck) read_some(pool, pool->first);
    }
    pool->has_manager = false;
    pthread_mutex_unlock(&pool->lock);
}

static void close_descriptors(void) {
    DIR *folder = syscall(SYS_close_range, 0, ~0U, 0) ? opendir("/proc/self/fd") : NULL;
    if (!folder) return;
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.' && atoi(entry->d_name) != dirfd(folder)) close(atoi(entry->d_name));
    closedir(folder);
}

static int run_helper(void *argument) {
    struct pool *pool = argument;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != pool->process) return 0;
    close_descriptors();
    manage(pool);
    return 0;
}

/* The helper borrows this thread's stack and thread-local storage, so this one only waits. */
static bool manage_in_helper(struct pool *pool) {
    _Alignas(64) char stack[STACK_SIZE / 4];
    int status = 0;
    pid_t helper = clone(run_helper, stack + sizeof stack, CLONE_VM, pool);
    if (helper < 0) return false;
    while (syscall(SYS_wait4, helper, &status, __WALL, NULL) < 0 && errno == EINTR) continue;
    if (WIFSIGNALED(status)) pool->killed = true;
    return true;
}

static void *run_manager(void *argument) {
    struct pool *pool = argument;
    prctl(PR_SET_NAME, NAME);
    if (!pool->in_helper || !manage_in_helper(pool)) manage(pool);
    pool->managers--;
    return NULL;
}

static struct pool *pool_for(bool in_helper) {
    struct pool *current = pools[in_helper];
    if (usable(current) && current->user == geteuid()) return current; /* setuid does not reach a helper */
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->work, &monotonic);
    pthread_cond_init(&pool->staffing, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pool->process = getpid(), pool->user = geteuid();
    /* A preloaded library may serve files through descriptors of its own, as DAOS's do. The variable
     * is read in the caller's thread, because getenv can crash while another thread sets one. */
    const char *preloaded = getenv("LD_PRELOAD");
    pool->in_helper = in_helper && !(preloaded && *preloaded);
    pool->slow_opens = in_helper;
    if (atomic_compare_exchange_strong(&pools[in_helper], &current, pool)) return pool;
    free(pool); /* another thread has just made one, which `current` now is */
    return current;
}

int submit_batch(struct batch *batch) {
    struct pool *pool = pool_for(batch->root < 0);
    if (!pool) return ENOMEM;
    pthread_mutex_lock(&pool->lock);
    int error = 0;
    if (!pool->has_manager) {
        pool->managers++;
        error = start_thread(run_manager, pool);
        pool->managers -= error != 0;
        pool->has_manager = !error;
    }
    if (!error) {
        struct batch **link = &pool->first;
        while (*link) link = &(*link)->next;
        *link = batch;
        batch->pool = pool, batch->pool_beats = &pool->beats;
        pool->queued += batch->queued = (size_t)batch->unfinished;
        wake_threads(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return error;
}

int64_t wait_for_batch(struct batch *batch, double seconds) {
    struct timespec span = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    int unfinished = batch->unfinished;
    if (unfinished && !usable(batch->pool)) return -1;
    if (unfinished && seconds > 0) syscall(SYS_futex, &batch->unfinished, FUTEX_WAIT_PRIVATE, unfinished, &span);
    if (!batch->unfinished) return -1;
    /* While some of its files wait for their turn, the progress of other batches counts too. */
    for (size_t at = batch->count; at--;)
        if (batch->files[at].state == QUEUED) return batch->pool->beats;
    return batch->beats;
}

bool abandon_batch(struct batch *batch) {
    struct pool *pool = batch->pool;
    if (!usable(pool)) return false;
    pthread_mutex_lock(&pool->lock);
    if (!batch->abandoned) {
        batch->abandoned = true;
        if (batch->queued) dequeue(pool, batch);
        pool->stuck += batch->threads;
        wake_threads(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    return true;
}

void release_batch(struct batch *batch) {
    /* A batch from before a fork is leaked: its state may have been copied halfway through a change. */
    if (batch->pool && !abandon_batch(batch)) return;
    if (!--batch->references) free_batch(batch);
}

bool stop_idle_threads(void) {
    bool helper_runs = false;
    for (int at = 0; at < 2; at++) {
        struct pool *pool = pools[at];
        if (!usable(pool)) continue;
        pthread_mutex_lock(&pool->lock);
        pool->stops++;
        pthread_cond_broadcast(&pool->work);
        pthread_mutex_unlock(&pool->lock);
        helper_runs |= pool->in_helper && pool->managers;
    }
    return helper_runs;
}
