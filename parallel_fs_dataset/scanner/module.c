/* The Python face of the scanner.
 *
 * It needs no GIL. Each function works on its arguments and on buffers of its own. The only state
 * that calls share is the pool of reads_pool.c, which has atomics and a lock.
 */
#include "python_api.h"

#include "keys.h"
#include "scanner.h"

#include <unistd.h>

/* The only way to a buffer in this ABI. They stay in it for good, though 3.13's headers drop them.
 * Callers pass bytes, memoryviews or a bytearray of their own, so the memory cannot move. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
PyAPI_FUNC(int) PyObject_AsReadBuffer(PyObject *, const void **, Py_ssize_t *);
PyAPI_FUNC(int) PyObject_AsWriteBuffer(PyObject *, void **, Py_ssize_t *);

static int refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return 0;
}

static int to_span(PyObject *object, struct span *span) {
    const void *data;
    Py_ssize_t size;
    if (PyObject_AsReadBuffer(object, &data, &size)) return 0;
    *span = (struct span){data, (size_t)size};
    return 1;
}

static int to_packed(PyObject *object, struct span *span) {
    if (!to_span(object, span)) return 0;
    return span->size && span->data[span->size - 1] ? refuse("packed names must end in a NUL") : 1;
}

static int to_files(PyObject *tuple, struct files *files) {
    return PyArg_ParseTuple(tuple, "O&O&O&", to_packed, &files->names, to_span, &files->sizes,
                            to_span, &files->mtimes);
}

static int to_rules(PyObject *tuple, struct rules *rules) {
    return PyArg_ParseTuple(tuple, "pO&pL", &rules->keep_hidden, to_packed, &rules->suffixes,
                            &rules->trust_suffixes, &rules->max_depth);
}

static int to_refresh(PyObject *tuple, struct refresh *refresh) {
    return PyArg_ParseTuple(tuple, "O&O&O&O&", to_packed, &refresh->directories, to_span, &refresh->marks,
                            to_span, &refresh->starts, to_span, &refresh->records);
}

static int to_heartbeat(PyObject *object, void **heartbeat) {
    Py_ssize_t size;
    if (PyObject_AsWriteBuffer(object, heartbeat, &size)) return 0;
    return (size_t)size < sizeof(struct heartbeat) ? refuse("the heartbeat is too small") : 1;
}

/* With no data, they are left to be filled. */
static PyObject *new_bytes(const char *data, size_t size) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes) prefer_huge_pages(PyBytes_AsString(bytes), size);
    if (bytes && data) memcpy(PyBytes_AsString(bytes), data, size);
    return bytes;
}

/* Free the buffers; return a tuple of their bytes, or raise the error. */
static PyObject *to_tuple(struct buffer *buffers, int count, int error) {
    for (int at = 0; at < count; at++)
        if (buffers[at].failed) error = ENOMEM;
    errno = error;
    PyObject *tuple = error ? PyErr_SetFromErrno(PyExc_OSError) : PyTuple_New(count);
    for (int at = 0; at < count; at++) {
        struct buffer *buffer = &buffers[at];
        PyObject *bytes = tuple ? new_bytes(buffer->data, buffer->size) : NULL;
        if (tuple && (!bytes || PyTuple_SetItem(tuple, at, bytes))) {
            Py_DecRef(tuple);
            tuple = NULL;
        }
        free(buffer->data);
    }
    return tuple;
}

static PyObject *to_bytes(struct buffer *buffer, int error) {
    PyObject *tuple = to_tuple(buffer, 1, error), *bytes = tuple ? PySequence_GetItem(tuple, 0) : NULL;
    Py_DecRef(tuple);
    return bytes;
}

FUNCTION(screen) {
    struct span names, kinds;
    struct rules rules;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&", to_packed, &names, to_span, &kinds, to_rules, &rules)) return NULL;
    return to_bytes(&out, screen_names(names, kinds, &rules, &out));
}

