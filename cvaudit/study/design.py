"""Which networks a study has, and the options of each one's training and audit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

from pydantic import JsonValue

from cvaudit.choices import THREAT_NAMES
from cvaudit.config.audit import Settings
from cvaudit.config.data import DataOptions
from cvaudit.config.study import StudyOptions
from cvaudit.config.training import Recipe, TrainingOptions
from cvaudit.data.dataset import Dataset
from cvaudit.data.discovery import open_dataset
from cvaudit.data.survey import Survey, survey
from cvaudit.errors import InputError
from cvaudit.files import sha256_of
from cvaudit.models.device import choose_device
from cvaudit.models.networks.presets import PRESETS, preset_name
from cvaudit.study.record import KINDS, PLAIN, TRAININGS, Member
from cvaudit.training.plan import Plan, plan_training
from cvaudit.training.start import starting_network

_TRAINING_EPS = 0.04
"""Of the typical RMS: well inside the default grid, so that the curves show both sides of it."""


@dataclass(frozen=True)
class Design:
    options: StudyOptions
    dataset: Dataset
    facts: Survey
    test_facts: Survey

    @property
    def training_eps(self) -> float:
        return self.options.training_eps or float(f"{_TRAINING_EPS * self.facts.typical_rms:.2g}")

    @property
    def eps(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.options.eps or self.test_facts.default_epsilons())))

    @property
    def members(self) -> list[Member]:
        """Seed by seed, so that a study that is stopped has whole comparisons to show."""
        options, members = self.options, []
        for seed, arch in product(range(options.seeds), dict.fromkeys(map(preset_name, options.arch))):
            with_phase = options.phase_training in ("all", f"{PRESETS[arch].family}s")
            trainings = TRAININGS if with_phase else TRAININGS[:-1]
            members += [Member(arch, kind, training, seed) for training, kind in product(trainings, KINDS)]
        return members

    @property
    def conditions(self) -> dict[str, JsonValue]:
        """What all members share. More seeds or architectures can join a study later."""
        options = self.options
        named = (set(Recipe.model_fields) - {"device", "overwrite"}) | {"effort", "limit"}
        return {
            **options.model_dump(mode="json", include=named, exclude_none=True),
            **({"init": sha256_of(options.init_file)} if options.init_file else {}),
            "training_eps": self.training_eps,
            "eps": list(self.eps),
            "data_sha256": self.facts.sha256,
            "test_data_sha256": self.test_facts.sha256,
        }

    def plan(self, member: Member) -> Plan:
        own = {
            "arch": member.arch,
            "complex": member.kind == "complex",
            "adversarial": None if member.training == PLAIN else f"{member.training}:{self.training_eps}",
            "seed": member.seed,
            "out": member.checkpoint(self.options.out),
        }
        shared = self.options.of(DataOptions) | self.options.of(Recipe)
        return plan_training(TrainingOptions.load(shared | own), self.dataset, self.facts)

    def audit(self, member: Member) -> Settings:
        """With one seed for all, so that --limit gives them the same samples."""
        folder = self.options.out
        own = {"checkpoint": member.checkpoint(folder), "out": member.audit(folder)}
        shared = self.options.model_dump(include={"effort", "limit", "device", "overwrite"})
        return Settings.load(
            self.options.test_set | shared | own | {"eps": self.eps, "attacks": (*THREAT_NAMES, "paper")}
        )


@contextmanager
def designed(options: StudyOptions) -> Iterator[Design]:
    """Checks all that can be checked before hours of training. The training data stays open meanwhile."""
    choose_device(options.device)
    with open_dataset(options, any_order=True) as dataset:
        with open_dataset(DataOptions.load(options.test_set), dataset.class_names) as test_set:
            _check_alike(dataset, test_set)
            design = Design(options, dataset, survey(dataset), survey(test_set))
        if design.facts.sha256 == design.test_facts.sha256:
            raise InputError(f"{test_set.path} holds the training samples. Give other --test-data.")
        if test_set.path == dataset.path and options.split is None and not options.test_labels:
            raise InputError(f"{dataset.path}: without --split, training would see the test samples. Give one.")
        for member in design.members:
            if member.seed == 0 and member.training == PLAIN:
                design.audit(member)
                plan = design.plan(member)
                if options.init:
                    starting_network(plan.architecture, options.init, member.seed)
        yield design


def _check_alike(dataset: Dataset, test_set: Dataset) -> None:
    if test_set.sample_shape != dataset.sample_shape:
        raise InputError(
            f"{test_set.path}: its samples are shaped {test_set.sample_shape}, but those of {dataset.path} "
            f"{dataset.sample_shape}. Check --test-data."
        )
    if (label := int(test_set.labels.max())) > dataset.labels.max():
        raise InputError(f"{test_set.path} has label {label}, which {dataset.path} has not. Check --test-data.")
