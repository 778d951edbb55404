/* The Transformer of families/transformer/network.py, in its four objectives. */
enum { SEQ2SEQ, LANGUAGE_MODEL, PREFIX_LM, CAUSAL_SEQ2SEQ };
enum { SINUSOIDAL, LEARNED, NO_POSITIONS };
enum { MOST_BLOCKS = 128 };

typedef struct {
    Matrix *embedding, *positions;
    Block *block;
    Norm norm;
} Tower;

typedef struct {
    Tower encoder, decoder; /* only a seq2seq model's encoder has blocks */
    Map *out;               /* absent if the embeddings are tied */
} Transformer;

static Tower take_tower(Call *call, Matrix *embedding, bool reads_memory) {
    const Request *request = call->request;
    Tower tower = {.embedding = embedding, .block = NOTES(Block, request->layers)};
    for (int i = 0; i < request->layers; i++) tower.block[i] = take_block(call, reads_memory);
    if (!request->post_norm) tower.norm = take_norm(call);
    if (request->positions == LEARNED) {
        int rows = checked(call, "the number of learned positions", request->learned_positions, 1, LARGEST_SIZE);
        tower.positions = take_table(call, rows, blocks(call, 1));
    }
    return tower;
}

static Transformer take_transformer(Call *call) {
    const Request *request = call->request;
    checked(call, "the number of blocks", request->layers, 1, MOST_BLOCKS);
    checked(call, "the objective", request->objective, SEQ2SEQ, CAUSAL_SEQ2SEQ);
    checked(call, "the kind of positions", request->positions, SINUSOIDAL, NO_POSITIONS);
    if (call->hidden % checked(call, "the number of heads", request->heads, 1, call->hidden))
        refuse(call, "the number of heads does not divide the hidden size");
    check_rate(call, request->attention_dropout), check_rate(call, request->feedforward_dropout);
    if (request->embedding_dropout != RUNS_RATE) check_rate(call, request->embedding_dropout);

    Transformer model = {0};
    Matrix *embedding = take_table(call, request->vocabulary, blocks(call, 1));
    if (request->objective == SEQ2SEQ) {
        Matrix *own = request->tied ? embedding : take_table(call, request->vocabulary, blocks(call, 1));
        model.encoder = take_tower(call, own, false);
    }
    model.decoder = take_tower(call, embedding, request->objective == SEQ2SEQ);
    if (!request->tied) model.out = take_map(call, 1, fixed(request->vocabulary), true);
    return model;
}

/* The sinusoids of `count` positions, from `first` on. */
static Rows waves(Call *call, int first, int count) {
    Rows rows = spaced(call, new_zeros(call, (size_t)count * call->n), count, call->n);
    for (int unit = 0; unit < call->hidden; unit++) {
        float period = powf(10000, (float)(unit / 2 * 2) / call->hidden);
        for (int t = 0; t < count; t++) ((float *)rows.row[t])[unit] = (unit % 2 ? cosf : sinf)((first + t) / period);
    }
    return rows;
}

static Rows embedded(Call *call, const Tower *tower, const Pass *pass, const int *words) {
    int count = 0, longest = 0;
    for (int i = 0; i < pass->count; i++) count += pass->length[i], longest = MAX(longest, pass->length[i]);
    int *places = NOTES(int, count), *positions = NOTES(int, longest);
    for (int i = 0, row = 0; i < pass->count; i++)
        for (int t = 0; t < pass->length[i]; t++) places[row++] = t, positions[t] = pass->first + t;
    Rows added_on = call->request->positions == SINUSOIDAL ? waves(call, pass->first, longest) : ABSENT;
    if (tower->positions) {
        if (pass->first + longest > tower->positions->inputs)
            refuse(call, "%d positions are needed but %d are learned; use sinusoidal positions", pass->first + longest,
                   tower->positions->inputs);
        added_on = lookup(call, tower->positions, positions, longest, ABSENT);
    }
    vec *scale = new_values(call, call->n);
    for (int u = 0; u < call->n; u++) scale[u] = splat(sqrtf(call->hidden));
    Rows x = lookup(call, tower->embedding, words, count, ABSENT);
    x = weighed(call, x, spaced(call, scale, count, 0), chosen(call, added_on, places, count), call->n);
    return dropped(call, pass, call->request->embedding_dropout, x, ABSENT, call->n);
}

/* Each block has two caches: that of its own words, and that of the encoder's. */
static Rows through_tower(Call *call, const Tower *tower, const Pass *pass, const int *words, const Cache *caches) {
    Rows x = embedded(call, tower, pass, words);
    for (int i = 0; i < call->request->layers; i++) {
        Mark before = mark(call);
        Rows y = through_block(call, &tower->block[i], pass, x, caches[2 * i], caches[2 * i + 1]);
        if (call->training) x = y;
        else memcpy(x.row[0], y.row[0], (size_t)x.count * call->n * sizeof(vec)), release(call, before);
    }
    return tower->norm.gain ? normed(call, tower->norm, x) : x;
}

static int *counting(Call *call, int count, int first, int step) {
    int *values = NOTES(int, count);
    for (int i = 0; i < count; i++) values[i] = first + i * step;
    return values;
}

