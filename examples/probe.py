"""Fits a linear probe on the hidden states of a sweep's models: is this auxiliary the main one?

python probe.py SWEEP [STORE]
"""

import sys

import torch

import hiersweep

AUXILIARIES = {"do", "does", "don't", "doesn't"}

sweep, store = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "runs"
for run_id in hiersweep.load_runs(sweep, store).filter(status="finished")["run_id"]:
    gen = hiersweep.load_predictions(sweep, store, [run_id]).filter(split="gen").head(1000)
    with torch.no_grad():
        states = hiersweep.load_model(run_id, store).hidden_states(gen["source"])

    # A gen sentence has two auxiliaries: that of the subject's relative clause, and then the main one.
    places = [[i for i, word in enumerate(source.split()) if word in AUXILIARIES] for source in gen["source"]]
    x = torch.stack([layers[-1, both] for layers, both in zip(states, places, strict=True)])
    x = torch.nn.functional.pad(x, (0, 1), value=1).double()  # sentences × 2 × (units and a constant)
    y = torch.tensor([-1.0, 1.0], dtype=x.dtype).expand(len(x), 2)

    half = len(x) // 2
    fitted, wanted = x[:half].flatten(0, 1), y[:half].flatten()
    weights = torch.linalg.solve(
        fitted.T @ fitted + torch.eye(x.shape[2]), fitted.T @ wanted
    )  # ridge regression
    print(f"{run_id}  probe accuracy {((x[half:] @ weights).sign() == y[half:]).double().mean():.3f}")
