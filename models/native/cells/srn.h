UNITWISE(srn) {
    if (forward) V(NEW_H, 0) = vtanh(GATE(0));
    else GATE_GRADIENT(0, D(NEW_H, 0) * tanh_slope(V(NEW_H, 0)));
}
