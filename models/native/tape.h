/* The operations that networks are written in, and reverse-mode differentiation of them.
 *
 * In training each operation notes itself on a tape. Going back along the tape adds to the gradients of each
 * operation's inputs. A map's weight gradient is formed afterwards, in one product for all its uses. */
enum { OPERANDS = 7 };

/* One sentence's rows of a row-wise function's inputs and outputs. */
typedef struct {
    vec *row[OPERANDS];
    ptrdiff_t n, gradient;
    Call *call;
} Site;

typedef void RowFunction(const Site *site, bool forward);

/* Unit-wise functions read vector u of an operand's block as V(operand, block), and its gradient as D(...). */
#define V(operand, block) at.row[operand][(block) * at.n + u]
#define D(operand, block) at.row[operand][(block) * at.n + u + at.gradient]

/* Defines a RowFunction by a body that serves one vector of units. Going back, the body computes its
 * intermediate values again, which costs less than storing them. */
#define UNITWISE(name)                                                     \
    INLINE void name##_at(const Site at, ptrdiff_t u, bool forward);       \
    static void name(const Site *site, bool forward) {                     \
        const Site at = *site;                                             \
        if (forward) for (int u = 0; u < at.n; u++) name##_at(at, u, true); \
        else for (int u = 0; u < at.n; u++) name##_at(at, u, false);       \
    }                                                                      \
    INLINE void name##_at(const Site at, ptrdiff_t u, bool forward)

typedef struct Operation {
    enum { LINEAR, ROWWISE, LOOKUP, LOSS, PRODUCT } kind;
    Rows operand[OPERANDS];
    RowFunction *function;
    int vectors; /* in a block of the function's rows */
    const Product *product;
    Map *map;
    const Matrix *table;
    const int *words;
    struct Operation *previous, *previous_use;
} Operation;

enum { OUTPUT = 2 }; /* the place of a map's output among its operands, after its inputs */
static const Rows ABSENT = {NULL, 0};

INLINE Operation *note(Call *call, const Operation *operation) {
    if (!call->training) return NULL;
    Operation *kept = NOTES(Operation, 1);
    *kept = *operation;
    kept->previous = call->tape;
    return call->tape = kept;
}

/* A map of two inputs. An input that is the zero state costs nothing. */
static Rows linear2(Call *call, Map *map, Rows first, Rows second) {
    Rows y = new_rows(call, map->inputs ? first.count : 1, map->vectors), x[2] = {first, second};
    const vec *start = map->bias ? map->bias->values : call->zeros;
    for (int i = 0; i < map->inputs; i++) {
        if (!y.count || x[i].row[0] == call->zeros) x[i] = ABSENT;
        else forward_product(map->weight[i], x[i], y, start), start = NULL;
    }
    for (int i = 0; start && i < y.count; i++) memcpy(y.row[i], start, map->vectors * sizeof(vec));
    Operation *use = note(call, &(Operation){LINEAR, {x[0], x[1], y}, .map = map, .previous_use = map->uses});
    if (use) map->uses = use;
    return y;
}

INLINE Rows linear(Call *call, Map *map, Rows x) { return linear2(call, map, x, ABSENT); }

/* The learned values of a map without inputs. */
INLINE vec *learned(Call *call, Map *map) { return linear(call, map, ABSENT).row[0]; }

static void each_row(Call *call, const Operation *operation, bool forward) {
    Site site = {.n = operation->vectors, .gradient = call->gradient, .call = call};
    for (int i = 0; i < operation->operand[0].count; i++) {
        for (int j = 0; j < OPERANDS; j++)
            if (operation->operand[j].row) site.row[j] = operation->operand[j].row[i];
        operation->function(&site, forward);
    }
}

static void rowwise(Call *call, const Operation *operation) {
    each_row(call, operation, true);
    note(call, operation);
}

/* Applies a RowFunction to its operands: inputs, and outputs that have been made for it. */
#define APPLY_TO(width, row_function, ...) \
    rowwise(call, &(Operation){ROWWISE, {__VA_ARGS__}, .function = row_function, .vectors = width})
#define APPLY(row_function, ...) APPLY_TO(call->n, row_function, __VA_ARGS__)

static void product(Call *call, Product p) {
    multiply(call, p);
    if (call->training) note(call, &(Operation){PRODUCT, .product = memcpy(NOTES(Product, 1), &p, sizeof p)});
}

