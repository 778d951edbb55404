UNITWISE(lstm) {
    vec i = sigmoid(GATE(0)), f = sigmoid(GATE(1)), g = vtanh(GATE(2)), o = sigmoid(GATE(3));
    vec old = V(C, 0), c = f * old + i * g, squashed = vtanh(c);
    if (forward) {
        V(NEW_H, 0) = o * squashed;
        V(NEW_C, 0) = c;
        return;
    }
    vec dh = D(NEW_H, 0), dc = D(NEW_C, 0) + dh * o * tanh_slope(squashed);
    GATE_GRADIENT(0, dc * g * sigmoid_slope(i));
    GATE_GRADIENT(1, dc * old * sigmoid_slope(f));
    GATE_GRADIENT(2, dc * i * tanh_slope(g));
    GATE_GRADIENT(3, dh * squashed * sigmoid_slope(o));
    D(C, 0) += dc * f;
}
