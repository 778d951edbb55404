/* Vectors of BITS bits, and the functions of them that networks need. */
#define LANES (BITS / 32)
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), may_alias));
typedef float quad __attribute__((vector_size(16), may_alias));

/* A pattern for four lanes, repeated along the vector. */
#if LANES == 4
#define QUADS(f) f(0)
#elif LANES == 8
#define QUADS(f) f(0), f(4)
#else
#define QUADS(f) f(0), f(4), f(8), f(12)
#endif

#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, QUADS(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (ivec){QUADS(f)})
#endif
#define IN_ORDER(i) i, i + 1, i + 2, i + 3
#define EVENS(i) i, i + 2, LANES + i, LANES + i + 2
#define ODDS(i) i + 1, i + 3, LANES + i + 1, LANES + i + 3
#define FIRST_HALVES(i) i / 2, LANES + i / 2, i / 2 + 1, LANES + i / 2 + 1
#define SECOND_HALVES(i) FIRST_HALVES((LANES + i))
#define EACH_LANE _Pragma("GCC unroll 16") for (int i = 0; i < LANES; i++)

INLINE int vectors_for(int units) { return (units + LANES - 1) / LANES; }
INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec where(ivec mask, vec yes, vec no) { return (vec)((mask & (ivec)yes) | (~mask & (ivec)no)); }

/* Which lanes of a row's vector `u` are among its first `units` values. */
INLINE ivec within(int u, int units) { return (ivec){QUADS(IN_ORDER)} < units - u * LANES; }

/* Of LANES vectors. Each round interleaves the first half of them with the second. */
INLINE void transpose(vec *square) {
    _Pragma("GCC unroll 4") for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec old[LANES];
        EACH_LANE old[i] = square[i];
        EACH_LANE {
            vec a = old[i / 2], b = old[(LANES + i) / 2];
            square[i] = i % 2 ? SHUFFLE(a, b, SECOND_HALVES) : SHUFFLE(a, b, FIRST_HALVES);
        }
    }
}

INLINE vec add_neighbours(vec a, vec b) { return SHUFFLE(a, b, EVENS) + SHUFFLE(a, b, ODDS); }

INLINE quad add_quads(vec x) {
    union { vec whole; quad part[LANES / 4]; } split = {x};
    for (int half = LANES / 8; half; half /= 2)
        for (int i = 0; i < half; i++) split.part[i] += split.part[i + half];
    return split.part[0];
}

/* The sum of each of four vectors. */
INLINE quad four_sums(vec a, vec b, vec c, vec d) {
    return add_quads(add_neighbours(add_neighbours(a, b), add_neighbours(c, d)));
}

INLINE float sum(vec x) {
    quad q = add_quads(x);
    return (q[0] + q[1]) + (q[2] + q[3]);
}

/* exp(x) = power · (1 + result), where power is a power of two. A NaN stays a NaN. */
INLINE vec exp_parts(vec x, vec *power) {
    const float rounder = 0x1.8p23f + 127; /* adding it leaves a biased exponent in the low bits */
    x = where(x < -87.f, splat(-87), where(x > 87.f, splat(87), x));
    vec rounded = x * 1.44269504f + rounder, n = rounded - rounder;
    vec r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2 in two parts */
    *power = (vec)(((ivec)rounded & 255) << 23);
    vec series = ((((r * (1.f / 5040) + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6) * r + .5f;
    return series * (r * r) + r;
}

INLINE vec vexp(vec x) {
    vec power, rest = exp_parts(x, &power);
    return power * rest + power;
}

INLINE vec sigmoid(vec x) { return 1.f / (1.f + vexp(-x)); }

INLINE vec vtanh(vec x) {
    vec power, rest = exp_parts(x + x, &power), less_one = power * rest + (power - 1.f);
    return less_one / (less_one + 2.f);
}

/* The derivatives of sigmoid and tanh, from their values. */
INLINE vec sigmoid_slope(vec y) { return y * (1.f - y); }
INLINE vec tanh_slope(vec y) { return 1.f - y * y; }

INLINE float largest(const vec *x, int units) {
    vec most = splat(x[0][0]);
    for (int u = 0; u < vectors_for(units); u++) most = where(within(u, units) & (x[u] > most), x[u], most);
    float result = most[0];
    for (int i = 1; i < LANES; i++) result = MAX(most[i], result);
    return result;
}

/* The first of the largest values, or 0 among NaNs. */
static int argmax(const vec *x, int units) {
    float most = largest(x, units);
    for (int i = 0; i < units; i++)
        if (((const float *)x)[i] == most) return i;
    return 0;
}

/* Replaces x by the softmax of its first `units` values, and zeros. Returns the sum of exp(x − *most). */
static float softmax(vec *x, int units, float *most) {
    int n = vectors_for(units);
    float top = *most = largest(x, units);
    vec totals = {0};
    for (int u = 0; u < n; u++) totals += x[u] = where(within(u, units), vexp(x[u] - top), (vec){0});
    float total = sum(totals), scale = 1 / total;
    for (int u = 0; u < n; u++) x[u] *= scale;
    return total;
}

/* Cumulative sums along n vectors. Each group of four is summed by itself first, which shortens the chain. */
static void sums_from_the_start(const vec *x, vec *sums, int n) {
    float before = 0;
    for (int i = 0; i < n * LANES / 4; i++) {
        quad q = ((const quad *)x)[i];
        q += (quad){0, q[0], q[1], q[2]};
        q += (quad){0, 0, q[0], q[1]};
        ((quad *)sums)[i] = q + before;
        before += q[3];
    }
}

static void sums_from_the_end(const vec *x, vec *sums, int n) {
    float after = 0;
    for (int i = n * LANES / 4; i--;) {
        quad q = ((const quad *)x)[i];
        q += (quad){q[1], q[2], q[3], 0};
        q += (quad){q[2], q[3], 0, 0};
        ((quad *)sums)[i] = q + after;
        after += q[0];
    }
}
