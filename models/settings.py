"""The declarations of the model and training settings, in the order of a table's columns.

A setting that only one kind of model has is declared by that family. A new setting needs a `frozen` value, so that
stored runs keep their ids. If the trainer reads it, it also gets a field in `RunConfig` or `TrainingProtocol`.
"""

from hiersweep.setting import Setting, choice, whole

MAX_HIDDEN_SIZE = 8192
MAX_BATCH_SIZE = 65_536

MODEL = {
    "cell": Setting(str, "gru", "Sets both `encoder` and `decoder`.", shapes_weights=True),
    "encoder": Setting(str, "gru", "A cell or a model family.", shapes_weights=True),
    "decoder": Setting(str, "gru", "A cell or a model family.", shapes_weights=True),
    "attention": choice(
        ("none", "location", "content"),
        "The sequential decoder's attention.",
        by_family=True,
        applies_to="a recurrent encoder and decoder, or a module that takes it",
        true_anyway=("none",),
        shapes_weights=True,
        value_needs_name=True,
    ),
    "hidden_size": whole(
        256,
        "Units in the state and in the embeddings.",
        most=MAX_HIDDEN_SIZE,
        by_family=True,
        applies_to="a model that takes it",
        shapes_weights=True,
    ),
    "parses": choice(
        ("correct", "right_branching"),
        "The trees that a tree model is given.",
        by_family=True,
        applies_to="cell: tree",
        shapes_weights=True,
        value_needs_name=True,
    ),
    "dropout": Setting(
        float,
        0.1,
        "On the decoder's embeddings; in a Transformer on every branch.",
        least=0,
        below=1,
        by_family=True,
        applies_to="a recurrent decoder, a Transformer, or a module that takes it",
        true_anyway=(0,),
        secondary=True,
    ),
    "min_slots": whole(
        20,
        "Attention has this many slots, or one per word of the longest source.",
        most=4096,
        by_family=True,
        applies_to="a recurrent decoder with attention",
        secondary=True,
    ),
}


def _adam_beta(default: float, help: str) -> Setting:
    return Setting(
        float,
        default,
        help,
        least=0,
        below=1,
        applies=lambda run: run["optimizer"] != "sgd",
        applies_to="optimizer: adam or adamw",
        frozen=(default,),
    )