/* The decoder's caches. Those of an encoder are filled, and for decoding the others have room for `positions`. */
static Cache *opened_caches(Call *call, const Transformer *model, Batch *batch, int positions) {
    int layers = (int)call->request->layers, count = batch->count, length = call->words;
    Cache *caches = memset(NOTES(Cache, 2 * layers), 0, 2 * layers * sizeof(Cache));
    if (model->encoder.block) {
        int *words = NOTES(int, count * length);
        for (int i = 0; i < count * length; i++) words[i] = (int)batch->sentence[i / length].source[i % length];
        Pass pass = {batch, counting(call, count, 0, 1), counting(call, count, length, 0), count, 0, length, length};
        Rows memory = through_tower(call, &model->encoder, &pass, words, caches);
        for (int i = 0; i < layers; i++) {
            remember(call, &pass, linear(call, model->decoder.block[i].cross.key_value, memory), &caches[2 * i + 1]);
            caches[2 * i + 1].fixed = length;
        }
    }
    size_t room = (size_t)positions * 2 * call->n;
    for (int i = 0; batch->steps && i < layers; i++)
        caches[2 * i].sentence = spaced(call, new_values(call, count * room), count, room);
    return caches;
}

static Rows output_logits(Call *call, const Transformer *model, Rows x) {
    if (model->out) return linear(call, model->out, x);
    int words = (int)call->request->vocabulary, vectors = vectors_for(words);
    Rows table = lookup(call, model->decoder.embedding, counting(call, words, 0, 1), words, ABSENT);
    Rows logits = spaced(call, new_zeros(call, (size_t)x.count * vectors), x.count, vectors);
    x = added(call, x, zero_rows(call, x.count)); /* a copy whose rows are evenly spaced */
    product(call, (Product){view(logits.row[0], vectors, 0), view(x.row[0], call->n, 0),
                            transposed(view(table.row[0], call->n, 0)), x.count, call->hidden, words, 1});
    return logits;
}

/* The decoder reads the start token, then the source unless an encoder has it, and then the target. */
static int word_at(const Sentence *sentence, int prompt, int t) {
    return t == 0 ? START : (int)(t < prompt ? sentence->source[t - 1] : sentence->target[t - prompt]);
}

/* Reads each sentence up to its last word. In training a language model is scored on the source too. */
static void score_sentences(Call *call, const Transformer *model, Pass pass, int prompt, const Cache *caches) {
    Batch *batch = pass.batch;
    int first_scored = call->training && call->request->objective == LANGUAGE_MODEL ? 0 : prompt - 1, scored = 0;
    size_t most = (size_t)batch->count * (prompt + batch->longest);
    int *length = NOTES(int, batch->count), *words = NOTES(int, most), *rows = NOTES(int, most);
    int *wanted = NOTES(int, most), *owners = NOTES(int, most);
    for (int b = 0, row = 0; b < batch->count; b++) {
        const Sentence *sentence = &batch->sentence[b];
        length[b] = prompt + MAX(sentence->length - 1, 0);
        for (int t = 0; t < length[b]; t++, row++) {
            words[row] = MAX(word_at(sentence, prompt, t), START);
            int next = sentence->length && t >= first_scored ? word_at(sentence, prompt, t + 1) : PAD;
            if (next != PAD) rows[scored] = row, wanted[scored] = next, owners[scored++] = b;
        }
    }
    if (!(batch->scored = scored)) return;
    pass.length = length;
    Rows states = through_tower(call, &model->decoder, &pass, words, caches);
    cross_entropy(call, output_logits(call, model, chosen(call, states, rows, scored)), wanted, owners, batch->losses);
}

/* Reads the prompts, and then one word at a time. A sentence leaves at its end mark. */
static void decode_sentences(Call *call, const Transformer *model, Pass pass, int prompt, const Cache *caches) {
    Batch *batch = pass.batch;
    int *active = counting(call, pass.count, 0, 1), *words = NOTES(int, (size_t)pass.count * prompt);
    for (int i = 0; i < pass.count * prompt; i++) words[i] = word_at(&batch->sentence[i / prompt], prompt, i % prompt);
    pass.active = active;
    for (int t = 0, length = prompt; t < batch->steps && pass.count; t++, pass.first += length, length = 1) {
        Mark before = mark(call);
        pass.length = counting(call, pass.count, length, 0);
        Rows states = through_tower(call, &model->decoder, &pass, words, caches);
        const int *last = counting(call, pass.count, length - 1, length);
        Rows logits = output_logits(call, model, chosen(call, states, last, pass.count));
        pass.count = 0;
        for (int i = 0; i < logits.count; i++) {
            int word = argmax(logits.row[i], (int)call->request->vocabulary);
            batch->sentence[active[i]].output[t] = word;
            if (!is_end(word)) words[pass.count] = word, active[pass.count++] = active[i];
        }
        release(call, before);
    }
}

static void through_transformer(Call *call, const Transformer *model, Batch *batch) {
    int prompt = model->encoder.block ? 1 : 1 + call->words;
    const Cache *caches = opened_caches(call, model, batch, prompt + batch->steps);
    Pass pass = {batch, counting(call, batch->count, 0, 1), NULL, batch->count, 0,
                 call->request->objective == PREFIX_LM ? prompt : 0, prompt + batch->longest - 1};
    (batch->steps ? decode_sentences : score_sentences)(call, model, pass, prompt, caches);
}
