/* The tree encoder's node. X and FROM_H are the maps of the two children, which take the places of H and C. */

/* The inputs of the two inner maps: rl·a and rr·b. */
UNITWISE(merge_reset) {
    vec a = V(H, 0), b = V(C, 0), rl = sigmoid(GATE(0)), rr = sigmoid(GATE(1));
    if (forward) {
        V(NEW_H, 0) = rl * a;
        V(NEW_C, 0) = rr * b;
        return;
    }
    GATE_GRADIENT(0, D(NEW_H, 0) * a * sigmoid_slope(rl));
    GATE_GRADIENT(1, D(NEW_C, 0) * b * sigmoid_slope(rr));
    D(H, 0) += D(NEW_H, 0) * rl;
    D(C, 0) += D(NEW_C, 0) * rr;
}

UNITWISE(merge) {
    vec a = V(H, 0), b = V(C, 0), n = vtanh(V(INNER, 0));
    vec zl = sigmoid(GATE(2)), zr = sigmoid(GATE(3)), z = sigmoid(GATE(4));
    if (forward) {
        V(NEW_H, 0) = zl * a + zr * b + z * n;
        return;
    }
    vec dh = D(NEW_H, 0);
    GATE_GRADIENT(2, dh * a * sigmoid_slope(zl));
    GATE_GRADIENT(3, dh * b * sigmoid_slope(zr));
    GATE_GRADIENT(4, dh * n * sigmoid_slope(z));
    D(INNER, 0) += dh * z * tanh_slope(n);
    D(H, 0) += dh * zl;
    D(C, 0) += dh * zr;
}
