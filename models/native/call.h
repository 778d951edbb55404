/* The state of one call: its arguments, its way out on an error, and the workspace that it draws memory from. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(SANITIZED)
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 64 }; /* AddressSanitizer watches a gap after each piece of the workspace */
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
enum { GUARD_BYTES = 0 };
#endif

enum { LARGEST_SIZE = 1 << 24 }; /* of any one dimension, so that small multiples of it fit an int */

typedef struct {
    char *next, *end;
} Region;

typedef struct {
    const Request *request;
    const Array *arrays;
    int64_t count, taken;
    char *message;
    jmp_buf *way_out;
    int hidden, n;      /* the hidden size, in units and in vectors */
    int words;          /* the length of the batch's sources */
    Region values;      /* parameters first, then activations */
    Region notes;       /* lists of rows, the tape, and scratch space */
    ptrdiff_t gradient; /* an activation's gradient lies so many vectors after it */
    vec *zeros;         /* a row of zeros, as wide as any */
    struct Operation *tape;
    struct Map *maps;
    struct Matrix *matrices;
    bool training;
} Call;

__attribute__((noreturn, format(printf, 2, 3))) static void refuse(Call *call, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(call->message, MESSAGE_BYTES, format, values);
    va_end(values);
    longjmp(*call->way_out, REFUSED);
}

INLINE int checked(Call *call, const char *what, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most)
        refuse(call, "%s is %lld, outside %lld to %lld", what, (long long)value, (long long)least,
               (long long)most);
    return (int)value;
}

enum { ANY = -1 };

/* The call's next array, which must have this type and shape. */
static const Array *take(Call *call, const char *what, int type, int64_t rows, int64_t columns) {
    if (call->taken >= call->count) refuse(call, "the array of %s is missing", what);
    const Array *array = &call->arrays[call->taken++];
    if (array->type != type) refuse(call, "the array of %s has the wrong type", what);
    if (array->rows < 0 || array->columns < 0 || (rows != ANY && array->rows != rows) ||
        (columns != ANY && array->columns != columns))
        refuse(call, "the array of %s is %lld by %lld, not %lld by %lld", what, (long long)array->rows,
               (long long)array->columns, (long long)(rows == ANY ? array->rows : rows),
               (long long)(columns == ANY ? array->columns : columns));
    return array;
}

INLINE void *allot(Call *call, Region *region, size_t bytes) {
    size_t whole = (bytes + GUARD_BYTES + sizeof(vec) - 1) / sizeof(vec) * sizeof(vec);
    if (whole > (size_t)(region->end - region->next)) longjmp(*call->way_out, NEEDS_WORKSPACE);
    char *start = region->next;
    region->next += whole;
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
    ASAN_POISON_MEMORY_REGION(start + bytes, whole - bytes);
    return start;
}

#define NOTES(type, count) ((type *)allot(call, &call->notes, sizeof(type) * (size_t)(count)))

INLINE vec *new_values(Call *call, size_t vectors) { return allot(call, &call->values, vectors * sizeof(vec)); }

static vec *new_zeros(Call *call, size_t vectors) {
    return memset(new_values(call, vectors), 0, vectors * sizeof(vec));
}

static void open_workspace(Call *call) {
    const Array *array = take(call, "workspace", BYTE, 1, ANY);
    size_t page = 4096, skipped = -(uintptr_t)array->data % page, bytes = (size_t)array->columns;
    if (bytes < 16 * page) longjmp(*call->way_out, NEEDS_WORKSPACE);
    size_t pages = (bytes - skipped) / page;
    char *start = (char *)array->data + skipped, *notes = start + (pages - pages / 8) * page;
    call->values = (Region){start, notes};
    call->notes = (Region){notes, start + pages * page};
}

/* Gives half of what the parameters have left to the gradients of activations. */
static void make_room_for_gradients(Call *call) {
    size_t page = 4096, pages = (size_t)(call->values.end - call->values.next) / page / 2;
    if (pages < 2) longjmp(*call->way_out, NEEDS_WORKSPACE);
    size_t half = pages * page - page / 2; /* a value and its gradient then fall in different cache sets */
    call->values.end = call->values.next + half;
    call->gradient = (ptrdiff_t)(half / sizeof(vec));
}

typedef struct {
    char *values, *notes;
} Mark;

INLINE Mark mark(const Call *call) { return (Mark){call->values.next, call->notes.next}; }

INLINE void release(Call *call, Mark to) {
    call->values.next = to.values;
    call->notes.next = to.notes;
}

/* Frees a step's intermediate values, unless a backward pass will read them. */
INLINE void release_unless_training(Call *call, Mark to) {
    if (!call->training) release(call, to);
}

/* A batch of activations, as a list of its rows. Choosing, repeating or joining rows copies no values. */
typedef struct {
    vec **row;
    int count;
} Rows;

INLINE Rows row_list(Call *call, int count) { return (Rows){NOTES(vec *, count), count}; }

/* `count` rows, `stride` vectors apart. */
INLINE Rows spaced(Call *call, vec *first, int count, size_t stride) {
    Rows rows = row_list(call, count);
    for (int i = 0; i < count; i++) rows.row[i] = first + i * stride;
    return rows;
}

INLINE Rows new_rows(Call *call, int count, int vectors) {
    return spaced(call, new_values(call, (size_t)count * vectors), count, vectors);
}

INLINE Rows zero_rows(Call *call, int count) { return spaced(call, call->zeros, count, 0); }

/* The rows at the given places. An absent batch stays absent. */
INLINE Rows chosen(Call *call, Rows from, const int *places, int count) {
    if (!from.row) return from;
    Rows rows = row_list(call, count);
    for (int i = 0; i < count; i++) rows.row[i] = from.row[places[i]];
    return rows;
}
