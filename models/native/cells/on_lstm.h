/* The operand INNER holds the two cumulative softmaxes, which `on_lstm` supplies. */
UNITWISE(on_lstm_units) {
    vec i = sigmoid(GATE(0)), f = sigmoid(GATE(1)), o = sigmoid(GATE(2)), g = vtanh(GATE(3));
    vec master_f = V(INNER, 0), master_i = 1.f - V(INNER, 1), w = master_f * master_i;
    vec keep = f * w + master_f - w, write = i * w + master_i - w;
    vec old = V(C, 0), c = keep * old + write * g, squashed = vtanh(c);
    if (forward) {
        V(NEW_H, 0) = o * squashed;
        V(NEW_C, 0) = c;
        return;
    }
    vec dh = D(NEW_H, 0), dc = D(NEW_C, 0) + dh * o * tanh_slope(squashed);
    vec d_keep = dc * old, d_write = dc * g, dw = d_keep * (f - 1.f) + d_write * (i - 1.f);
    GATE_GRADIENT(0, d_write * w * sigmoid_slope(i));
    GATE_GRADIENT(1, d_keep * w * sigmoid_slope(f));
    GATE_GRADIENT(2, dh * squashed * sigmoid_slope(o));
    GATE_GRADIENT(3, dc * write * tanh_slope(g));
    D(C, 0) += dc * keep;
    D(INNER, 0) = d_keep + dw * master_i;
    D(INNER, 1) = -(d_write + dw * master_f);
}

static void on_lstm(const Site *site, bool forward) {
    Site at = *site;
    Mark before = mark(at.call);
    vec *p = new_values(at.call, 2 * at.n), *masters = at.row[INNER] = new_values(at.call, 2 * at.n);
    for (int m = 0; m < 2; m++) {
        float most;
        for (int u = 0; u < at.n; u++) p[m * at.n + u] = GATE(4 + m);
        softmax(p + m * at.n, at.call->hidden, &most);
        sums_from_the_start(p + m * at.n, masters + m * at.n, (int)at.n);
    }
    on_lstm_units(&at, forward);
    for (int m = 0; m < 2 && !forward; m++) {
        vec *dp = masters + at.gradient + m * at.n, weighted = {0};
        sums_from_the_end(dp, dp, (int)at.n);
        for (int u = 0; u < at.n; u++) weighted += p[m * at.n + u] * dp[u];
        float mean = sum(weighted);
        for (int u = 0; u < at.n; u++) GATE_GRADIENT(4 + m, p[m * at.n + u] * (dp[u] - mean));
    }
    release(at.call, before);
}
