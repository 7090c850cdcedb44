"""What to run for a policy, and what is bound to be refused afterwards."""

from math import isclose

from cvaudit.config.audit import Settings
from cvaudit.config.policy import Metric
from cvaudit.errors import InputError
from cvaudit.results.agreement import UNITS, listed, require_like
from cvaudit.results.gate import Gate
from cvaudit.results.summary import SUMMARY_NAME


def plan(settings: Settings) -> tuple[Settings, Gate | None]:
    """With a policy: its gate, and settings in which its attacks, epsilons and metric stand where none are given."""
    if settings.policy is None:
        if settings.baseline:
            raise InputError("--baseline is read only by a policy's max_drop. Give --policy too.")
        return settings, None
    gate = Gate.open(settings.policy, settings.baseline)
    settings = _filled(settings, gate)
    _require_rules_covered(gate, settings)
    _require_like_baseline(gate, settings)
    return settings, gate


def _filled(settings: Settings, gate: Gate) -> Settings:
    demands = list(gate.demands())
    wanted: dict[str, object] = {"attacks": [str(attack) for _, _, attack in demands]}
    for unit, name in UNITS.items():
        if eps := {rule.eps for _, rule, attack in demands if attack.unit == unit}:
            wanted[name] = list(eps)
    if any(rule.metric == Metric.AUROC for rule in gate.rules):
        wanted["metric"] = "auroc"
    try:
        return Settings.load(wanted | settings.model_dump(exclude_unset=True, exclude_none=True))
    except InputError as error:
        raise InputError(f"{gate.policy}: its rules cannot be run as they are. {error}") from error


def _require_rules_covered(gate: Gate, settings: Settings) -> None:
    for number, rule, attack in gate.demands():
        if attack not in settings.chosen_attacks:
            raise InputError(f"{gate.place(number)}: {attack} would not be run. Add it to --attacks.")
        if not any(isclose(eps, rule.eps) for eps in settings.grid(attack.unit) or ()):
            option = f"--{UNITS[attack.unit]}"
            raise InputError(f"{gate.place(number)}: eps {listed([rule.eps])} would not be run. Add it to {option}.")


def _require_like_baseline(gate: Gate, settings: Settings) -> None:
    if (baseline := gate.baseline) is None:
        return
    if settings.out and (settings.out / SUMMARY_NAME).resolve() == baseline.path.resolve():
        raise InputError(f"{baseline.path}: this run would replace its own baseline. Choose another --out.")
    require_like("This run", settings, baseline)
