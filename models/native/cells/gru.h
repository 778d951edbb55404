UNITWISE(gru) {
    vec h = V(H, 0), h_n = V(FROM_H, 2);
    vec r = sigmoid(GATE(0)), z = sigmoid(GATE(1)), n = vtanh(V(X, 2) + r * h_n);
    if (forward) {
        V(NEW_H, 0) = n + z * (h - n);
        return;
    }
    vec dh = D(NEW_H, 0), dn = dh * (1.f - z) * tanh_slope(n);
    GATE_GRADIENT(0, dn * h_n * sigmoid_slope(r));
    GATE_GRADIENT(1, dh * (h - n) * sigmoid_slope(z));
    D(X, 2) += dn;
    D(FROM_H, 2) += dn * r;
    D(H, 0) += dh * z;
}
