/* Sentences, checked as they are taken from the caller's arrays, and the random choices made for them. */

/* Examples of one source length, as in `examples.Buckets`. A model without trees has no joins. */
typedef struct {
    const Array *source, *target, *source_joins, *target_joins;
} Bucket;

typedef struct {
    const int64_t *source, *target, *source_joins, *target_joins;
    int length; /* of the target, without the padding at its end */
    int place;  /* in the batch as it was drawn */
    int64_t *output;
} Sentence;

typedef struct {
    Sentence *sentence;
    int count, longest; /* `longest` is the width of the targets' array */
    int steps;          /* above 0, the batch is decoded into `output` for so many words, and not scored */
    bool forced, cut;
    double dropout;
    uint64_t key;
    int sites;      /* of dropout, so far */
    double *losses; /* one for each sentence */
    int scored;     /* words */
} Batch;

static const Array *take_joins(Call *call, const char *what, const Array *words) {
    return take(call, what, INT64, words->rows, 2 * (words->columns - 1));
}

static Bucket take_bucket(Call *call, bool source_trees, bool target_trees) {
    Bucket bucket = {0};
    bucket.source = take(call, "sources", INT64, ANY, ANY);
    bucket.target = take(call, "targets", INT64, bucket.source->rows, ANY);
    checked(call, "the number of sources", bucket.source->rows, 1, INT32_MAX);
    checked(call, "the length of a source", bucket.source->columns, 1, LARGEST_SIZE);
    checked(call, "the length of a target", bucket.target->columns, target_trees, LARGEST_SIZE);
    if (source_trees) bucket.source_joins = take_joins(call, "the sources' joins", bucket.source);
    if (target_trees) bucket.target_joins = take_joins(call, "the targets' joins", bucket.target);
    return bucket;
}

static const int64_t *checked_row(Call *call, const char *what, const Array *array, int64_t row, int64_t least,
                                  int64_t most) {
    if (!array) return NULL;
    const int64_t *values = (const int64_t *)array->data + row * array->columns;
    for (int64_t i = 0; i < array->columns; i++) checked(call, what, values[i], least, most);
    return values;
}

static Batch new_batch(Call *call, const Bucket *bucket, int most) {
    call->words = (int)bucket->source->columns;
    int longest = (int)bucket->target->columns;
    checked(call, "the number of words in a batch", (int64_t)most * MAX(call->words, longest), 1, LARGEST_SIZE);
    double *losses = memset(NOTES(double, most), 0, most * sizeof(double));
    return (Batch){.sentence = NOTES(Sentence, most), .longest = longest, .losses = losses};
}

static Sentence *add_sentence(Call *call, Batch *batch, const Bucket *bucket, int64_t row, int place) {
    int64_t last_word = call->request->vocabulary - 1;
    Sentence *sentence = &batch->sentence[batch->count++];
    *sentence = (Sentence){
        checked_row(call, "a source's token id", bucket->source, row, 0, last_word),
        checked_row(call, "a target's token id", bucket->target, row, PAD, last_word),
        checked_row(call, "a slot of a source's tree", bucket->source_joins, row, 0, call->words - 1),
        checked_row(call, "a slot of a target's tree", bucket->target_joins, row, 0, batch->longest),
        batch->longest, place, NULL};
    while (sentence->length && sentence->target[sentence->length - 1] == PAD) sentence->length--;
    return sentence;
}

/* The embeddings of the distinct words of the sources. Word s of sentence b is row places[s · count + b]. */
static Rows source_embeddings(Call *call, const Matrix *table, const Batch *batch, int **places) {
    int tokens = batch->count * call->words, distinct = 0;
    int *words = NOTES(int, tokens), *row_of = NOTES(int, table->inputs);
    *places = NOTES(int, tokens);
    for (int b = 0; b < batch->count; b++)
        for (int s = 0; s < call->words; s++) row_of[batch->sentence[b].source[s]] = -1;
    for (int s = 0, i = 0; s < call->words; s++) {
        for (int b = 0; b < batch->count; b++) {
            int word = (int)batch->sentence[b].source[s];
            if (row_of[word] < 0) words[row_of[word] = distinct++] = word;
            (*places)[i++] = row_of[word];
        }
    }
    return lookup(call, table, words, distinct, ABSENT);
}

typedef struct {
    double rate;
    int site;
} Dropout;

static void check_rate(Call *call, double rate) {
    if (!(rate >= 0 && rate < 1)) refuse(call, "a dropout rate is not from 0 to below 1");
}

/* The mask of `draws.Dropout` for one position of sentence b. SplitMix64 gives 16 bits to each of four units. */
static void draw_mask(const Batch *batch, Dropout dropout, int b, uint64_t position, vec *mask, int vectors) {
    typedef int16_t draws __attribute__((vector_size(2 * LANES)));
    typedef uint64_t hashes __attribute__((vector_size(2 * LANES)));
    const uint64_t golden = 0x9E3779B97F4A7C15u;
    uint64_t counter = ((uint64_t)dropout.site << 52) + ((uint64_t)batch->sentence[b].place << 32) + (position << 16);
    int threshold = (int)nearbyint(dropout.rate * 65536) - 32768 - 1;
    vec scale = splat((float)(1 / (1 - dropout.rate)));
    hashes next;
    for (int group = 0; group < LANES / 4; group++) next[group] = batch->key + (counter + group) * golden;
    for (int u = 0; u < vectors; u++, next += LANES / 4 * golden) {
        hashes x = (next ^ next >> 30) * 0xBF58476D1CE4E5B9u;
        x = (x ^ x >> 27) * 0x94D049BB133111EBu;
        mask[u] = where(__builtin_convertvector((draws)(x ^ x >> 31), ivec) > threshold, scale, (vec){0});
    }
}

/* A recurrent decoder's masks, for one position of the sentences at `places`. */
static Rows dropout_masks(Call *call, const Batch *batch, const int *places, int count, int position) {
    if (batch->dropout == 0) return ABSENT;
    Rows masks = spaced(call, NOTES(vec, (size_t)count * call->n), count, call->n);
    for (int i = 0; i < count; i++)
        draw_mask(batch, (Dropout){batch->dropout, 0}, places[i], position, masks.row[i], call->n);
    return masks;
}
