/* Products of a few rows with a large matrix, for processors with AVX2 and FMA.
 *
 * A BLAS first repacks the matrix, which for five rows costs more than the product. These loops read it once, as
 * it lies. The order of every sum follows from the shapes alone, never from an address, so results repeat.
 */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) AVX2
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

enum {
    LANES = 8,
    ROWS = 5,   /* with two vectors of sums each, they fill the registers */
    DEPTH = 16, /* inputs per pass over the outputs */
    AHEAD = 1024, /* floats between a weight being read and one being fetched */
};

typedef Py_ssize_t Count;

/* y += x·w for one member of the stack. The steps are floats from one line of each matrix to the next. */
typedef struct {
    const float *x, *w;
    float *y;
    Count x_step, w_step, y_step, inputs, outputs;
} Product;

INLINE __m256i first_lanes(Count count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE __m256 load(const float *from, int whole, __m256i mask) {
    return whole ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, mask);
}

/* Where an input's weights are adjacent: `depth` inputs from k, into `wide` vectors of outputs from n. */
INLINE void spread_tile(Product p, int rows, int wide, int whole, Count k, Count depth, Count n) {
    __m256i mask = first_lanes(p.outputs - n);
    __m256 sums[ROWS][2], weights[2];
    const float *w = p.w + k * p.w_step + n, *next = p.w + (k + DEPTH) * p.w_step + n * DEPTH;
    EACH(r, rows) EACH(c, wide) sums[r][c] = load(p.y + r * p.y_step + n + c * LANES, whole, mask);
    for (Count end = k + depth; k < end; k++, w += p.w_step, next += 2 * LANES) {
        __builtin_prefetch(next, 0, 2);
        EACH(c, wide) weights[c] = load(w + c * LANES, whole, mask);
        EACH(r, rows) {
            __m256 x = _mm256_set1_ps(p.x[r * p.x_step + k]);
            EACH(c, wide) sums[r][c] = _mm256_fmadd_ps(x, weights[c], sums[r][c]);
        }
    }
    EACH(r, rows) EACH(c, wide) {
        float *y = p.y + r * p.y_step + n + c * LANES;
        if (whole) _mm256_storeu_ps(y, sums[r][c]);
        else {
            float lanes[LANES]; /* a masked store is slow on AMD processors */
            _mm256_storeu_ps(lanes, sums[r][c]);
            EACH(i, LANES - 1) if (n + i < p.outputs) y[i] = lanes[i];
        }
    }
}

INLINE void spread(Product p, int rows) {
    for (Count k = 0; k < p.inputs; k += DEPTH) {
        Count depth = p.inputs - k < DEPTH ? p.inputs - k : DEPTH, n = 0;
        for (; n + 2 * LANES <= p.outputs; n += 2 * LANES) spread_tile(p, rows, 2, 1, k, depth, n);
        for (; n + LANES <= p.outputs; n += LANES) spread_tile(p, rows, 1, 1, k, depth, n);
        if (n < p.outputs) spread_tile(p, rows, 1, 0, k, depth, n);
    }
}

/* Where an output's weights are adjacent: a vector of inputs from k, into `wide` outputs from n. */
INLINE void dot_step(Product p, int rows, int wide, int whole, Count k, Count n, __m256 sums[ROWS][2]) {
    __m256i mask = first_lanes(p.inputs - k);
    __m256 weights[2];
    __builtin_prefetch(p.w + n * p.w_step + 2 * k + AHEAD + 2 * p.w_step, 0, 3);
    EACH(c, wide) weights[c] = load(p.w + (n + c) * p.w_step + k, whole, mask);
    EACH(r, rows) {
        __m256 x = load(p.x + r * p.x_step + k, whole, mask);
        __asm__("" : "+x"(x)); /* keeps the compiler from loading it once per output */
        EACH(c, wide) sums[r][c] = _mm256_fmadd_ps(x, weights[c], sums[r][c]);
    }
}

INLINE void dot_tile(Product p, int rows, int wide, Count n) {
    __m256 sums[ROWS][2];
    Count k = 0;
    EACH(r, rows) EACH(c, 2) sums[r][c] = _mm256_setzero_ps();
    for (; k + LANES <= p.inputs; k += LANES) dot_step(p, rows, wide, 1, k, n, sums);
    if (k < p.inputs) dot_step(p, rows, wide, 0, k, n, sums);
    EACH(r, rows) {
        __m256 pairs = _mm256_hadd_ps(sums[r][0], sums[r][1]);
        __m128 halves = _mm256_castps256_ps128(pairs) + _mm256_extractf128_ps(pairs, 1);
        EACH(c, wide) p.y[r * p.y_step + n + c] += halves[2 * c] + halves[2 * c + 1];
    }
}

