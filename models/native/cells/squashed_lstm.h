UNITWISE(squashed_lstm) {
    vec i = sigmoid(GATE(0)), f = sigmoid(GATE(1)), o = sigmoid(GATE(2)), g = vtanh(GATE(3));
    vec old = V(C, 0), c = (f * old + i * g) / (f + i), squashed = vtanh(c);
    if (forward) {
        V(NEW_H, 0) = o * squashed;
        V(NEW_C, 0) = c;
        return;
    }
    vec dh = D(NEW_H, 0), d_sum = (D(NEW_C, 0) + dh * o * tanh_slope(squashed)) / (f + i);
    GATE_GRADIENT(0, d_sum * (g - c) * sigmoid_slope(i));
    GATE_GRADIENT(1, d_sum * (old - c) * sigmoid_slope(f));
    GATE_GRADIENT(2, dh * squashed * sigmoid_slope(o));
    GATE_GRADIENT(3, d_sum * i * tanh_slope(g));
    D(C, 0) += d_sum * f;
}
