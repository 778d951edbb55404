/* Recurrent cells: the list of them, and the time step that they share. models/cells.py defines them. */

/* A cell's operands: its maps of the input and of h, the state, its inner map, and the new state. */
enum { X, FROM_H, H, C, INNER, NEW_H, NEW_C };

/* The gradient of a gate whose argument is the sum of the two maps. */
#define GATE_GRADIENT(block, value)                       \
    do {                                                  \
        vec gate_gradient = (value);                      \
        D(X, block) += gate_gradient;                     \
        D(FROM_H, block) += gate_gradient;                \
    } while (0)
#define GATE(block) (V(X, block) + V(FROM_H, block))

#include "cells/gru.h"
#include "cells/lstm.h"
#include "cells/on_lstm.h"
#include "cells/squashed_lstm.h"
#include "cells/srn.h"
#include "cells/unsquashed_gru.h"

typedef struct {
    const char *name;
    int states, gates;
    bool bias_from_h;
    RowFunction *update;
    RowFunction *reset; /* if there is one, it gives the input of the cell's inner map */
} CellKind;

static const CellKind CELL_KINDS[] = {
    {"srn", 1, 1, true, srn, NULL},
    {"gru", 1, 3, true, gru, NULL},
    {"lstm", 2, 4, true, lstm, NULL},
    {"unsquashed_gru", 1, 3, false, unsquashed_gru, unsquashed_gru_reset},
    {"squashed_lstm", 2, 4, false, squashed_lstm, NULL},
    {"on_lstm", 2, 6, false, on_lstm, NULL},
};

/* One layer, in one direction. */
typedef struct {
    const CellKind *kind;
    Map *from_x, *from_h, *inner_from_x, *inner;
} Cell;

typedef struct {
    Rows h, c;
} State;

typedef struct {
    Rows gates, inner;
} Projected;

/* Above a bidirectional layer a cell has two inputs. */
static Cell take_cell(Call *call, const char *name, int inputs) {
    Cell cell = {0};
    for (size_t i = 0; i < sizeof CELL_KINDS / sizeof *CELL_KINDS; i++)
        if (!strncmp(name, CELL_KINDS[i].name, NAME_BYTES)) cell.kind = &CELL_KINDS[i];
    if (!cell.kind) refuse(call, "the engine has no cell called %.*s", NAME_BYTES, name);
    cell.from_x = take_map(call, inputs, blocks(call, cell.kind->gates), true);
    cell.from_h = take_map(call, 1, blocks(call, cell.kind->gates), cell.kind->bias_from_h);
    if (cell.kind->reset) {
        cell.inner_from_x = take_map(call, inputs, blocks(call, 1), true);
        cell.inner = take_map(call, 1, blocks(call, 1), true);
    }
    return cell;
}

/* The work on the input that needs no state. */
static Projected project(Call *call, const Cell *cell, Rows x, Rows second) {
    Rows gates = linear2(call, cell->from_x, x, second);
    return (Projected){gates, cell->inner ? linear2(call, cell->inner_from_x, x, second) : ABSENT};
}

/* Room for the state that has this h. */
INLINE State new_state(Call *call, const Cell *cell, Rows h) {
    return (State){h, cell->kind->states == 2 ? new_rows(call, h.count, call->n) : ABSENT};
}

UNITWISE(add) {
    if (forward) V(2, 0) = V(0, 0) + V(1, 0);
    else D(0, 0) += D(2, 0), D(1, 0) += D(2, 0);
}

static Rows added(Call *call, Rows a, Rows b) {
    Rows total = new_rows(call, a.count, call->n);
    APPLY(add, a, b, total);
    return total;
}

static void cell_step(Call *call, const Cell *cell, Projected x, State state, State next) {
    Rows from_h = linear(call, cell->from_h, state.h), inner = ABSENT;
    if (cell->inner) {
        Rows reset = new_rows(call, state.h.count, call->n);
        APPLY(cell->kind->reset, x.gates, from_h, state.h, state.c, reset);
        inner = added(call, x.inner, linear(call, cell->inner, reset));
    }
    APPLY(cell->kind->update, x.gates, from_h, state.h, state.c, inner, next.h, next.c);
}
