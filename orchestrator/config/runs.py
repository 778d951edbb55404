"""A run: its settings with the defaults filled in, and the id that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hiersweep import grammar
from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.models.config import RunConfig, TrainingProtocol
from hiersweep.models.family import SENTENCES, SIDES, Architecture
from hiersweep.orchestrator.config.documents import digest
from hiersweep.orchestrator.config.parts import BUILT_IN, Parts
from hiersweep.setting import Settings


@dataclass(frozen=True, slots=True)
class Run:
    """One model to train: a condition with a seed."""

    id: str
    settings: Settings
    """The settings that apply to it, and `quick`."""
    data_key: str
    lineage: str | None
    """Shared by the fixed-length runs that differ only in `max_steps`, if a longer can continue a shorter."""
    parts: Parts = field(default=BUILT_IN, compare=False, repr=False)
    """What the names in its settings mean."""
    gen_sets: tuple[GenSet, ...] = field(default=(), compare=False, repr=False)
    """The further gen sets on which it is scored."""
    identity: Settings | None = field(default=None, compare=False, repr=False)
    """What its id follows from, apart from its seed and the run that it starts from. A record does not say."""
    condition: str = field(default="", compare=False, repr=False)
    """Shared by the runs that differ only in their seed."""

    @property
    def takes_any_seed(self) -> bool:
        """Whether `with_seed` can make the other runs of its condition."""
        return bool(self.identity) and "init_run" not in self.settings

    def with_seed(self, seed: int, origin: str | None = None) -> "Run":
        """The run of this condition that has this seed. `origin` is the id of the run that it starts from."""
        assert self.identity
        own: Settings = {"seed": seed}
        if origin:
            own["init_run"] = origin
        identity = self.identity | own
        lineage = digest(identity | {"max_steps": None}) if self._can_be_continued else None
        return Run(
            digest(identity),
            self.settings | own,
            self.data_key,
            lineage,
            self.parts,
            self.gen_sets,
            self.identity,
            self.condition,
        )

    @property
    def _can_be_continued(self) -> bool:
        """Whether its steps are the first steps of the same run with a larger `max_steps`."""
        if self.settings["patience"] is not None or "abandon_step" in self.settings:
            return False
        return self.settings["decay"] == "none" or bool(self.settings.get("decay_steps"))

    def plain(self) -> list[Any]:
        """The run as values for JSON, without its parts or the code of its gen sets' conditions."""
        gen_sets = [vars(replace(each, condition=None)) for each in self.gen_sets]
        return [self.id, self.settings, self.data_key, self.lineage, gen_sets]

    @classmethod
    def of(
        cls, run_id: str, settings: Settings, data_key: str, lineage: str | None, gen_sets: list[Any]
    ) -> "Run":
        """The inverse of `plain`."""
        sets = tuple(GenSet(**each | {"subject": tuple(each["subject"])}) for each in gen_sets)
        return cls(run_id, settings, data_key, lineage, gen_sets=sets)

    def _part(self, kind: Any, **given: Any) -> Any:
        """An instance of a dataclass whose fields are named after settings."""
        values = {each.name: self.settings[each.name] for each in fields(kind) if each.name in self.settings}
        return kind(**values | given)

    @property
    def data(self) -> grammar.DataConfig:
        return self._part(grammar.DataConfig, registry=self.parts.tasks)

    @property
    def protocol(self) -> TrainingProtocol:
        return self._part(TrainingProtocol)

    @property
    def config(self) -> RunConfig:
        return self._part(RunConfig, dropout=self.settings.get("dropout", 0.0))

    def architecture(
        self,
        vocabulary: int = 100,
        longest_source: int = 0,
        words: Sequence[str] = (),
        labels: Sequence[int] = (),
    ) -> Architecture:
        """Its model for a dataset of these sizes. Planning, which has no dataset yet, uses the defaults."""
        families = self.parts.families
        read = [name for side in SIDES for name in families[self.settings[side]].reads]
        own = {name: self.settings[name] for name in read if name in self.settings}
        slots = max(self.settings.get("min_slots", Architecture.slots), longest_source)
        return self._part(
            Architecture,
            vocabulary=vocabulary,
            slots=slots,
            own=own,
            families=families,
            words=tuple(words),
            labels=tuple(map(int, labels)),
        )

    def architecture_for(self, dataset: grammar.Dataset) -> Architecture:
        longest_source, longest_target = dataset.longest
        longest = longest_target if dataset.form == SENTENCES else longest_source
        return self.architecture(len(dataset.vocabulary), longest, dataset.vocabulary, dataset.labels)

    @property
    def hidden_size(self) -> int:
        """Its hidden size. A module that does not take this setting is planned for as if it had the default."""
        return self.settings.get("hidden_size", RunConfig.hidden_size)

    @property
    def expected_steps(self) -> int:
        """A guess for ordering and estimates: early stopping mostly comes some evaluations after it is allowed."""
        last = self.settings["max_steps"]
        if self.settings["patience"] is None:
            return last
        guess = self.settings["min_steps"] + 5 * self.settings["patience"] * self.settings["eval_every"]
        return guess if last is None else min(guess, last)


def data_identity(config: grammar.DataConfig, parts: Parts) -> Settings:
    """What a dataset follows from. Its digest is the dataset's key in the store."""
    digests = parts.code_digests(config)
    return grammar.identity(config) | ({"extensions": digests} if digests else {})


def expand_cell(settings: Settings) -> Settings:
    """The settings with `cell` written as `encoder` and `decoder`. One of those beside it wins."""
    others = {name: value for name, value in settings.items() if name != "cell"}
    if "cell" not in settings:
        return others
    return dict.fromkeys(SIDES, settings["cell"]) | others