FUNCTION(take) {
    struct files files;
    struct span mask;
    struct buffer out[3] = {{0}};
    if (!PyArg_ParseTuple(args, "O&O&", to_files, &files, to_span, &mask)) return NULL;
    return to_tuple(out, 3, take_files(files, mask, out));
}

FUNCTION(gather) {
    struct span column, rows;
    long long width;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&LO&", to_span, &column, &width, to_span, &rows)) return NULL;
    return to_bytes(&out, gather_values(column, width, rows, &out));
}

FUNCTION(scan_tar) {
    struct tar_scan scan = {0};
    struct buffer out[TAR_BUFFERS] = {{0}};
    int error;
    if (!PyArg_ParseTuple(args, "iO&LLLO&", &scan.descriptor, to_span, &scan.window, &scan.base,
                          &scan.position, &scan.end, to_heartbeat, &scan.heartbeat))
        return NULL;
    WITHOUT_GIL(error = scan_tar(&scan, out));
    PyObject *columns = to_tuple(out, TAR_BUFFERS, error);
    return columns ? Py_BuildValue("NiLL", columns, scan.status, scan.position, scan.wanted) : NULL;
}

FUNCTION(marks) {
    struct span names;
    long long every, first, offset;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&LLL", to_packed, &names, &every, &first, &offset)) return NULL;
    if (every < 1 || first < 0) return to_bytes(&out, EINVAL);
    mark_names(names, every, first, offset, &out);
    return to_bytes(&out, 0);
}

FUNCTION(paths) {
    struct span prefix, directories, stops, names;
    long long first;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&LO&", to_span, &prefix, to_packed, &directories, to_span, &stops,
                          &first, to_packed, &names))
        return NULL;
    return to_bytes(&out, join_paths(prefix, directories, stops, first, names, &out));
}

FUNCTION(sort) {
    struct files files;
    struct buffer out[3] = {{0}};
    int error, unique = false;
    if (!PyArg_ParseTuple(args, "O&|p", to_files, &files, &unique)) return NULL;
    WITHOUT_GIL(error = sort_files(files, unique, out));
    return to_tuple(out, 3, error);
}

/* Its result is as large as a whole directory, so it is written straight into new bytes. */
static PyObject *merge_into_bytes(struct files *pieces, size_t count) {
    struct buffer out[3] = {{0}};
    for (size_t at = 0; at < count; at++) {
        out[0].capacity += pieces[at].names.size;
        out[1].capacity += pieces[at].sizes.size;
        out[2].capacity += pieces[at].mtimes.size;
    }
    PyObject *tuple = PyTuple_New(3);
    for (int at = 0; tuple && at < 3; at++) {
        PyObject *bytes = new_bytes(NULL, out[at].capacity);
        if (!bytes || PyTuple_SetItem(tuple, at, bytes)) return Py_DecRef(tuple), NULL;
        out[at].data = PyBytes_AsString(bytes);
    }
    if (!tuple) return NULL;
    int error;
    WITHOUT_GIL(error = merge_files(pieces, count, out));
    for (int at = 0; !error && at < 3; at++)
        if (out[at].size != out[at].capacity) error = EINVAL;
    if (!error) return tuple;
    Py_DecRef(tuple);
    return to_tuple(NULL, 0, error);
}

FUNCTION(merge) {
    PyObject *sequence, *held, *merged = NULL;
    if (!PyArg_ParseTuple(args, "O", &sequence) || !(held = PySequence_Tuple(sequence))) return NULL;
    Py_ssize_t count = PyTuple_Size(held), at = 0;
    struct files *pieces = malloc(((size_t)count + 1) * sizeof *pieces);
    while (pieces && at < count && to_files(PyTuple_GetItem(held, at), &pieces[at])) at++;
    if (!pieces) PyErr_NoMemory();
    else if (at == count) merged = merge_into_bytes(pieces, (size_t)count);
    free(pieces);
    Py_DecRef(held);
    return merged;
}