INLINE void dot(Product p, int rows) {
    Count n = 0;
    for (; n + 2 <= p.outputs; n += 2) dot_tile(p, rows, 2, n);
    if (n < p.outputs) dot_tile(p, rows, 1, n);
}

static AVX2 void add_product(Product p, Count rows, int transposed) {
    for (; rows > 0; rows -= ROWS, p.x += ROWS * p.x_step, p.y += ROWS * p.y_step) {
        /* Each count of rows gets loops of its own, with its sums in registers. */
#define CASE(count) case count: transposed ? dot(p, count) : spread(p, count); break;
        switch (rows < ROWS ? rows : ROWS) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) }
    }
}

static Count step(const Py_buffer *array, int axis) { return array->strides[axis] / (Count)sizeof(float); }

static int adjacent(const Py_buffer *array, int axis) { return array->shape[axis] == 1 || step(array, axis) == 1; }

static float *member(const Py_buffer *array, Count index) { return (float *)array->buf + index * step(array, 0); }

static int is_stack(const Py_buffer *array, Count members, Count lines, Count columns) {
    return array->shape[0] == members && array->shape[1] == lines && array->shape[2] == columns;
}

static int fit(const Py_buffer *x, const Py_buffer *w, const Py_buffer *y, const Py_buffer *bias) {
    Count members = x->shape[0], rows = x->shape[1], inputs = x->shape[2], outputs = w->shape[2];
    return is_stack(w, members, inputs, outputs) && is_stack(y, members, rows, outputs) && adjacent(x, 2)
        && adjacent(y, 2) && (adjacent(w, 1) || adjacent(w, 2))
        && (!bias || (is_stack(bias, members, 1, outputs) && adjacent(bias, 2)));
}

static void multiply_stack(const Py_buffer *x, const Py_buffer *w, const Py_buffer *y, const Py_buffer *bias) {
    int transposed = !adjacent(w, 2);
    for (Count i = 0; i < x->shape[0]; i++) {
        Product p = {member(x, i), member(w, i), member(y, i), step(x, 1), step(w, transposed ? 2 : 1), step(y, 1),
                     w->shape[1], w->shape[2]};
        for (Count r = 0; r < x->shape[1]; r++) {
            if (bias) memcpy(p.y + r * p.y_step, member(bias, i), p.outputs * sizeof(float));
            else memset(p.y + r * p.y_step, 0, p.outputs * sizeof(float));
        }
        add_product(p, x->shape[1], transposed);
    }
}

static PyObject *multiply(PyObject *module, PyObject *const *arguments, Count count) {
    if (count != 4) return PyErr_Format(PyExc_TypeError, "multiply takes x, weight, out and bias");
    Py_buffer arrays[4];
    int wanted = arguments[3] == Py_None ? 3 : 4, held = 0, floats = 1;
    for (; held < wanted; held++) {
        if (PyObject_GetBuffer(arguments[held], &arrays[held], held == 2 ? PyBUF_RECORDS : PyBUF_RECORDS_RO)) break;
        floats &= arrays[held].ndim == 3 && !strcmp(arrays[held].format, "f");
    }
    const Py_buffer *bias = wanted == 4 ? &arrays[3] : NULL;
    int done = held == wanted && floats && fit(&arrays[0], &arrays[1], &arrays[2], bias);
    if (done) multiply_stack(&arrays[0], &arrays[1], &arrays[2], bias);
    else if (held == wanted)
        PyErr_SetString(PyExc_ValueError, "multiply needs stacks of float32 matrices that fit, with contiguous rows");
    while (held) PyBuffer_Release(&arrays[--held]);
    return done ? Py_NewRef(arguments[2]) : NULL;
}

static PyMethodDef functions[] = {{"multiply", (PyCFunction)(void (*)(void))multiply, METH_FASTCALL, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_few_rows", NULL, 0, functions};

PyMODINIT_FUNC PyInit__few_rows(void) { return PyModule_Create(&definition); }
