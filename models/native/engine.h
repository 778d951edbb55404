/* The native engine's interface: one function, which trains, decodes or scores with one run's weights.
 *
 * The engine keeps nothing between calls and allocates nothing. It writes weights back only when a call
 * succeeds. engine.py mirrors these types and lists each task's arrays. */
#ifndef ENGINE_H
#define ENGINE_H
#include <stdint.h>

enum { DONE, NEEDS_WORKSPACE, REFUSED };
enum { TRAIN, DECODE, SCORE };
enum { BYTE, FLOAT32, FLOAT64, INT64 };
enum { MESSAGE_BYTES = 256, NAME_BYTES = 32, RUNS_RATE = -1 };

/* A contiguous matrix. */
typedef struct {
    void *data;
    int64_t type, rows, columns;
} Array;

typedef struct {
    char encoder[NAME_BYTES], decoder[NAME_BYTES], attention[NAME_BYTES];
    int64_t task;
    int64_t vector_bits; /* 128, 256 or 512, up to what hiersweep_vector_bits gives */
    int64_t vocabulary, slots, hidden;
    int64_t stack_width; /* the units in a block of the stored parameters, `hidden` or more */
    int64_t adam, mean_loss, cut_loss;
    int64_t layers, bidirectional, language_model;
    int64_t objective, heads, feedforward, positions, learned_positions, tied, post_norm, relu, attention_bias;
    double dropout, weight_decay, clip_norm, epsilon;
    double attention_dropout, feedforward_dropout, embedding_dropout; /* the last is RUNS_RATE to follow `dropout` */
} Request;

typedef int Engine(const Request *request, const Array *arrays, int64_t count, char *message);

Engine hiersweep_engine;
int hiersweep_vector_bits(void);
#endif