FUNCTION(status) {
    int directory, fresh, error;
    struct status status;
    if (!PyArg_ParseTuple(args, "ip", &directory, &fresh)) return NULL;
    WITHOUT_GIL(error = status_of(directory, fresh, &status));
    if (error) return to_tuple(NULL, 0, error);
    return Py_BuildValue("KKKLLLNN", (unsigned long long)status.device, (unsigned long long)status.inode,
                         (unsigned long long)status.links, (long long)status.atime, (long long)status.mtime,
                         (long long)status.ctime, PyBool_FromLong(status.has_birth_time),
                         PyBool_FromLong(status.is_encrypted));
}

FUNCTION(handle_hash) {
    int directory;
    uint64_t hash;
    if (!PyArg_ParseTuple(args, "i", &directory)) return NULL;
    WITHOUT_GIL(hash = handle_hash(directory));
    return PyLong_FromUnsignedLongLong(hash);
}

FUNCTION(keep_readdirplus) {
    int directory;
    const char *name;
    if (!PyArg_ParseTuple(args, "iy", &directory, &name)) return NULL;
    WITHOUT_GIL(keep_readdirplus(directory, name));
    return Py_BuildValue("");
}

#define ITEM(at) PyTuple_GetItem(tuple, at)

FUNCTION(read_entries) {
    int directory, error;
    long long at_least, stop;
    int64_t cookie = 0;
    void *heartbeat;
    struct buffer out[2] = {{0}};
    if (!PyArg_ParseTuple(args, "iLLO&", &directory, &at_least, &stop, to_heartbeat, &heartbeat)) return NULL;
    WITHOUT_GIL(error = read_entries(directory, at_least, stop, heartbeat, &out[0], &out[1], &cookie));
    PyObject *tuple = to_tuple(out, 2, error);
    PyObject *result = tuple ? Py_BuildValue("OOL", ITEM(0), ITEM(1), (long long)cookie) : NULL;
    Py_DecRef(tuple);
    return result;
}

FUNCTION(stat_entries) {
    int directory, follow, error;
    long long room;
    struct span names, kinds;
    void *heartbeat;
    struct buffer out[4] = {{0}};
    if (!PyArg_ParseTuple(args, "iO&O&pLO&", &directory, to_packed, &names, to_span, &kinds, &follow,
                          &room, to_heartbeat, &heartbeat))
        return NULL;
    WITHOUT_GIL(error = stat_names(directory, names, kinds, follow, room, heartbeat, out));
    return to_tuple(out, 4, error);
}

FUNCTION(fast_walk) {
    struct span pending;
    struct walk_options options = {0};
    void *heartbeat;
    PyObject *previous, *tuple, *result = NULL;
    struct walk_result found = {.descriptor = -1};
    struct refresh refresh = {0};
    int error;
    if (!PyArg_ParseTuple(args, "yO&O&O&O&dLLpO&O", &options.root, to_packed, &pending, to_rules,
                          &options.rules, to_span, &options.globs, to_span, &options.volumes,
                          &options.seconds, &options.huge, &options.now, &options.wants_readdirplus,
                          to_heartbeat, &heartbeat, &previous))
        return NULL;
    if (previous != Py_None && !to_refresh(previous, options.refresh = &refresh)) return NULL;
    WITHOUT_GIL(error = fast_walk(pending, &options, heartbeat, &found));
    if ((tuple = to_tuple(found.out, RESULT_BUFFERS, error)))
        result = Py_BuildValue(
            "OOOOLLLOONi(OOL)OOLL", ITEM(DIRECTORIES), ITEM(COUNTS), ITEM(LENGTHS), ITEM(NAMES),
            found.hidden, found.rejected, found.pruned, ITEM(EXAMPLE), ITEM(PENDING),
            PyBool_FromLong(found.needs_python), found.descriptor, ITEM(ENTRY_NAMES), ITEM(ENTRY_KINDS),
            (long long)found.cookie, ITEM(RECORDS), ITEM(REUSED), found.files_reused, found.links);
    Py_DecRef(tuple);
    if (!result && found.descriptor >= 0) close(found.descriptor);
    return result;
}

