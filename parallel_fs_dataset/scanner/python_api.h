/* Python's C API, for module.c and reads_module.c.
 *
 * They keep to the stable ABI of 3.6, so one build serves every later Python. They use no "#" format
 * and no Py_RETURN_NONE, whose meaning depends on the headers that they are built with. Free-threaded
 * Pythons have no stable ABI, so each needs a build of its own.
 */
#ifndef PYTHON_API_H
#define PYTHON_API_H

#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x03060000
#endif
#include <Python.h>

#define WITHOUT_GIL(statement) Py_BEGIN_ALLOW_THREADS statement; Py_END_ALLOW_THREADS
#define FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args)
#define METHOD(name) {#name, py_##name, METH_VARARGS, NULL}

#endif
