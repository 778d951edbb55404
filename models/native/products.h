/* The three matrix products of training. Each keeps a tile of sums in registers. */
#define TILE_ROWS 6
#define UNROLLED _Pragma("GCC unroll 8")
#ifdef __x86_64__ /* GCC would load the value again for each of its uses */
#define KEEP_IN_REGISTER(x) __asm__("" : "+v"(x))
#else
#define KEEP_IN_REGISTER(x) (void)(x)
#endif

enum {
    LINE = 64 / sizeof(vec),    /* vectors in a cache line */
    AHEAD = 2048 / sizeof(vec), /* how far ahead of the forward product the weights are fetched */
    DEPTH = 96,                 /* rows of activations that a weight product takes at once */
    MANY_ROWS = 48,             /* enough to repay transposing the weights */
};

/* to[r] = from[r] + Σₖ a[r][k·step] · b[k], where a row of b has `width` vectors. */
typedef struct {
    const float *a[TILE_ROWS];
    const vec *from[TILE_ROWS], *b;
    vec *to[TILE_ROWS];
    ptrdiff_t step;
    int depth;
} Tile;

INLINE void multiply_tile(const Tile *tile, const int rows, const int width) {
    vec sums[TILE_ROWS][PANEL];
    const float *a[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) {
        a[r] = tile->a[r];
        UNROLLED for (int p = 0; p < width; p++) {
            sums[r][p] = (vec){0};
            if (p % LINE == 0) __builtin_prefetch(tile->from[r] + p);
        }
    }
    const vec *b = tile->b;
    for (ptrdiff_t k = 0, step = tile->step, end = tile->depth * step; k < end; k += step, b += width) {
        vec w[PANEL];
        UNROLLED for (int p = 0; p < width; p++) {
            w[p] = b[p];
            if (p % LINE == 0) __builtin_prefetch(b + p + AHEAD);
        }
        UNROLLED for (int r = 0; r < rows; r++) {
            vec x = splat(a[r][k]);
            UNROLLED for (int p = 0; p < width; p++) sums[r][p] += x * w[p];
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        const vec *from = tile->from[r];
        vec *to = tile->to[r];
        UNROLLED for (int p = 0; p < width; p++) to[p] = from[p] + sums[r][p];
    }
}

/* Runs `statement` with `R` a constant, so that the compiler unrolls it for each number of rows. */
#define ROWS_CASE(value, statement) case value: { enum { R = value }; statement; } break;
#define WITH_CONSTANT_ROWS(rows, statement)                                      \
    switch (rows) {                                                              \
        ROWS_CASE(1, statement) ROWS_CASE(2, statement) ROWS_CASE(3, statement)  \
        ROWS_CASE(4, statement) ROWS_CASE(5, statement) ROWS_CASE(6, statement)  \
    }

__attribute__((noinline)) static void any_tile(const Tile *tile, int rows, int width) {
    if (width == PANEL) WITH_CONSTANT_ROWS(rows, multiply_tile(tile, R, PANEL))
#if PANEL == 4
    else if (width == 3) WITH_CONSTANT_ROWS(rows, multiply_tile(tile, R, 3))
    else if (width == 2) WITH_CONSTANT_ROWS(rows, multiply_tile(tile, R, 2))
#endif
    else WITH_CONSTANT_ROWS(rows, multiply_tile(tile, R, 1))
}

/* How many of the remaining rows the next tile takes, so that none is left with very few. */
INLINE int tile_rows(int left) {
    return left <= TILE_ROWS ? left : left < 2 * TILE_ROWS ? (left + 1) / 2 : TILE_ROWS;
}

/* y = x·W + start, or y += x·W without a `start`.
 *
 * Successive products go through the panels in opposite directions, so that each begins with what is still in
 * the cache. No sum depends on the direction. */
static void forward_product(Matrix *matrix, Rows x, Rows y, const vec *start) {
    int panels = (matrix->vectors + PANEL - 1) / PANEL;
    bool reversed = matrix->reversed = !matrix->reversed;
    Tile tile;
    tile.step = 1, tile.depth = matrix->inputs;
    for (int i = 0; i < panels; i++) {
        int first = (reversed ? panels - 1 - i : i) * PANEL;
        tile.b = matrix->values + (size_t)first * matrix->rows;
        for (int top = 0, rows; top < x.count; top += rows) {
            rows = tile_rows(x.count - top);
            for (int r = 0; r < rows; r++) {
                tile.a[r] = (const float *)x.row[top + r];
                tile.to[r] = y.row[top + r] + first;
                tile.from[r] = start ? start + first : tile.to[r];
            }
            any_tile(&tile, rows, MIN(PANEL, matrix->vectors - first));
        }
    }
}

/* Adds dot products of `rows` rows of dy with the weights of inputs k to k + PANEL − 1, to those inputs of dx. */
INLINE void dot_tile(const Matrix *matrix, int k, int next, vec *const *x, vec *const *y, ptrdiff_t gradient,
                     const int rows) {
    vec sums[TILE_ROWS][4];
    const vec *dy[TILE_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) {
        dy[r] = y[r] + gradient;
        UNROLLED for (int j = 0; j < 4; j++) sums[r][j] = (vec){0};
    }
    for (ptrdiff_t first = 0, vectors = matrix->vectors; first < vectors; first += PANEL) {
        ptrdiff_t width = MIN(PANEL, vectors - first);
        const vec *b = matrix->values + first * matrix->rows + k * width, *coming = b + next * width;
        _Pragma("GCC unroll 1") for (ptrdiff_t v = first; v < first + width; v++, b++, coming += PANEL) {
            vec w[PANEL];
            UNROLLED for (int j = 0; j < PANEL; j++) {
                w[j] = b[j * width];
                if (j % LINE == 0) __builtin_prefetch(coming + j);
            }
            UNROLLED for (int r = 0; r < rows; r++) {
                vec g = dy[r][v];
                KEEP_IN_REGISTER(g);
                UNROLLED for (int j = 0; j < PANEL; j++) sums[r][j] += g * w[j];
            }
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        quad totals = four_sums(sums[r][0], sums[r][1], sums[r][2], sums[r][3]);
        float *dx = (float *)(x[r] + gradient) + k;
        if (PANEL == 4) *(quad *)dx += totals;
        else dx[0] += totals[0], dx[1] += totals[1];
    }
}

/* The backward product as a forward one, with the weights transposed a panel at a time. */
static void transposed_product(Call *call, const Matrix *matrix, Rows x, Rows y) {
    Mark before = mark(call);
    Tile tile;
    vec *panel = NOTES(vec, (size_t)matrix->vectors * LANES * PANEL), square[LANES];
    tile.b = panel, tile.step = 1, tile.depth = matrix->vectors * LANES;
    for (int first = 0, n = vectors_for(matrix->inputs); first < n; first += PANEL) {
        int width = MIN(PANEL, n - first);
        for (int v = 0; v < matrix->vectors; v++) {
            int left = v / PANEL * PANEL, stored = MIN(PANEL, matrix->vectors - left);
            const vec *column = matrix->values + (size_t)left * matrix->rows + (v - left);
            for (int p = 0, k = first * LANES; p < width; p++, k += LANES) {
                EACH_LANE square[i] = k + i < matrix->rows ? column[(size_t)(k + i) * stored] : (vec){0};
                transpose(square);
                EACH_LANE panel[((size_t)v * LANES + i) * width + p] = square[i];
            }
        }
        for (int top = 0, rows; top < x.count; top += rows) {
            rows = tile_rows(x.count - top);
            for (int r = 0; r < rows; r++) {
                tile.a[r] = (const float *)(y.row[top + r] + call->gradient);
                tile.from[r] = tile.to[r] = x.row[top + r] + call->gradient + first;
            }
            any_tile(&tile, rows, width);
        }
    }
    release(call, before);
}

/* dx += dy·Wᵀ. A row that x lists twice gets both shares. */
static void backward_product(Call *call, Matrix *matrix, Rows x, Rows y) {
    if (x.count >= MANY_ROWS) {
        transposed_product(call, matrix, x, y);
        return;
    }
    bool reversed = matrix->reversed = !matrix->reversed;
    for (int i = 0, end = (matrix->inputs + PANEL - 1) / PANEL * PANEL; i < end; i += PANEL) {
        int k = reversed ? end - PANEL - i : i;
        int next = i + PANEL == end ? 0 : reversed ? -PANEL : PANEL;
        for (int top = 0, rows; top < x.count; top += rows) {
            rows = tile_rows(x.count - top);
            WITH_CONSTANT_ROWS(rows, dot_tile(matrix, k, next, x.row + top, y.row + top, call->gradient, R))
        }
    }
}

/* Adds xᵀ·dy to the values that lie `target` vectors after the matrix's own. */
static void weight_product(Call *call, const Matrix *matrix, Rows x, Rows y, ptrdiff_t target) {
    Mark before = mark(call);
    int n = vectors_for(matrix->inputs);
    int stride = ((n + LINE - 1) / LINE | 1) * LINE; /* an odd number of lines fills all cache sets */
    vec *inputs = NOTES(vec, (size_t)DEPTH * stride), *panel = NOTES(vec, DEPTH * PANEL);
    Tile tile;
    tile.step = stride * LANES, tile.b = panel;
    for (int done = 0, parts = (x.count + DEPTH - 1) / DEPTH; parts; parts--, done += tile.depth) {
        tile.depth = (x.count - done) / parts;
        for (int m = 0; m < tile.depth; m++) memcpy(inputs + (size_t)m * stride, x.row[done + m], n * sizeof(vec));
        for (int first = 0; first < matrix->vectors; first += PANEL) {
            int width = MIN(PANEL, matrix->vectors - first);
            for (int m = 0; m < tile.depth; m++) {
                const vec *dy = y.row[done + m] + call->gradient + first;
                UNROLLED for (int p = 0; p < PANEL; p++)
                    if (p < width) panel[m * width + p] = dy[p];
            }
            vec *weights = matrix->values + target + (size_t)first * matrix->rows;
            for (int k = 0, rows; k < matrix->inputs; k += rows) {
                rows = tile_rows(matrix->inputs - k);
                for (int r = 0; r < rows; r++) {
                    tile.a[r] = (const float *)inputs + k + r;
                    tile.from[r] = tile.to[r] = weights + (size_t)(k + r) * width;
                }
                any_tile(&tile, rows, width);
            }
        }
    }
    release(call, before);
}