static int to_table(PyObject *tuple, struct table *table) {
    return PyArg_ParseTuple(tuple, "O&O&O&O&O&", to_packed, &table->directories, to_span,
                            &table->directory_offsets, to_span, &table->starts, to_packed, &table->names,
                            to_span, &table->name_offsets);
}

FUNCTION(paths_at) {
    struct table table;
    struct span rows, prefix;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&O&O&", to_table, &table, to_span, &rows, to_span, &prefix)) return NULL;
    return to_bytes(&out, paths_at(&table, rows, prefix, &out));
}

FUNCTION(find_rows) {
    struct table table;
    struct span paths;
    struct buffer out = {0};
    int error;
    if (!PyArg_ParseTuple(args, "O&O&", to_table, &table, to_packed, &paths)) return NULL;
    WITHOUT_GIL(error = find_rows(&table, paths, &out));
    return to_bytes(&out, error);
}

FUNCTION(cut_paths) {
    struct span paths;
    int where;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&i", to_packed, &paths, &where)) return NULL;
    cut_paths(paths, where, &out);
    return to_bytes(&out, 0);
}

FUNCTION(natural_keys) {
    struct span paths;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&", to_packed, &paths)) return NULL;
    natural_keys(paths, &out);
    return to_bytes(&out, 0);
}

FUNCTION(rank_keys) {
    struct span keys;
    struct buffer out = {0};
    int error;
    if (!PyArg_ParseTuple(args, "O&", to_packed, &keys)) return NULL;
    WITHOUT_GIL(error = rank_keys(keys, &out));
    return to_bytes(&out, error);
}

FUNCTION(sort_paths) {
    struct span paths;
    struct buffer out[5] = {{0}};
    int error;
    if (!PyArg_ParseTuple(args, "O&", to_packed, &paths)) return NULL;
    WITHOUT_GIL(error = sort_paths(paths, out));
    return to_tuple(out, 5, error);
}

FUNCTION(ending_with) {
    struct span names, suffixes;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&O&", to_packed, &names, to_packed, &suffixes)) return NULL;
    ending_with(names, suffixes, &out);
    return to_bytes(&out, 0);
}

FUNCTION(hash_keys) {
    struct span lead, keys;
    struct buffer out = {0};
    if (!PyArg_ParseTuple(args, "O&O&", to_span, &lead, to_packed, &keys)) return NULL;
    return to_bytes(&out, hash_keys(lead, keys, &out));
}

static PyMethodDef methods[] = {
    METHOD(gather), METHOD(scan_tar),
    METHOD(cut_paths), METHOD(ending_with), METHOD(find_rows), METHOD(hash_keys), METHOD(natural_keys),
    METHOD(paths_at), METHOD(rank_keys), METHOD(sort_paths),
    METHOD(handle_hash), METHOD(keep_readdirplus), METHOD(status),
    METHOD(stat_entries), METHOD(marks), METHOD(merge), METHOD(paths),
    METHOD(read_entries), METHOD(screen), METHOD(sort), METHOD(fast_walk), METHOD(take), {0},
};

extern PyMethodDef reads_methods[]; /* in reads_module.c */

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__native(void) {
#ifndef Py_GIL_DISABLED
    /* A free-threaded Python would load this build from a shared checkout, and then crash. */
    if (strstr(Py_GetVersion(), "free-threading"))
        return PyErr_Format(PyExc_ImportError, "the scanner was built for a Python with the GIL");
#endif
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddFunctions(module, reads_methods)) return Py_DecRef(module), NULL;
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
