/* The input of the inner map: r·h. */
UNITWISE(unsquashed_gru_reset) {
    vec h = V(H, 0), r = sigmoid(GATE(0));
    if (forward) {
        V(INNER, 0) = r * h;
        return;
    }
    GATE_GRADIENT(0, D(INNER, 0) * h * sigmoid_slope(r));
    D(H, 0) += D(INNER, 0) * r;
}

UNITWISE(unsquashed_gru) {
    vec h = V(H, 0), z = sigmoid(GATE(1)), v = sigmoid(GATE(2)), n = vtanh(V(INNER, 0));
    if (forward) {
        V(NEW_H, 0) = z * h + v * n;
        return;
    }
    vec dh = D(NEW_H, 0);
    GATE_GRADIENT(1, dh * h * sigmoid_slope(z));
    GATE_GRADIENT(2, dh * n * sigmoid_slope(v));
    D(INNER, 0) += dh * v * tanh_slope(n);
    D(H, 0) += dh * z;
}
