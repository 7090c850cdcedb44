"""`cvaudit.Attack`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cvaudit.attacks.backstop import Backstop
from cvaudit.attacks.cuts import CUTS
from cvaudit.attacks.effort import BUDGETS
from cvaudit.attacks.paper import PaperAttacks, paper_methods
from cvaudit.attacks.rivals import find_rivals
from cvaudit.attacks.scan import Scan
from cvaudit.attacks.search import Search
from cvaudit.attacks.targets import Targets
from cvaudit.auditing.subject import branch_cuts, output_kind
from cvaudit.choices import NOISE
from cvaudit.config.audit import Settings
from cvaudit.errors import InputError
from cvaudit.models.classifier import Classifier, Function, Workload, is_correct
from cvaudit.models.device import differentiable, full_precision, plain_autograd, weight_dtype
from cvaudit.models.fitting import fit_to_data
from cvaudit.models.modes import evaluating
from cvaudit.models.outputs import as_logits
from cvaudit.threats import THREATS, Geometry, Region
from cvaudit.threats.field import PhaseField

_OPTIONS = ("effort", "steps", "alpha", "beta", "domain", "axes", "input", "input_mean", "input_std", "output")
_EXAMPLES = 2


class Attack:
    """One attack at one epsilon, to call on batches: `adversarial = Attack(model, "phase", eps=0.1)(x, y)`.

    Each call reads the model's present weights in eval mode, and leaves its mode, weights and gradients as they were.

    Args:
        model: Takes a batch of complex samples, or real channels if `input` names their form.
        name: One attack as in `--attacks`, such as "phase", "regular:ifgsm", "pmifgsm" or "global-phase".
        eps: In the data's units; in degrees for a structured threat.
        seed: For random starts, which differ from call to call.
        **options: As in `cvaudit run`: effort, steps, alpha, beta, domain, axes, input, input_mean, input_std, output.
    """

    def __init__(self, model: nn.Module, name: str, eps: float, *, seed: int = 0, **options: Any) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise InputError(f"An attack has no option `{min(unknown)}`. It has: {', '.join(_OPTIONS)}.")
        given = {"checkpoint": type(model).__name__, "data": "the batch", "attacks": name, "seed": seed, **options}
        named = Settings.load(given).chosen_attacks
        if len(named) > 1:
            raise InputError(f"'{name}' stands for {len(named)} attacks. Name one, such as '{named[0]}'.")
        self.model, self._attack, self.eps = model, named[0], float(eps)
        self._settings = Settings.load({**given, "eps" if self._attack.unit == "data" else "angles": self.eps})
        self._scores: dict[object, Function] = {}
        """By the shape, type and device of the samples."""
        self._seen = 0

    def __call__(self, x: Tensor, y: Tensor | Sequence[int]) -> Tensor:
        """Returns allowed points like `x`, detached. A sample stops at its first misclassified point.

        A search gives its nearest miss where it finds no break, and leaves alone what is misclassified already.
        """
        if not (isinstance(x, Tensor) and x.is_complex() and x.ndim > 1):
            raise InputError(
                "x must be a complex tensor shaped (samples, ...). For a real-valued network, give `input`."
            )
        with plain_autograd(), full_precision(), differentiable(self.model), evaluating(self.model):
            x, labels = x.detach().resolve_conj().clone(), torch.as_tensor(y, device=x.device).flatten().clone()
            if len(labels) != len(x) or (labels != labels.long()).any():
                raise InputError(f"y must hold one class number for each of the {len(x)} samples.")
            if not (self.eps and len(x)):
                return x
            precision = torch.complex128 if weight_dtype(self.model) == torch.float64 else torch.complex64
            return self._attacked(x.to(precision), labels.long()).reshape(x.shape).to(x.dtype)

    def __repr__(self) -> str:
        return f"Attack({type(self.model).__name__}, '{self._attack}', eps={self.eps:g})"

    def _attacked(self, x: Tensor, labels: Tensor) -> Tensor:
        attack, settings, flat = self._attack, self._settings, x.flatten(1)
        geometry = Geometry.of(x.shape[1:], settings.axes, settings.domain == "kspace" and attack.unit == "data")
        threat, ids = THREATS[attack.threat].on(geometry), torch.arange(len(x), device=x.device) + self._seen
        targets = Targets(geometry.from_input(flat), labels, ids, settings.seed)
        self._seen += len(x)
        if attack.method == NOISE:
            region = threat.around(targets.clean, flat.real.new_full((len(x), 1), self.eps))
            return geometry.to_input(region.place(region.sample(targets.uniform([NOISE] * len(x)))))
        logits = self._logits(x, labels)
        classifier = Classifier(logits, Workload(len(x))).after(geometry.to_input)
        if attack.method:
            method = paper_methods(settings.steps, settings.alpha, settings.beta)[attack.method]
            return geometry.to_input(PaperAttacks(classifier, targets).run(threat, method, self.eps).point)
        if len(rows := is_correct(classifier.logits(targets.clean), labels).nonzero()[:, 0]):
            cuts = branch_cuts(logits, flat[:_EXAMPLES])
            found = self._searched(classifier, targets[rows], threat, geometry, cuts)
            flat[rows] = geometry.to_input(found)
        return flat

    def _searched(
        self, classifier: Classifier, targets: Targets, threat: type[Region], geometry: Geometry, cuts: list[int]
    ) -> Tensor:
        budget, unbroken = BUDGETS[self._settings.effort], torch.ones_like(targets.labels)
        if issubclass(threat, PhaseField):
            return next(Scan(classifier, targets, threat, budget, bool(cuts)).ascend([self.eps], unbroken))[1].point
        rivals = find_rivals(classifier, targets, budget.rivals, self.eps)
        search = Search(classifier, targets, rivals, threat, [self.eps], [CUTS[cut] for cut in cuts], geometry)
        found = search.begin(unbroken)
        search.improve(found, unbroken.nonzero()[:, 0], budget)
        Backstop(search, found, budget).run()
        return torch.where(found.level[:, None] == 0, found.adversarial, found.nearest)

    @torch.no_grad()
    def _logits(self, x: Tensor, labels: Tensor) -> Function:
        if (key := (x.shape[1:], x.dtype, x.device)) not in self._scores:
            names = f"{type(self.model).__name__} on the batch"
            self._scores[key] = fit_to_data(self.model, lambda most: (x[:most], labels[:most]), self._settings, names)
        # Asked at every call: a lone logit may lie in [0, 1] early in training.
        examples, scores = x[:_EXAMPLES].flatten(1), self._scores[key]
        logits = as_logits(output_kind(scores, examples), scores)
        if not 0 <= labels.min() <= labels.max() < (classes := logits(examples).shape[1]):
            raise InputError(f"y must be from 0 to {classes - 1}, which are the model's classes.")
        return logits
