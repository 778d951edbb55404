/* The recurrent encoder, decoder and language model of families/recurrent/network.py. */
enum { MOST_LAYERS = 16 };

typedef struct {
    State last[MOST_LAYERS];
    int layers;
    vec *outputs; /* each word's h, sentence by sentence */
} Encoded;

typedef struct {
    Matrix *embedding;
    Cell cell[MOST_LAYERS][2]; /* by layer and direction */
} SequentialEncoder;

static SequentialEncoder take_sequential_encoder(Call *call) {
    SequentialEncoder encoder = {.embedding = take_table(call, call->request->vocabulary, blocks(call, 1))};
    int directions = call->request->bidirectional ? 2 : 1;
    for (int layer = 0; layer < call->request->layers; layer++)
        for (int d = 0; d < directions; d++)
            encoder.cell[layer][d] = take_cell(call, call->request->encoder, layer ? directions : 1);
    return encoder;
}

/* One cell over the source. Word s of sentence b is row places[s · count + b] of `words`. */
static State read_source(Call *call, const Cell *cell, Projected words, const int *places, int count, bool backwards,
                         vec *outputs) {
    size_t n = call->n, stride = call->words * n;
    State state = {zero_rows(call, count), zero_rows(call, count)};
    for (int i = 0; i < call->words; i++) {
        int s = backwards ? call->words - 1 - i : i;
        const int *here = places + (size_t)s * count;
        State next = new_state(call, cell, spaced(call, outputs + s * n, count, stride));
        Mark before = mark(call);
        Projected x = {chosen(call, words.gates, here, count), chosen(call, words.inner, here, count)};
        cell_step(call, cell, x, state, next);
        release_unless_training(call, before);
        state = next;
    }
    return state;
}

static Rows both_directions(Call *call, Rows forwards, Rows backwards) {
    return backwards.row ? added(call, forwards, backwards) : forwards;
}

static Encoded encode_sequence(Call *call, const SequentialEncoder *encoder, const Batch *batch) {
    int count = batch->count, tokens = count * call->words, *places;
    Rows below[2] = {source_embeddings(call, encoder->embedding, batch, &places), ABSENT};
    Encoded encoded = {.layers = (int)call->request->layers};
    for (int layer = 0; layer < encoded.layers; layer++) {
        Rows outputs[2] = {ABSENT, ABSENT};
        State last[2] = {{ABSENT, ABSENT}, {ABSENT, ABSENT}};
        for (int d = 0; d < (call->request->bidirectional ? 2 : 1); d++) {
            const Cell *cell = &encoder->cell[layer][d];
            outputs[d] = new_rows(call, tokens, call->n);
            last[d] = read_source(call, cell, project(call, cell, below[0], below[1]), places, count, d, outputs[d].row[0]);
        }
        encoded.last[layer] =
            (State){both_directions(call, last[0].h, last[1].h), both_directions(call, last[0].c, last[1].c)};
        below[0] = outputs[0], below[1] = outputs[1];
        for (int i = 0; i < tokens; i++) places[i] = i % count * call->words + i / count;
    }
    encoded.outputs = both_directions(call, below[0], below[1]).row[0];
    return encoded;
}

/* What a language model starts from. */
static Encoded nothing_encoded(Call *call, const Batch *batch) {
    return (Encoded){{{zero_rows(call, batch->count), ABSENT}}, 1, NULL};
}

typedef struct {
    Matrix *embedding;
    Cell cell[MOST_LAYERS];
    Map *out;
    Attention attention;
} SequentialDecoder;

static SequentialDecoder take_sequential_decoder(Call *call) {
    SequentialDecoder decoder = {.embedding = take_table(call, call->request->vocabulary, blocks(call, 1))};
    for (int layer = 0; layer < call->request->layers; layer++)
        decoder.cell[layer] = take_cell(call, call->request->decoder, 1);
    decoder.out = take_map(call, 1, fixed(call->request->vocabulary), true);
    decoder.attention = take_attention(call, call->request->attention);
    return decoder;
}

