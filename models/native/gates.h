/* The element-wise work of a GRU and of content attention, as in `fused/gates.py` and `fused/sequential.py`.
 *
 * Each function returns 0, and touches nothing, unless its arrays fit and H is a multiple of LANES.
 */

#define GET(from) _mm256_loadu_ps(from)
#define PUT(to, value) _mm256_storeu_ps(to, value)

/* Within two units in the last place for |x| ≤ 80, and constant beyond. NaN stays NaN. */
INLINE __m256 exponential(__m256 x) {
    x = _mm256_max_ps(_mm256_set1_ps(-80), _mm256_min_ps(_mm256_set1_ps(80), x));
    __m256i twos = _mm256_cvtps_epi32(x * 1.44269504f);
    __m256 whole = _mm256_cvtepi32_ps(twos);
    __m256 r = x - whole * 0.693359375f + whole * 2.12194440e-4f; /* ln 2, in two parts */
    __m256 series = r * (1.f / 5040) + 1.f / 720;
    series = (((series * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6) * r + 0.5f;
    __m256i power = _mm256_slli_epi32(_mm256_add_epi32(twos, _mm256_set1_epi32(127)), 23);
    return ((series * r + 1) * r + 1) * _mm256_castsi256_ps(power);
}

INLINE __m256 sigmoid(__m256 x) { return 1 / (1 + exponential(-x)); }

/* Exactly 0 at 0, which keeps a padded unit silent. */
INLINE __m256 squash(__m256 x) { return 1 - 2 / (1 + exponential(x + x)); }

INLINE float total(__m256 x) {
    __m128 halves = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    return (halves[0] + halves[1]) + (halves[2] + halves[3]);
}

/* Whether five stacks are R × B × (their count of blocks · H). */
static int are_blocks(Stack *stacks, const int blocks[5]) {
    Count size = stacks->shape[2] / blocks[0];
    int fit = size % LANES == 0;
    EACH(i, 5) fit &= is_plain(stacks + i, stacks->shape[0], stacks->shape[1], blocks[i] * size);
    return fit;
}

/* From h, x and a, to the next h and the five factors of the backward step. */
static AVX2 int gru(Stack *stacks) {
    if (!are_blocks(stacks, (int[]){1, 3, 3, 1, 5})) return 0;
    Count size = stacks->shape[2];
    for (Count i = 0; i < stacks->shape[0]; i++)
        for (Count b = 0; b < stacks->shape[1]; b++) {
            const float *h = line(stacks, i, b), *x = line(stacks + 1, i, b), *a = line(stacks + 2, i, b);
            float *next = line(stacks + 3, i, b), *factors = line(stacks + 4, i, b);
            /* A pass of their own lets the gates' long chains of operations overlap. */
            for (Count u = 0; u < 2 * size; u += LANES) PUT(factors + 3 * size + u, sigmoid(GET(x + u) + GET(a + u)));
            for (Count u = 0; u < size; u += LANES) {
                __m256 r = GET(factors + 3 * size + u), z = GET(factors + 4 * size + u);
                __m256 reset = r * GET(a + 2 * size + u), n = squash(reset + GET(x + 2 * size + u));
                __m256 kept = z * (GET(h + u) - n), to_n = (1 - z) * (1 - n * n);
                PUT(next + u, n + kept);
                PUT(factors + u, to_n * reset * (1 - r));
                PUT(factors + size + u, kept * (1 - z));
                PUT(factors + 2 * size + u, to_n);
            }
        }
    return 1;
}

/* From the next h's gradient and the factors, to the gradients of x and a, and the part of h's that skips a. */
static AVX2 int gru_backward(Stack *stacks) {
    if (!are_blocks(stacks, (int[]){1, 5, 3, 3, 1})) return 0;
    Count size = stacks->shape[2];
    for (Count i = 0; i < stacks->shape[0]; i++)
        for (Count b = 0; b < stacks->shape[1]; b++) {
            const float *g_next = line(stacks, i, b), *factors = line(stacks + 1, i, b);
            float *gx = line(stacks + 2, i, b), *ga = line(stacks + 3, i, b), *gh = line(stacks + 4, i, b);
            for (Count u = 0; u < size; u += LANES) {
                __m256 g = GET(g_next + u);
                EACH(gate, 3) {
                    __m256 part = g * GET(factors + gate * size + u);
                    PUT(gx + gate * size + u, part);
                    if (gate == 2) part *= GET(factors + 3 * size + u);
                    PUT(ga + gate * size + u, part);
                }
                PUT(gh + u, g * GET(factors + 4 * size + u));
            }
        }
    return 1;
}

/* Whether the stacks are R × B × H, R × 1 × H, R × BS × H twice, and R × B × S. */
static int are_content(Stack *query, Stack *v, Stack *keys, Stack *hidden, Stack *scores) {
    Count runs = query->shape[0], sentences = query->shape[1], size = query->shape[2], words = scores->shape[2];
    return size % LANES == 0 && adjacent(query, 2) && is_plain(v, runs, 1, size)
        && is_plain(keys, runs, sentences * words, size) && is_plain(hidden, runs, sentences * words, size)
        && is_plain(scores, runs, sentences, words);
}

/* From the query, v and the keys, to hidden = tanh(keys + query) and scores = hidden · v. */
static AVX2 int content(Stack *stacks) {
    Stack *query = stacks, *v = stacks + 1, *keys = stacks + 2, *hidden = stacks + 3, *scores = stacks + 4;
    if (!are_content(query, v, keys, hidden, scores)) return 0;
    Count words = scores->shape[2], size = query->shape[2];
    for (Count i = 0; i < keys->shape[0]; i++)
        for (Count j = 0; j < keys->shape[1]; j++) {
            const float *q = line(query, i, j / words), *key = line(keys, i, j), *weights = line(v, i, 0);
            float *h = line(hidden, i, j);
            __m256 sum = _mm256_setzero_ps();
            for (Count u = 0; u < size; u += LANES) {
                __m256 value = squash(GET(key + u) + GET(q + u));
                PUT(h + u, value);
                sum += value * GET(weights + u);
            }
            line(scores, i, j / words)[j % words] = total(sum);
        }
    return 1;
}

/* From hidden and the scores' gradient, adds to the gradients of the query, v and the keys.
 * Those of the query and the keys lack their factor v.
 */
static AVX2 int content_backward(Stack *stacks) {
    Stack *hidden = stacks, *g_scores = stacks + 1, *g_query = stacks + 2, *g_v = stacks + 3, *g_keys = stacks + 4;
    if (!are_content(g_query, g_v, g_keys, hidden, g_scores)) return 0;
    Count words = g_scores->shape[2], size = g_query->shape[2];
    for (Count i = 0; i < hidden->shape[0]; i++)
        for (Count j = 0; j < hidden->shape[1]; j++) {
            const float *h = line(hidden, i, j), g = line(g_scores, i, j / words)[j % words];
            float *gq = line(g_query, i, j / words), *gv = line(g_v, i, 0), *gk = line(g_keys, i, j);
            for (Count u = 0; u < size; u += LANES) {
                __m256 value = GET(h + u), part = g * (1 - value * value);
                PUT(gq + u, GET(gq + u) + part);
                PUT(gv + u, GET(gv + u) + g * value);
                PUT(gk + u, GET(gk + u) + part);
            }
        }
    return 1;
}
