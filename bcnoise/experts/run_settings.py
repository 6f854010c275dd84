"""`eval` takes the settings that the user leaves open from the runs of its candidates."""

from bcnoise.config.conflicts import without_overruled_success
from bcnoise.config.settings import OF_THE_EXPERT, Assumptions, EvalSettings
from bcnoise.config.trust import check_confirmed
from bcnoise.config.validation import validate
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.experts.candidates import Candidate
from bcnoise.experts.specs import parse_spec
from bcnoise.sim.ids import family

_OF_THE_ENVIRONMENT = (
    "env_kwargs",
    "max_episode_steps",
    "r_max",
    "return_range",
    "success_return",
    "success_key",
    "success_when",
    "cost_key",
)
_OF_THE_EPISODES = ("sigma", "sigma_scale", "noise", "episodes")
_INHERITED = (
    *("env", "env_kwargs", "max_episode_steps", "engine", "parallel_episodes"),
    *("expert", *OF_THE_EXPERT, "success_key", "success_when", "cost_key", "sigma_scale", "noise", "seed"),
    *("guard", "open_loop", *Assumptions.model_fields),
)


def settings_from_runs(given: EvalSettings, candidates: list[Candidate]) -> EvalSettings:
    """Fill in what the user left open from the first run with an environment. The noise is the largest of any run."""
    explicit = given.model_dump(exclude_unset=True)
    each = [_defaults_of(candidate) for candidate in candidates]
    noisiest = max(_validated(each, given), key=lambda defaults: defaults.sigma)
    placed = [(candidate, defaults) for candidate, defaults in zip(candidates, each, strict=True) if "env" in defaults]
    _check_comparable([candidate for candidate, _ in placed], [defaults for _, defaults in placed], explicit)
    first, inherited = placed[0] if placed else (candidates[0], each[0])
    inherited = inherited | {"sigma": noisiest.sigma, "sigma_scale": noisiest.sigma_scale}
    if given.env and inherited.get("env") and family(given.env) != family(str(inherited["env"])):
        inherited = {key: value for key, value in inherited.items() if key not in _OF_THE_ENVIRONMENT}
    if given.expert and parse_spec(given.expert).absolute != inherited.get("expert"):
        inherited = {key: value for key, value in inherited.items() if key not in OF_THE_EXPERT}
    inherited = without_overruled_success(inherited, explicit)
    on_a_machine = [defaults for defaults in each if defaults.get("parallel_episodes") == 1]
    if on_a_machine:  # whichever of the runs had one, it may be real
        inherited |= {"parallel_episodes": 1, "open_loop": all(defaults.get("open_loop") for defaults in on_a_machine)}
    guards = [defaults["guard"] for defaults in each if "guard" in defaults]
    if guards and given.data is None and "guard" not in explicit:
        if given.video or given.vary:
            raise InputError(
                f"The run had --guard {min(guards):g}, and --video and --vary let the imitator act alone. "
                "If it may, add --guard none."
            )
        inherited["guard"] = min(guards)
    else:
        inherited.pop("guard", None)
    if given.data is None:
        check_confirmed(first.spec.text, inherited, explicit)
    else:  # the episodes bring their own noise and number
        inherited = {key: value for key, value in inherited.items() if key not in _OF_THE_EPISODES}
    arguments = inherited.get("env_kwargs", {}) | given.env_kwargs  # the run's others stay
    return validate(EvalSettings, inherited | explicit | {"env_kwargs": arguments})


def _validated(each: list[Json], given: EvalSettings) -> list[EvalSettings]:
    return [validate(EvalSettings, defaults | {"runs": given.runs}) for defaults in each]


def _defaults_of(candidate: Candidate) -> Json:
    saved = {"env": candidate.origin.env} | candidate.origin.settings
    defaults = {key: saved.get(key) for key in _INHERITED} | {
        "sigma": candidate.own_sigma(),
        "episodes": saved.get("eval_episodes"),
    }
    return {key: value for key, value in defaults.items() if value is not None}


def _check_comparable(candidates: list[Candidate], each: list[Json], explicit: Json) -> None:
    def refuse_mixed(what: str, values: list[object], remedy: str) -> None:
        for candidate, value in zip(candidates, values, strict=True):
            if value != values[0]:
                raise InputError(
                    f"These runs have different {what}: {candidates[0].name} has {values[0]}, and {candidate.name} "
                    f"has {value}. {remedy}"
                )

    if "env" not in explicit:
        refuse_mixed("environments", [defaults.get("env") for defaults in each], "Compare runs of one.")
    arguments: list[object] = [defaults.get("env_kwargs", {}) | explicit.get("env_kwargs", {}) for defaults in each]
    refuse_mixed("env_kwargs", arguments, "Give --env-kwargs for those that differ, to evaluate them all with one.")
    for key in ("max_episode_steps", "engine"):
        values = [defaults.get(key) or EvalSettings.model_fields[key].default for defaults in each]
        if key not in explicit:
            refuse_mixed(key, values, f"Give --{key.replace('_', '-')} to evaluate them all with one.")
    if "expert" not in explicit and "data" not in explicit:
        known = [candidate.origin.expert for candidate in candidates if candidate.origin.expert]
        if len({expert.fingerprint for expert in known}) > 1:
            specs = ", ".join(f"{expert.spec} ({expert.fingerprint})" for expert in known)
            raise InputError(f"These runs cloned different experts: {specs}. Give --expert to hold them to one.")