UNITWISE(relu) {
    if (forward) V(1, 0) = where(V(0, 0) < 0.f, (vec){0}, V(0, 0));
    else D(0, 0) += where(V(0, 0) > 0.f, D(1, 0), (vec){0});
}

INLINE bool is_end(int word) { return word == PERIOD || word == QUESTION_MARK; }

/* Whether a sentence, whose last word was `word`, needs position t. */
static bool goes_on(const Batch *batch, int b, int t, int word) {
    if (t < 0) return true;
    if (batch->steps) return t < batch->steps && (!t || !is_end(word));
    return t < batch->sentence[b].length || (batch->cut && b == 0); /* the first sentence decides the cut */
}

/* Scores or decodes the batch. A sentence leaves as soon as it needs no more words. A language model first reads
 * the source, at the positions below 0, and in training is scored on that too. */
static void decode_sequence(Call *call, const SequentialDecoder *decoder, Encoded encoded, Batch *batch) {
    int count = batch->count, steps = batch->steps, layers = (int)call->request->layers;
    int prompt = call->request->language_model ? call->words : 0;
    int *active = NOTES(int, count), *kept = NOTES(int, count), *last = NOTES(int, count);
    for (int b = 0; b < count; b++) {
        active[b] = b, last[b] = START;
        if (!batch->steps) steps = MAX(steps, batch->sentence[b].length);
    }
    Readable read = readable(call, &decoder->attention, encoded.outputs, count);
    State state[MOST_LAYERS], next[MOST_LAYERS];
    for (int layer = 0; layer < layers; layer++) {
        state[layer] = encoded.last[MIN(layer, encoded.layers - 1)];
        if (!state[layer].c.row) state[layer].c = zero_rows(call, count);
    }
    for (int t = -prompt; t < steps; t++) {
        int *words = NOTES(int, count), *wanted = NOTES(int, count), staying = 0;
        for (int i = 0; i < count; i++) {
            int b = active[i];
            if (goes_on(batch, b, t, last[b])) kept[staying] = i, words[staying] = last[b], active[staying++] = b;
        }
        if (!(count = staying)) break;
        for (int layer = 0; layer < layers; layer++) {
            state[layer] = (State){chosen(call, state[layer].h, kept, count), chosen(call, state[layer].c, kept, count)};
            next[layer] = new_state(call, &decoder->cell[layer], new_rows(call, count, call->n));
        }
        Mark before = mark(call);

        Rows x = lookup(call, decoder->embedding, words, count, dropout_masks(call, batch, active, count, prompt + t));
        if (decoder->attention.combine) x = attend(call, &decoder->attention, read, active, x, state[layers - 1].h);
        if (!prompt) {
            Rows positive = new_rows(call, count, call->n);
            APPLY(relu, x, positive);
            x = positive;
        }
        for (int layer = 0; layer < layers; layer++) {
            const Cell *cell = &decoder->cell[layer];
            cell_step(call, cell, project(call, cell, x, ABSENT), state[layer], next[layer]);
            x = (state[layer] = next[layer]).h;
        }
        Rows logits = t >= 0 || call->training ? linear(call, decoder->out, x) : ABSENT;

        for (int i = 0; i < count; i++) {
            const Sentence *sentence = &batch->sentence[active[i]];
            if (t < 0) wanted[i] = (int)sentence->source[prompt + t];
            else wanted[i] = !batch->steps && t < sentence->length ? (int)sentence->target[t] : PAD;
            batch->scored += wanted[i] != PAD;
            bool given = t < 0 || (batch->forced && wanted[i] != PAD);
            last[active[i]] = given ? wanted[i] : argmax(logits.row[i], (int)call->request->vocabulary);
            if (batch->steps && t >= 0) sentence->output[t] = last[active[i]];
        }
        cross_entropy(call, logits, wanted, active, batch->losses);
        release_unless_training(call, before);
        if (batch->cut && is_end(last[0])) break;
    }
}
