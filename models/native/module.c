/* The optional module `models._native`, for processors with AVX2 and FMA. `_native.pyi` has its signatures.
 *
 * The order of every sum follows from the shapes alone, never from an address, so results repeat.
 */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <immintrin.h>
#include <string.h>

#include "stacks.h"

#include "gates.h"
#include "products.h"

enum { MOST_ARRAYS = 5 };

/* Lends `wanted` arrays to a kernel, which writes to those from the index `written` on. */
static PyObject *call(int (*kernel)(Stack *), int wanted, int written, PyObject *const *arguments, Count count) {
    if (count != wanted) return PyErr_Format(PyExc_TypeError, "%d arrays are needed", wanted);
    Py_buffer stacks[MOST_ARRAYS];
    int held = 0, floats = 1;
    for (; held < wanted; held++) {
        int flags = held < written ? PyBUF_RECORDS_RO : PyBUF_RECORDS;
        if (PyObject_GetBuffer(arguments[held], &stacks[held], flags)) break;
        floats &= stacks[held].ndim == 3 && !strcmp(stacks[held].format, "f");
    }
    int done = held == wanted && floats && kernel(stacks);
    if (!done && held == wanted)
        PyErr_SetString(PyExc_ValueError, "stacks of float32 matrices that fit are needed, with contiguous rows");
    while (held) PyBuffer_Release(&stacks[--held]);
    return done ? Py_NewRef(Py_None) : NULL;
}

#define KERNELS(X) X(multiply, 4, 3) X(gru, 5, 3) X(gru_backward, 5, 2) X(content, 5, 3) X(content_backward, 5, 2)
#define DEFINE(name, wanted, written) \
    static PyObject *call_##name(PyObject *module, PyObject *const *arguments, Count count) { \
        return call(name, wanted, written, arguments, count); \
    }
#define LIST(name, wanted, written) {#name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL, NULL},

KERNELS(DEFINE)
static PyMethodDef functions[] = {KERNELS(LIST){0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", NULL, 0, functions};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
