/* The two attentions of families/recurrent/attention.py. A row of memory or keys holds all of a sentence's words. */
typedef struct {
    Map *location;
    Map *from_memory, *from_state, *v;
    Map *combine; /* absent without attention */
} Attention;

enum { SCORES, MEMORY, CONTEXT };

/* The softmax over all slots replaces the scores. Empty slots take weight and add nothing. */
static void read_memory(const Site *site, bool forward) {
    const Site at = *site;
    int words = at.call->words, slots = (int)at.call->request->slots;
    float *weights = (float *)at.row[SCORES], most;
    if (forward) {
        softmax(at.row[SCORES], slots, &most);
        for (int u = 0; u < at.n; u++) {
            vec context = {0};
            for (int s = 0; s < words; s++) context += weights[s] * V(MEMORY, s);
            V(CONTEXT, 0) = context;
        }
        return;
    }
    float *d_scores = (float *)(at.row[SCORES] + at.gradient), mean = 0;
    for (int s = 0; s < words; s++) {
        vec dot = {0}, weight = splat(weights[s]);
        for (int u = 0; u < at.n; u++) {
            dot += D(CONTEXT, 0) * V(MEMORY, s);
            D(MEMORY, s) += weight * D(CONTEXT, 0);
        }
        d_scores[s] = sum(dot);
        mean += weights[s] * d_scores[s];
    }
    for (int u = 0; u < vectors_for(slots); u++) D(SCORES, 0) = V(SCORES, 0) * (D(SCORES, 0) - mean);
}

enum { KEYS = 1, QUERY, DIRECTION };

static void content_scores(const Site *site, bool forward) {
    const Site at = *site;
    if (forward) memset(at.row[SCORES], 0, vectors_for((int)at.call->request->slots) * sizeof(vec));
    for (int s = 0; s < at.call->words; s++) {
        if (forward) {
            vec score = {0};
            for (int u = 0; u < at.n; u++) score += V(DIRECTION, 0) * vtanh(V(KEYS, s) + V(QUERY, 0));
            ((float *)at.row[SCORES])[s] = sum(score);
            continue;
        }
        float d_score = ((float *)(at.row[SCORES] + at.gradient))[s];
        for (int u = 0; u < at.n; u++) {
            vec hidden = vtanh(V(KEYS, s) + V(QUERY, 0)), d = d_score * V(DIRECTION, 0) * tanh_slope(hidden);
            D(KEYS, s) += d;
            D(QUERY, 0) += d;
            D(DIRECTION, 0) += d_score * hidden;
        }
    }
}

static Attention take_attention(Call *call, const char *name) {
    Attention attention = {0};
    if (!strncmp(name, "none", NAME_BYTES)) return attention;
    if (!strncmp(name, "location", NAME_BYTES)) {
        attention.location = take_map(call, 2, fixed(call->request->slots), true);
    } else if (!strncmp(name, "content", NAME_BYTES)) {
        attention.from_memory = take_map(call, 1, blocks(call, 1), true);
        attention.from_state = take_map(call, 2, blocks(call, 1), false);
        attention.v = take_map(call, 0, blocks(call, 1), true);
    } else {
        refuse(call, "the engine has no attention called %.*s", NAME_BYTES, name);
    }
    attention.combine = take_map(call, 2, blocks(call, 1), true);
    return attention;
}

/* What every step reads: one row for each sentence. */
typedef struct {
    Rows memory, keys, v;
} Readable;

/* `outputs` holds the encoder's h, sentence by sentence and word by word. */
static Readable readable(Call *call, const Attention *attention, vec *outputs, int sentences) {
    if (!attention->combine) return (Readable){ABSENT, ABSENT, ABSENT};
    checked(call, "the length of an attended source", call->words, 1, call->request->slots);
    size_t stride = (size_t)call->words * call->n;
    Readable read = {spaced(call, outputs, sentences, stride), ABSENT, ABSENT};
    if (attention->v) {
        Rows keys = linear(call, attention->from_memory, spaced(call, outputs, sentences * call->words, call->n));
        read.keys = spaced(call, keys.row[0], sentences, stride);
        read.v = spaced(call, learned(call, attention->v), sentences, 0);
    }
    return read;
}

/* The embeddings `e` of the sentences at `places`, combined with what they read. */
static Rows attend(Call *call, const Attention *attention, Readable read, const int *places, Rows e, Rows h) {
    Rows scores, context = new_rows(call, e.count, call->n);
    if (attention->location) {
        scores = linear2(call, attention->location, e, h);
    } else {
        Rows query = linear2(call, attention->from_state, h, e);
        scores = new_rows(call, e.count, vectors_for((int)call->request->slots));
        APPLY(content_scores, scores, chosen(call, read.keys, places, e.count), query, read.v);
    }
    APPLY(read_memory, scores, chosen(call, read.memory, places, e.count), context);
    return linear2(call, attention->combine, e, context);
}
