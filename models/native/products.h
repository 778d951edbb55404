/* Products of a few rows with a large matrix.
 *
 * A BLAS first repacks the matrix, which for five rows costs more than the product. These loops read it once, as
 * it lies.
 */

enum {
    ROWS = 5,     /* with two vectors of sums each, they fill the registers */
    DEPTH = 16,   /* inputs per pass over the outputs */
    AHEAD = 1024, /* floats between a weight being read and one being fetched */
};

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

/* From x, the weights and the bias, to x·w + bias. Returns 0, and touches nothing, unless they fit. */
static int multiply(Stack *stacks) {
    Stack *x = stacks, *w = stacks + 1, *bias = stacks + 2, *y = stacks + 3;
    Count members = x->shape[0], rows = x->shape[1], inputs = x->shape[2], outputs = w->shape[2];
    int transposed = !adjacent(w, 2);
    if (!(adjacent(x, 2) && has_shape(w, members, inputs, outputs) && (!transposed || adjacent(w, 1))
          && is_plain(bias, members, 1, outputs) && is_plain(y, members, rows, outputs)))
        return 0;
    for (Count i = 0; i < members; i++) {
        Product p = {line(x, i, 0), line(w, i, 0), line(y, i, 0), step(x, 1), step(w, transposed ? 2 : 1), step(y, 1),
                     inputs, outputs};
        for (Count r = 0; r < rows; r++) memcpy(line(y, i, r), line(bias, i, 0), outputs * sizeof(float));
        add_product(p, rows, transposed);
    }
    return 1;
}
