/* The recurrent encoder and decoder of models/sequential.py. */
typedef struct {
    State last;
    vec *outputs; /* each word's h, sentence by sentence */
} Encoded;

typedef struct {
    Matrix *embedding;
    Cell cell;
} SequentialEncoder;

static SequentialEncoder take_sequential_encoder(Call *call) {
    Matrix *embedding = take_table(call, call->request->vocabulary, blocks(call, 1));
    return (SequentialEncoder){embedding, take_cell(call, call->request->encoder)};
}

static Encoded encode_sequence(Call *call, const SequentialEncoder *encoder, const Batch *batch) {
    int count = batch->count, *places;
    size_t n = call->n, stride = call->words * n;
    Projected words = project(call, &encoder->cell, source_embeddings(call, encoder->embedding, batch, &places));
    vec *outputs = new_values(call, count * stride);
    State state = {zero_rows(call, count), zero_rows(call, count)};
    for (int s = 0; s < call->words; s++, places += count) {
        State next = new_state(call, &encoder->cell, spaced(call, outputs + s * n, count, stride));
        Mark before = mark(call);
        Projected x = {chosen(call, words.gates, places, count), chosen(call, words.inner, places, count)};
        cell_step(call, &encoder->cell, x, state, next);
        release_unless_training(call, before);
        state = next;
    }
    return (Encoded){state, outputs};
}

typedef struct {
    Matrix *embedding;
    Cell cell;
    Map *out;
    Attention attention;
} SequentialDecoder;

static SequentialDecoder take_sequential_decoder(Call *call) {
    SequentialDecoder decoder;
    decoder.embedding = take_table(call, call->request->vocabulary, blocks(call, 1));
    decoder.cell = take_cell(call, call->request->decoder);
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
    if (batch->steps) return t < batch->steps && !is_end(word);
    return t < batch->sentence[b].length || (batch->cut && b == 0); /* the first sentence decides the cut */
}

/* Scores or decodes the batch. A sentence leaves as soon as it needs no more words. */
static void decode_sequence(Call *call, const SequentialDecoder *decoder, Encoded encoded, Batch *batch) {
    int count = batch->count, steps = batch->steps;
    int *active = NOTES(int, count), *kept = NOTES(int, count), *last = NOTES(int, count);
    for (int b = 0; b < count; b++) {
        active[b] = b, last[b] = START;
        if (!batch->steps) steps = MAX(steps, batch->sentence[b].length);
    }
    Readable read = readable(call, &decoder->attention, encoded.outputs, count);
    State state = {encoded.last.h, encoded.last.c.row ? encoded.last.c : zero_rows(call, count)};
    for (int t = 0; t < steps; t++) {
        int *words = NOTES(int, count), *wanted = NOTES(int, count), staying = 0;
        for (int i = 0; i < count; i++) {
            int b = active[i];
            if (goes_on(batch, b, t, last[b])) kept[staying] = i, words[staying] = last[b], active[staying++] = b;
        }
        if (!(count = staying)) break;
        state = (State){chosen(call, state.h, kept, count), chosen(call, state.c, kept, count)};
        State next = new_state(call, &decoder->cell, new_rows(call, count, call->n));
        Mark before = mark(call);

        Rows x = lookup(call, decoder->embedding, words, count, dropout_masks(call, batch, active, count, t));
        if (decoder->attention.combine) x = attend(call, &decoder->attention, read, active, x, state.h);
        Rows positive = new_rows(call, count, call->n);
        APPLY(relu, x, positive);
        cell_step(call, &decoder->cell, project(call, &decoder->cell, positive), state, next);
        Rows logits = linear(call, decoder->out, next.h);

        for (int i = 0; i < count; i++) {
            const Sentence *sentence = &batch->sentence[active[i]];
            wanted[i] = !batch->steps && t < sentence->length ? (int)sentence->target[t] : PAD;
            batch->scored += wanted[i] != PAD;
            bool given = batch->forced && wanted[i] != PAD;
            last[active[i]] = given ? wanted[i] : argmax(logits.row[i], (int)call->request->vocabulary);
            if (batch->steps) sentence->output[t] = last[active[i]];
        }
        cross_entropy(call, logits, wanted, active, batch->losses);
        release_unless_training(call, before);
        state = next;
        if (batch->cut && is_end(last[0])) break;
    }
}
