/* The tree encoder and decoder of models/trees.py. All the nodes of one level, in all trees, go together. */
#include "cells/tree.h"

/* A node, by the places of its two children among the slots of all sentences. It lives in the left one. */
typedef struct {
    int left, right, level;
} Join;

typedef struct {
    Join *join;
    int count, levels;
} Forest;

/* The batch's nodes, each with the first level at which its inputs are ready. */
static Forest forest_of(Call *call, const Batch *batch, bool upward) {
    int words = upward ? call->words : batch->longest, slots = batch->count * words;
    int *ready = memset(NOTES(int, slots), 0, slots * sizeof(int));
    Forest forest = {NOTES(Join, slots), 0, 0};
    for (int b = 0; b < batch->count; b++) {
        const int64_t *joins = upward ? batch->sentence[b].source_joins : batch->sentence[b].target_joins;
        for (int i = 0; i < words - 1; i++) {
            const int64_t *pair = joins + 2 * (upward ? words - 2 - i : i);
            if (pair[0] == words || pair[1] == words) continue; /* the spare slot, past a short sentence */
            int left = b * words + (int)pair[0], right = b * words + (int)pair[1];
            int level = MAX(ready[left], ready[right]);
            forest.join[forest.count++] = (Join){left, right, level};
            ready[left] = ready[right] = level + 1;
            forest.levels = MAX(forest.levels, level + 1);
        }
    }
    return forest;
}

static int nodes_at(Forest forest, int level, int *left, int *right) {
    int count = 0;
    for (const Join *join = forest.join; join < forest.join + forest.count; join++)
        if (join->level == level) left[count] = join->left, right[count++] = join->right;
    return count;
}

typedef struct {
    Matrix *embedding;
    Map *gates_a, *gates_b, *new_a, *new_b;
} TreeEncoder;

static TreeEncoder take_tree_encoder(Call *call) {
    TreeEncoder encoder;
    encoder.embedding = take_table(call, call->request->vocabulary, blocks(call, 1));
    encoder.gates_a = take_map(call, 1, blocks(call, 5), true);
    encoder.gates_b = take_map(call, 1, blocks(call, 5), true);
    encoder.new_a = take_map(call, 1, blocks(call, 1), true);
    encoder.new_b = take_map(call, 1, blocks(call, 1), true);
    return encoder;
}

/* A map of rows among which some may be the same, as the leaves of one word are. It takes each only once. */
static Rows linear_of_distinct(Call *call, Map *map, Rows x) {
    Rows distinct = {NOTES(vec *, x.count), 0};
    int *places = NOTES(int, x.count);
    for (int i = 0; i < x.count; i++) {
        for (places[i] = 0; places[i] < distinct.count && distinct.row[places[i]] != x.row[i];) places[i]++;
        if (places[i] == distinct.count) distinct.row[distinct.count++] = x.row[i];
    }
    return chosen(call, linear(call, map, distinct), places, x.count);
}

static Encoded encode_tree(Call *call, const TreeEncoder *encoder, const Batch *batch) {
    int words = call->words, *places;
    Rows leaves = source_embeddings(call, encoder->embedding, batch, &places);
    Rows slots = row_list(call, batch->count * words), roots = row_list(call, batch->count);
    for (int i = 0; i < slots.count; i++) slots.row[i] = leaves.row[places[i % words * batch->count + i / words]];
    Forest forest = forest_of(call, batch, true);
    int *left = NOTES(int, forest.count), *right = NOTES(int, forest.count);
    for (int level = 0; level < forest.levels; level++) {
        int count = nodes_at(forest, level, left, right);
        Rows merged = new_rows(call, count, call->n);
        Mark before = mark(call);
        Rows a = chosen(call, slots, left, count), b = chosen(call, slots, right, count);
        Rows from_a = linear_of_distinct(call, encoder->gates_a, a);
        Rows from_b = linear_of_distinct(call, encoder->gates_b, b);
        Rows reset_a = new_rows(call, count, call->n), reset_b = new_rows(call, count, call->n);
        APPLY(merge_reset, from_a, from_b, a, b, ABSENT, reset_a, reset_b);
        Rows new_a = linear(call, encoder->new_a, reset_a), new_b = linear(call, encoder->new_b, reset_b);
        APPLY(merge, from_a, from_b, a, b, added(call, new_a, new_b), merged);
        release_unless_training(call, before);
        for (int i = 0; i < count; i++) slots.row[left[i]] = merged.row[i];
    }
    for (int b = 0; b < batch->count; b++) roots.row[b] = slots.row[b * words];
    return (Encoded){{{roots, ABSENT}}, 1, NULL};
}

typedef struct {
    Map *from_x, *from_h, *out;
} TreeDecoder;

static TreeDecoder take_tree_decoder(Call *call) {
    TreeDecoder decoder;
    decoder.from_x = take_map(call, 0, blocks(call, 6), true);
    decoder.from_h = take_map(call, 1, blocks(call, 6), true);
    decoder.out = take_map(call, 1, fixed(call->request->vocabulary), true);
    return decoder;
}

/* Scores or decodes the leaves at which the targets have words. */
static void read_leaves(Call *call, const TreeDecoder *decoder, Rows slots, Batch *batch) {
    int *places = NOTES(int, slots.count), *wanted = NOTES(int, slots.count), *owners = NOTES(int, slots.count);
    int count = 0, words = batch->longest;
    for (int i = 0; i < slots.count; i++) {
        int word = (int)batch->sentence[i / words].target[i % words];
        if (word != PAD) places[count] = i, wanted[count] = word, owners[count++] = i / words;
    }
    Rows logits = linear(call, decoder->out, chosen(call, slots, places, count));
    batch->scored = count;
    if (!batch->steps) cross_entropy(call, logits, wanted, owners, batch->losses);
    for (int i = 0; i < count; i++)
        if (places[i] % words < batch->steps)
            batch->sentence[owners[i]].output[places[i] % words] =
                argmax(logits.row[i], (int)call->request->vocabulary);
}

static void decode_tree(Call *call, const TreeDecoder *decoder, Encoded encoded, Batch *batch) {
    int n = call->n;
    Rows slots = spaced(call, new_zeros(call, n), batch->count * batch->longest, 0);
    for (int b = 0; b < batch->count; b++) slots.row[b * batch->longest] = encoded.last[encoded.layers - 1].h.row[b];
    vec *from_x = learned(call, decoder->from_x);
    Forest forest = forest_of(call, batch, false);
    int *sides[2] = {NOTES(int, forest.count), NOTES(int, forest.count)};
    for (int level = 0; level < forest.levels; level++) {
        int count = nodes_at(forest, level, sides[0], sides[1]);
        Rows children[2] = {new_rows(call, count, n), new_rows(call, count, n)};
        Mark before = mark(call);
        Rows h = chosen(call, slots, sides[0], count), from_h = linear(call, decoder->from_h, h);
        for (int side = 0; side < 2; side++) {
            APPLY(gru, spaced(call, from_x + side * 3 * n, count, 0),
                  spaced(call, from_h.row[0] + side * 3 * n, count, 6 * n), h, ABSENT, ABSENT, children[side]);
            for (int i = 0; i < count; i++) slots.row[sides[side][i]] = children[side].row[i];
        }
        release_unless_training(call, before);
    }
    read_leaves(call, decoder, slots, batch);
}