TRAINING = {
    "optimizer": choice(("sgd", "adam", "adamw"), "As in torch.optim."),
    "learning_rate": Setting(float, 0.001, "The step size, or its peak under a schedule.", above=0),
    "weight_decay": Setting(
        float,
        0.01,
        "AdamW's decay, on every weight.",
        least=0,
        applies=lambda run: run["optimizer"] == "adamw",
        applies_to="optimizer: adamw",
        true_anyway=(0,),
    ),
    "warmup_steps": whole(
        0, "The rate rises linearly over these steps.", least=0, frozen=(0,), quick_most=10
    ),
    "decay": choice(("none", "linear", "cosine"), "After the warm-up the rate falls to 0.", frozen=("none",)),
    "clip_norm": Setting(
        float, None, "Clip each run's gradient to this norm.", above=0, nullable=True, frozen=(None,)
    ),
    "loss": choice(("sum", "mean"), "Over the batch's words.", frozen=("sum",)),
    "batch_size": whole(
        5,
        "Sentences of one length per step. Trees: 1.",
        most=MAX_BATCH_SIZE,
        quick_most=16,
        secondary=True,
    ),
    "teacher_forcing": Setting(
        float,
        0.5,
        "The chance that a batch is teacher-forced.",
        least=0,
        most=1,
        by_family=True,
        applies_to="a recurrent decoder that follows an encoder, in form: transformation",
        true_anyway=(1,),
        secondary=True,
    ),
    "cut_loss": Setting(
        bool,
        True,
        "A free-running batch's loss ends where its first sentence does.",
        by_family=True,
        applies_to="a recurrent decoder with teacher_forcing below 1",
        true_anyway=(False,),
        secondary=True,
    ),
    "eval_every": whole(1000, "Steps between dev evaluations. Trees: 5,000.", quick_most=30, secondary=True),
    "min_steps": whole(
        30_000,
        "No early stop before this step. Trees: 150,000. With a `decay`, the end of its schedule.",
        least=0,
        applies=lambda run: run["patience"] is not None,
        applies_to="runs that stop early, by `patience`",
        true_anyway=(0,),
        quick_most=60,
        secondary=True,
    ),
    "max_steps": whole(
        None, "Stop here at the latest. 0 scores the model untrained.", least=0, quick_most=60, secondary=True
    ),
    "patience": whole(
        3,
        "Stop after so many evaluations without gain; null never does. Brackets: 6.",
        nullable=True,
        secondary=True,
    ),
    "abandon_step": whole(
        None,
        "Abandon a run that has not begun to learn by its first evaluation from this step on.",
        optional=True,
        frozen=(None,),
        secondary=True,
    ),
    "abandon_below": Setting(
        float,
        0.05,
        "The `skill` on the dev set that a run must have reached by then.",
        above=0,
        most=1,
        applies=lambda run: run["abandon_step"] is not None,
        applies_to="runs with an `abandon_step`",
        secondary=True,
    ),
    "keep": choice(("best", "last"), "Which weights are scored and stored.", frozen=("best",)),
    "track_generalization": Setting(
        bool, False, "Put `gen_hierarchical` and `gen_exact`, on a sample, in the curve.", frozen=(False,)
    ),
    "tf32": Setting(bool, False, "Let a GPU multiply in TF32: faster, and less exact.", frozen=(False,)),
    "seed": whole(
        0, "Decides the run's weights, sentences, dropout and coins.", least=0, per_run=True, replicates=True
    ),
    "order_seed": whole(
        0, "Decides the order of sentence lengths, which a cohort shares.", least=0, replicates=True
    ),
    "adam_epsilon": Setting(
        float,
        1e-8,
        "The ε of Adam and AdamW.",
        above=0,
        applies=lambda run: run["optimizer"] != "sgd",
        applies_to="optimizer: adam or adamw",
        frozen=(1e-8,),
    ),
    "adam_beta1": _adam_beta(0.9, "The decay of Adam's and AdamW's running mean of the gradient."),
    "adam_beta2": _adam_beta(0.999, "The decay of their running mean of its square."),
    "momentum": Setting(
        float,
        0.0,
        "SGD's momentum, without dampening.",
        least=0,
        below=1,
        applies=lambda run: run["optimizer"] == "sgd",
        applies_to="optimizer: sgd",
        true_anyway=(0,),
        frozen=(0.0,),
    ),
    "l2_penalty": Setting(
        float, 0.0, "So much of each weight joins its gradient, after clipping.", least=0, frozen=(0.0,)
    ),
    "label_smoothing": Setting(
        float,
        0.0,
        "The share of each training target that is spread evenly over all words, or all labels.",
        least=0,
        below=1,
        frozen=(0.0,),
    ),
    "select_by": choice(
        ("dev_exact", "dev_loss"),
        "What stopping and `keep: best` read. Sentences: `dev_loss`.",
        frozen=("dev_exact",),
        secondary=True,
    ),
    "init_seed": whole(
        None,
        "Decides the initial weights, in place of `seed`.",
        least=0,
        optional=True,
        replicates=True,
        frozen=(None,),
    ),
    "shuffle_seed": whole(
        None,
        "Decides the sentences' order, dropout and coins, in place of `seed`.",
        least=0,
        optional=True,
        replicates=True,
        frozen=(None,),
    ),
    "decay_steps": whole(
        None,
        "The step at which `decay` reaches 0; null is `max_steps`.",
        applies=lambda run: run["decay"] != "none",
        applies_to="runs with a `decay`",
        true_anyway=(None,),
        frozen=(None,),
    ),
    "keep_every": whole(
        None, "Also store the weights every so many steps.", optional=True, identifies=False, quick_most=30
    ),
    "init_from": Setting(
        str,
        None,
        "Start from a run's weights: its id, or a sweep whose runs pair off by seed.",
        nullable=True,
        names_path=True,
        optional=True,
        identifies=False,
        frozen=(None,),
    ),
    "init_run": Setting(
        str,
        None,
        "The run that `init_from` chose. It cannot be set.",
        nullable=True,
        set_by="init_from",
        optional=True,
        frozen=(None,),
        per_run=True,
    ),
}
