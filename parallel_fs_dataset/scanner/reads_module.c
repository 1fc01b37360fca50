/* The Python face of reads.h. native_reads.py is its only caller. */
#include "python_api.h"

#include "reads.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* How the calling thread may read without waiting. As in native_reads.py. */
enum { NOT_AT_ALL, FROM_PAGE_CACHE, FROM_MEMORY };

enum { OPEN_AT_ONCE = 32, MOVED_AT_ONCE = 16 << 20 };

static int to_bytes_span(PyObject *object, struct span *span) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &data, &size)) return 0;
    *span = (struct span){data, (size_t)size};
    return 1;
}

/* The batch has its own copy of the paths, as its threads may outlive the call. */
static struct batch *new_batch(const char *prefix, struct span paths, struct span extents, struct span tags) {
    size_t count = 0, prefix_size = strlen(prefix) + 1;
    for (struct span rest = paths; rest.size; count++) pop_name(&rest);
    struct batch *batch = calloc(1, sizeof *batch + count * sizeof(struct file) + prefix_size + paths.size);
    if (!batch) return NULL;
    char *text = (char *)&batch->files[count];
    batch->prefix = memcpy(text, prefix, prefix_size);
    paths.data = memcpy(text + prefix_size, paths.data, paths.size);
    batch->count = count;
    batch->unfinished = (int)count;
    batch->references = 1;
    batch->root = -1;
    if ((batch->sealed = tags.size)) batch->owner = geteuid();
    for (size_t at = 0; at < count; at++) {
        struct file *file = &batch->files[at];
        file->path = pop_name(&paths).data;
        file->descriptor = -1;
        file->extent = (struct extent){0, WHOLE_FILE, -1, -1};
        if (at < extents.size / sizeof file->extent)
            memcpy(&file->extent, extents.data + at * sizeof file->extent, sizeof file->extent);
        if (at < tags.size / SEAL_SIZE) memcpy(&file->tag, tags.data + at * SEAL_SIZE, SEAL_SIZE);
    }
    return batch;
}

static int open_root(const char *prefix, unsigned long long device) {
    struct stat status;
    int root = open_within(AT_FDCWD, prefix, O_PATH | O_DIRECTORY, true);
    if (root < 0 || (!stat_open_file(root, &status) && status.st_dev == device)) return root;
    close(root);
    return -1;
}

/* Read these files straight into new bytes. Those that would have to wait stay QUEUED. */
static bool read_cached_files(struct batch *batch, size_t first, size_t count, int how, PyObject *results) {
    struct file *files = batch->files + first;
    PyObject *contents[OPEN_AT_ONCE] = {0};
    char *into[OPEN_AT_ONCE] = {0};
    WITHOUT_GIL(for (size_t at = 0; at < count; at++) open_file(batch, &files[at], true));
    for (size_t at = 0; at < count; at++) {
        if (files[at].error) continue;
        contents[at] = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)files[at].size);
        if (contents[at]) into[at] = PyBytes_AsString(contents[at]);
        else PyErr_Clear(), files[at].error = ENOMEM;
    }
    Py_BEGIN_ALLOW_THREADS
    for (size_t at = 0; at < count; at++) {
        struct file *file = &files[at];
        if (file->error ? file->error < 0 || file->error == ENOENT
                        : read_cached_file(batch, file, into[at], how == FROM_MEMORY))
            file->state = DONE;
        close_file(file);
    }
    Py_END_ALLOW_THREADS
    bool all = true;
    for (size_t at = 0; at < count; at++) {
        bool done = files[at].state == DONE;
        all &= done, batch->unfinished -= done;
        if (done && !files[at].error) PyList_SetItem(results, (Py_ssize_t)(first + at), contents[at]);
        else Py_DecRef(contents[at]);
    }
    return all;
}

static void release_capsule(PyObject *capsule) { release_batch(PyCapsule_GetPointer(capsule, NULL)); }

static int to_batch(PyObject *capsule, struct batch **batch) {
    return (*batch = PyCapsule_GetPointer(capsule, NULL)) != NULL;
}

/* Return the results so far, with None for each gap, and the batch, unless there is no gap. */
FUNCTION(start_reads) {
    const char *prefix;
    unsigned long long device;
    int how;
    struct span paths, extents, tags;
    long long allowance;
    if (!PyArg_ParseTuple(args, "yKiO&O&O&L", &prefix, &device, &how, to_bytes_span, &paths, to_bytes_span,
                          &extents, to_bytes_span, &tags, &allowance))
        return NULL;
    if (paths.size && paths.data[paths.size - 1])
        return PyErr_Format(PyExc_ValueError, "packed names must end in a NUL");
    struct batch *batch = new_batch(prefix, paths, extents, tags);
    if (!batch) return PyErr_NoMemory();
    batch->allowance = allowance;
    PyObject *results = PyList_New((Py_ssize_t)batch->count);
    if (!results) return release_batch(batch), NULL;
    for (size_t at = 0; at < batch->count; at++) PyList_SetItem(results, (Py_ssize_t)at, Py_BuildValue(""));
    if (device) batch->root = open_root(prefix, device);

    /* The first file is tried alone, so a cold batch costs this thread one open. */
    bool warm = batch->root >= 0 && how != NOT_AT_ALL;
    for (size_t first = 0, count = 1; warm && first < batch->count; first += count, count = OPEN_AT_ONCE) {
        if (count > batch->count - first) count = batch->count - first;
        warm = read_cached_files(batch, first, count, how, results);
    }
    bool complete = !batch->unfinished;
    for (size_t at = 0; complete && at < batch->count; at++) complete = !batch->files[at].error;
    if (complete) return release_batch(batch), Py_BuildValue("NO", results, Py_None);

    int error = batch->unfinished ? submit_batch(batch) : 0;
    PyObject *capsule = error ? NULL : PyCapsule_New(batch, NULL, release_capsule);
    if (capsule) return Py_BuildValue("NN", results, capsule);
    release_batch(batch);
    Py_DecRef(results);
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : NULL;
}