INLINE vec masked(vec x, Rows mask, int i, int u) {
    if (mask.row) x *= mask.row[i][u];
    return x;
}

/* The words' embeddings, times a dropout mask if there is one. */
static Rows lookup(Call *call, const Matrix *table, const int *words, int count, Rows mask) {
    int n = call->n;
    Rows e = new_rows(call, count, n);
    for (int i = 0; i < count; i++) {
        const vec *row = table->values + (size_t)words[i] * n;
        for (int u = 0; u < n; u++) e.row[i][u] = masked(row[u], mask, i, u);
    }
    note(call, &(Operation){LOOKUP, {e, mask}, .table = table, .words = words});
    return e;
}

static void lookup_backward(const Call *call, const Operation *operation, ptrdiff_t target) {
    Rows e = operation->operand[0], mask = operation->operand[1];
    for (int i = 0, n = call->n; i < e.count; i++) {
        vec *row = operation->table->values + target + (size_t)operation->words[i] * n;
        const vec *de = e.row[i] + call->gradient;
        for (int u = 0; u < n; u++) row[u] += masked(de[u], mask, i, u);
    }
}

/* Adds each wanted word's negative log-likelihood to its owner's loss, and turns the logits into probabilities. */
static void cross_entropy(Call *call, Rows logits, const int *wanted, const int *owners, double *losses) {
    for (int i = 0; i < logits.count; i++) {
        if (wanted[i] == PAD) continue;
        float most, logit = ((float *)logits.row[i])[wanted[i]];
        float total = softmax(logits.row[i], (int)call->request->vocabulary, &most);
        losses[owners[i]] += (most - logit) + logf(total);
    }
    note(call, &(Operation){LOSS, {logits}, .words = wanted});
}

static void cross_entropy_backward(const Call *call, const Operation *operation, float scale) {
    Rows p = operation->operand[0];
    for (int i = 0, n = vectors_for((int)call->request->vocabulary); i < p.count; i++) {
        if (operation->words[i] == PAD) continue;
        ((float *)p.row[i])[operation->words[i]] -= 1;
        for (int u = 0; u < n; u++) p.row[i][call->gradient + u] = scale * p.row[i][u];
    }
}

/* The rows of one operand, from all the uses of a map in which operand `present` took part. */
static Rows all_uses(Call *call, const Map *map, int operand, int present) {
    int count = 0;
    for (const Operation *use = map->uses; use; use = use->previous_use) count += use->operand[present].count;
    Rows all = row_list(call, count);
    for (const Operation *use = map->uses; use; use = use->previous_use)
        for (int i = use->operand[present].count; i--;) all.row[--count] = use->operand[operand].row[i];
    return all;
}

static void add_map_gradient(Call *call, Map *map, ptrdiff_t target) {
    for (int i = 0; i < map->inputs; i++)
        weight_product(call, map->weight[i], all_uses(call, map, i, i), all_uses(call, map, OUTPUT, i), target);
    if (map->bias) {
        Rows y = all_uses(call, map, OUTPUT, OUTPUT);
        for (int u = 0; u < map->vectors; u++) {
            vec total = {0};
            for (int i = 0; i < y.count; i++) total += y.row[i][call->gradient + u];
            map->bias->values[target + u] += total;
        }
    }
    map->uses = NULL;
}

/* Adds `scale` times the loss's gradient to the values that lie `target` vectors after the parameters. With a
 * target of 0 and a scale of minus the learning rate, that is the whole of an SGD update. */
static void backward(Call *call, Mark start, float scale, ptrdiff_t target) {
    memset((vec *)start.values + call->gradient, 0, (size_t)(call->values.next - start.values));
    for (const Operation *operation = call->tape; operation; operation = operation->previous) {
        switch (operation->kind) {
        case LINEAR:
            for (int i = 0; i < operation->map->inputs; i++)
                if (operation->operand[i].row)
                    backward_product(call, operation->map->weight[i], operation->operand[i],
                                     operation->operand[OUTPUT]);
            break;
        case ROWWISE: each_row(call, operation, false); break;
        case LOOKUP: lookup_backward(call, operation, target); break;
        case PRODUCT: multiply_backward(call, *operation->product); break;
        case LOSS: cross_entropy_backward(call, operation, scale); break;
        }
    }
    call->tape = NULL;
    for (Map *map = call->maps; map; map = map->next) add_map_gradient(call, map, target);
}
