/* Stacks of float32 matrices, as numpy lends them: members × lines × columns. */

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline)) AVX2
#define EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

enum { LANES = 8 };

typedef Py_ssize_t Count;
typedef const Py_buffer Stack;

static inline Count step(Stack *stack, int axis) { return stack->strides[axis] / (Count)sizeof(float); }

static inline int adjacent(Stack *stack, int axis) { return stack->shape[axis] == 1 || step(stack, axis) == 1; }

static inline float *line(Stack *stack, Count member, Count index) {
    return (float *)stack->buf + member * step(stack, 0) + index * step(stack, 1);
}

static inline int has_shape(Stack *stack, Count members, Count lines, Count columns) {
    return stack->shape[0] == members && stack->shape[1] == lines && stack->shape[2] == columns;
}

/* Whether it has this shape and contiguous lines. */
static inline int is_plain(Stack *stack, Count members, Count lines, Count columns) {
    return has_shape(stack, members, lines, columns) && adjacent(stack, 2);
}