/* Return one whole file if it can be had without waiting, and otherwise None. */
FUNCTION(read_cached) {
    const char *prefix, *path;
    unsigned long long device;
    int how;
    if (!PyArg_ParseTuple(args, "yKiy", &prefix, &device, &how, &path)) return NULL;
    struct span none = {0};
    struct batch *batch = new_batch(prefix, (struct span){path, strlen(path) + 1}, none, none);
    PyObject *results = batch ? Py_BuildValue("[O]", Py_None) : PyErr_NoMemory();
    if (results && (batch->root = open_root(prefix, device)) >= 0) {
        batch->allowance = INT64_MAX;
        read_cached_files(batch, 0, 1, how, results);
    }
    if (batch) release_batch(batch);
    PyObject *contents = results ? PySequence_GetItem(results, 0) : NULL;
    Py_DecRef(results);
    return contents;
}

FUNCTION(wait_for_reads) {
    struct batch *batch;
    double seconds;
    int64_t progress;
    if (!PyArg_ParseTuple(args, "O&d", to_batch, &batch, &seconds)) return NULL;
    WITHOUT_GIL(progress = wait_for_batch(batch, seconds));
    return PyLong_FromLongLong(progress);
}

/* Give pages back while copying, so that a huge file is not in memory twice. */
static void move_bytes(char *into, char *from, size_t size) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (; size > MOVED_AT_ONCE; into += MOVED_AT_ONCE, from += MOVED_AT_ONCE, size -= MOVED_AT_ONCE) {
        memcpy(into, from, MOVED_AT_ONCE);
        madvise((void *)(((uintptr_t)from + page - 1) & -page), MOVED_AT_ONCE - page, MADV_DONTNEED);
    }
    memcpy(into, from, size);
}

/* This frees `data`. */
static PyObject *take_contents(const struct file *file, char *data) {
    PyObject *contents = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)file->size);
    char *into = contents ? PyBytes_AsString(contents) : NULL;
    if (into && file->size <= MOVED_AT_ONCE) {
        memcpy(into, data, file->size);
    } else if (into) {
        WITHOUT_GIL(move_bytes(into, data, file->size));
    }
    free(data);
    return contents ? contents : (PyErr_Clear(), PyLong_FromLong(ENOMEM));
}

/* Abandon the batch, and fill each gap in the results with bytes or an error's number. */
FUNCTION(finish_reads) {
    struct batch *batch;
    PyObject *results;
    if (!PyArg_ParseTuple(args, "O&O!", to_batch, &batch, &PyList_Type, &results)) return NULL;
    bool lost = batch->pool && !abandon_batch(batch);
    for (size_t at = 0; at < batch->count; at++) {
        struct file *file = &batch->files[at];
        enum state state = file->state;
        int error = state == DONE ? file->error : lost ? EINTR : state == ACTIVE ? STALLED : DEFERRED;
        char *data = error ? NULL : __atomic_exchange_n(&file->data, NULL, __ATOMIC_SEQ_CST);
        if (!error && !data) continue;
        PyObject *result = error ? PyLong_FromLong(error) : take_contents(file, data);
        if (!result || PyList_SetItem(results, (Py_ssize_t)at, result)) return NULL;
    }
    return Py_BuildValue("");
}

FUNCTION(stop_idle_threads) {
    return PyArg_ParseTuple(args, "") ? PyBool_FromLong(stop_idle_threads()) : NULL;
}

/* Return an O_PATH descriptor, or -1 if finding the path would take a request to the storage. */
FUNCTION(open_cached) {
    const char *path;
    int directory = AT_FDCWD;
    if (!PyArg_ParseTuple(args, "y|i", &path, &directory)) return NULL;
    return PyLong_FromLong(open_within(directory, path, O_PATH, true));
}

FUNCTION(checksum) {
    struct span data;
    if (!PyArg_ParseTuple(args, "O&", to_bytes_span, &data)) return NULL;
    return PyLong_FromUnsignedLongLong(checksum(data.data, data.size));
}

PyMethodDef reads_methods[] = {
    METHOD(checksum), METHOD(finish_reads), METHOD(open_cached), METHOD(read_cached),
    METHOD(start_reads), METHOD(stop_idle_threads), METHOD(wait_for_reads), {0},
};
