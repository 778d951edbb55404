/* A Transformer's blocks, as in families/transformer/network.py. A pass has one row for each word that it reads. */
typedef struct {
    Map *gain, *offset;
} Norm;

typedef struct {
    Map *query, *key_value, *out;
} Heads;

typedef struct {
    Norm norm[3];
    Heads own, cross;
    Map *expand, *contract;
} Block;

/* The words that go through the blocks together: `length[i]` words of sentence `active[i]`, from position `first`. */
typedef struct {
    Batch *batch;
    const int *active, *length;
    int count, first;
    int visible; /* each word sees the earlier ones, and so many from the start */
    int padded;  /* the length of these sentences in torch, by which attention's dropout is numbered */
} Pass;

/* One attention's keys and values. A sentence's are consecutive rows, which begin at `sentence.row[b]`. */
typedef struct {
    Rows sentence;
    int fixed; /* how many each sentence has of an encoder's; 0 for the pass's own words */
} Cache;

static Norm take_norm(Call *call) {
    Map *gain = take_map(call, 0, blocks(call, 1), true);
    return (Norm){gain, take_map(call, 0, blocks(call, 1), true)};
}

static Heads take_heads(Call *call) {
    Heads heads;
    heads.query = take_map(call, 1, blocks(call, 1), call->request->attention_bias);
    heads.key_value = take_map(call, 1, blocks(call, 2), call->request->attention_bias);
    heads.out = take_map(call, 1, blocks(call, 1), call->request->attention_bias);
    return heads;
}

static Block take_block(Call *call, bool reads_memory) {
    Block block = {0};
    Size inner = fixed(checked(call, "the feed-forward size", call->request->feedforward, 1, LARGEST_SIZE));
    for (int i = 0; i < 2 + reads_memory; i++) block.norm[i] = take_norm(call);
    block.own = take_heads(call);
    if (reads_memory) block.cross = take_heads(call);
    block.expand = take_map(call, 1, inner, true);
    block.contract = take_map_of(call, 1, inner, blocks(call, 1), true);
    return block;
}

static void layer_norm(const Site *site, bool forward) {
    enum { IN, GAIN, OFFSET, OUT };
    const Site at = *site;
    int units = at.call->hidden;
    vec total = {0}, squares = {0}, d_total = {0}, d_along = {0};
    for (int u = 0; u < at.n; u++) total += V(IN, 0);
    float mean = sum(total) / units;
#define CENTRED where(within(u, units), V(IN, 0) - mean, (vec){0})
    for (int u = 0; u < at.n; u++) squares += CENTRED * CENTRED;
    float scale = 1 / sqrtf(sum(squares) / units + 1e-5f);
    if (forward) {
        for (int u = 0; u < at.n; u++) V(OUT, 0) = CENTRED * scale * V(GAIN, 0) + V(OFFSET, 0);
        return;
    }
    for (int u = 0; u < at.n; u++) {
        vec normal = CENTRED * scale, d = D(OUT, 0) * V(GAIN, 0);
        D(GAIN, 0) += D(OUT, 0) * normal, D(OFFSET, 0) += D(OUT, 0);
        d_total += d, d_along += d * normal;
    }
    float d_mean = sum(d_total) / units, along = sum(d_along) / units * scale;
    for (int u = 0; u < at.n; u++)
        D(IN, 0) += where(within(u, units), scale * (D(OUT, 0) * V(GAIN, 0) - d_mean - CENTRED * along), (vec){0});
#undef CENTRED
}

static Rows normed(Call *call, Norm norm, Rows x) {
    Rows gain = spaced(call, learned(call, norm.gain), x.count, 0);
    Rows offset = spaced(call, learned(call, norm.offset), x.count, 0), y = new_rows(call, x.count, call->n);
    APPLY(layer_norm, x, gain, offset, y);
    return y;
}

/* x·Φ(x), with the normal distribution by formula 7.1.26 of Abramowitz and Stegun (1964), good to 10⁻⁷. */
UNITWISE(gelu) {
    vec x = V(0, 0), bell = vexp(-.5f * x * x), t = 1.f / (1.f + .23164189f * where(x < 0.f, -x, x));
    vec series = (((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - .284496736f) * t + .254829592f;
    vec tail = .5f * series * t * bell, below = where(x < 0.f, tail, 1.f - tail);
    if (forward) V(1, 0) = x * below;
    else D(0, 0) += D(1, 0) * (below + .39894228f * x * bell);
}

/* The probabilities replace the scores. */
static void attention_weights(const Site *site, bool forward) {
    const Site at = *site;
    float most;
    vec along = {0};
    if (forward) {
        softmax(at.row[0], (int)at.n * LANES, &most);
        return;
    }
    for (int u = 0; u < at.n; u++) along += V(0, 0) * D(0, 0);
    float mean = sum(along);
    for (int u = 0; u < at.n; u++) D(0, 0) = V(0, 0) * (D(0, 0) - mean);
}

/* Operand 0 times operand 1, which is a constant, plus operand 2 if there is one. */
UNITWISE(weigh) {
    if (forward) V(3, 0) = at.row[2] ? V(0, 0) * V(1, 0) + V(2, 0) : V(0, 0) * V(1, 0);
    else D(0, 0) += D(3, 0) * V(1, 0);
    if (!forward && at.row[2]) D(2, 0) += D(3, 0);
}

static Rows weighed(Call *call, Rows x, Rows factors, Rows onto, int vectors) {
    Rows y = new_rows(call, x.count, vectors);
    APPLY_TO(vectors, weigh, x, factors, onto, y);
    return y;
}

/* The next site of dropout, as `Drop` numbers them. A rate of the model's own has a site only if it is above 0. */
static Dropout next_dropout(const Call *call, Batch *batch, double own_rate) {
    if (!call->training || own_rate == 0) return (Dropout){0, 0};
    return (Dropout){own_rate == RUNS_RATE ? batch->dropout : own_rate, batch->sites++};
}

static Rows dropped(Call *call, const Pass *pass, double own_rate, Rows x, Rows onto, int vectors) {
    Dropout dropout = next_dropout(call, pass->batch, own_rate);
    if (dropout.rate == 0) return onto.row ? added(call, x, onto) : x;
    Rows masks = new_rows(call, x.count, vectors);
    for (int i = 0, row = 0; i < pass->count; i++)
        for (int t = 0; t < pass->length[i]; t++)
            draw_mask(pass->batch, dropout, pass->active[i], t, masks.row[row++], vectors);
    return weighed(call, x, masks, onto, vectors);
}

/* Puts the pass's keys and values in the cache. One without room of its own just points at them. */
static void remember(Call *call, const Pass *pass, Rows made, Cache *cache) {
    bool copies = cache->sentence.row;
    size_t stride = 2 * (size_t)call->n;
    if (!copies) cache->sentence = row_list(call, pass->batch->count);
    for (int i = 0, row = 0; i < pass->count; row += pass->length[i++]) {
        vec **own = &cache->sentence.row[pass->active[i]];
        if (copies) memcpy(*own + pass->first * stride, made.row[row], pass->length[i] * stride * sizeof(vec));
        else *own = made.row[row];
    }
}

/* 0 where a word may attend, and −∞ elsewhere. */
static Rows penalties(Call *call, const Pass *pass, int length, int keys, bool all_visible) {
    Rows scores = new_rows(call, length, vectors_for(keys));
    for (int t = 0; t < length; t++) {
        int seen = all_visible ? keys : MAX(pass->visible, pass->first + t + 1);
        for (int u = 0; u < vectors_for(keys); u++)
            scores.row[t][u] = where(within(u, seen), (vec){0}, splat(-INFINITY));
    }
    return scores;
}

static Rows attended(Call *call, const Heads *heads, const Pass *pass, Rows x, Cache cache) {
    int n = call->n, size = call->hidden / (int)call->request->heads;
    Rows queries = linear(call, heads->query, x), read = spaced(call, new_zeros(call, (size_t)x.count * n), x.count, n);
    Dropout dropout = next_dropout(call, pass->batch, call->request->attention_dropout);
    for (int i = 0, row = 0; i < pass->count; row += pass->length[i++]) {
        int length = pass->length[i], keys = cache.fixed ? cache.fixed : pass->first + length, wide = vectors_for(keys);
        vec *cached = cache.sentence.row[pass->active[i]];
        for (int head = 0, unit = 0; unit < call->hidden; head++, unit += size) {
            Mark before = mark(call);
            Rows weights = penalties(call, pass, length, keys, cache.fixed);
            product(call, (Product){view(weights.row[0], wide, 0), view(queries.row[row], n, unit),
                                    transposed(view(cached, 2 * n, unit)), length, size, keys, 1 / sqrtf(size)});
            APPLY_TO(wide, attention_weights, weights);
            if (dropout.rate > 0) {
                Rows masks = new_rows(call, length, wide);
                uint64_t position = (uint64_t)head * pass->padded;
                for (int t = 0; t < length; t++)
                    draw_mask(pass->batch, dropout, pass->active[i], position + t, masks.row[t], wide);
                weights = weighed(call, weights, masks, ABSENT, wide);
            }
            product(call, (Product){view(read.row[row], n, unit), view(weights.row[0], wide, 0),
                                    view(cached + n, 2 * n, unit), length, keys, size, 1});
            release_unless_training(call, before);
        }
    }
    return linear(call, heads->out, read);
}

static Rows fed_forward(Call *call, const Block *block, const Pass *pass, Rows x) {
    int vectors = block->expand->vectors;
    Rows inner = linear(call, block->expand, x), active = new_rows(call, x.count, vectors);
    APPLY_TO(vectors, call->request->relu ? relu : gelu, inner, active);
    active = dropped(call, pass, call->request->feedforward_dropout, active, ABSENT, vectors);
    return linear(call, block->contract, active);
}

static Rows through_block(Call *call, const Block *block, const Pass *pass, Rows x, Cache own, Cache cross) {
    for (int i = 0, last = block->cross.query ? 2 : 1; i <= last; i++) {
        Rows y = call->request->post_norm ? x : normed(call, block->norm[i], x);
        if (i == 0) remember(call, pass, linear(call, block->own.key_value, y), &own);
        if (i == last) y = fed_forward(call, block, pass, y);
        else y = attended(call, i ? &block->cross : &block->own, pass, y, i ? cross : own);
        x = dropped(call, pass, RUNS_RATE, y, x, call->n);
        if (call->request->post_norm) x = normed(call, block->norm[i], x);
    }
    return x;
}
