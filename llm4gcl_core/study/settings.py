"""A notebook's parameters: the values in its cell, a profile's, and those given for a run."""

import ast
import hashlib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)  # fmt: skip

from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm.base import host_of

PROFILES = Path(__file__).parent / "profiles"
CELL, INJECTED = "# Parameters", "# Parameters\n"  # how ours and papermill's begin
# These describe a run, and are no mistake beside a notebook that has no use for them.
RUN_WIDE = {"profile", "out", "jobs", "scheduler", "llm", "base_url", "max_cost", "llm_options"}
RUNNING = "LLM4GCL_NOTEBOOK"  # under `llm4gcl run`, the name of the file that the kernel runs
DATA = ("dataset", "questions", "knowledge_graph")
T = TypeVar("T")


def _listed(value: Any) -> Any:
    """A command line gives a list as `5`, `1,5` or `[1, 5]`."""
    if isinstance(value, str) and not os.path.exists(value):
        return [part for part in re.split(r"""[\s"']*,[\s"']*""", value.strip("[]\"' ")) if part]
    values = value if isinstance(value, list | tuple | range) else [value]
    return [str(part) if isinstance(part, Path) else part for part in values]


def _parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) and value.lstrip().startswith("{") else value


Many = Annotated[list[T], BeforeValidator(_listed)]
Options = Annotated[dict[str, Any], BeforeValidator(_parsed)]


class Settings(BaseModel):
    """docs/running.md describes each. None leaves the choice to the stage that uses it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    profile: str
    out: Path | None = None
    dataset: Many[str]
    read_options: Options = {}
    max_nodes: PositiveInt | None = None
    jobs: PositiveInt = 1
    scheduler: str | None = None

    seeds: PositiveInt
    seeds_by_dataset: Annotated[dict[str, PositiveInt], BeforeValidator(_parsed)] = {}
    splits: PositiveInt
    shots: Many[PositiveInt] = [1, 3, 5, 10, 15, 20, 50]
    methods: Many[str | type] = ["graphcl", "bgrl", "gbt"]
    epochs: PositiveInt | None = None
    hidden: Many[PositiveInt] | None = None
    supervised_epochs: PositiveInt | None = None

    features: Many[str] = ["shallow", "fix", "mlm", "tacl", "giant"]
    model: str
    plain_model: str
    plain_steps: NonNegativeInt = 0
    plain_steps_by_dataset: Annotated[dict[str, NonNegativeInt], BeforeValidator(_parsed)] = {}
    backbones: Many[str]
    backbones_by_dataset: Annotated[dict[str, list[str]], BeforeValidator(_parsed)] = {}
    text_epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    text_options: Options = {}
    tsne_points: PositiveInt = 3000

    llm: str | None = None
    llm_by_dataset: Annotated[dict[str, str], BeforeValidator(_parsed)] = {}
    base_url: str | None = None
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 5.0
    llm_options: Options = {}
    prompts: Many[str] = ["sas", "idr", "sar"]
    templates: Annotated[dict[str, str] | str, BeforeValidator(_parsed)] = {}
    neighbours: PositiveInt = 10
    candidates: PositiveInt = 20
    budgets: Many[Annotated[float, Field(ge=0, le=1)]] = [0, 0.02, 0.05, 0.1, 0.2]
    true_labels: Many[PositiveInt] = [1, 2, 3, 5, 10, 20]

    questions: Many[str] = ["hpo"]
    knowledge_graph: str | None = None
    readers: Many[str] = ["google/flan-t5-small"]
    variants: Many[str] | None = None
    train_questions: PositiveInt | None = None
    test_questions: PositiveInt | None = None
    cases: NonNegativeInt = 2
    gnp_options: Options = {}


def resolve(
    notebook: str, in_cell: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """The settings in force, and the value of each parameter in the notebook's cell.

    A shipped cell holds the quick profile. So a value that differs from it was edited, and wins
    over any profile. What is given for the run wins over both.
    """
    quick, as_in_cell = (
        _settings(notebook, {**values, "profile": "quick"}) for values in ({}, in_cell)
    )
    fields = Settings.model_fields.keys()
    edited = {
        k: in_cell[k] for k in fields & in_cell if getattr(as_in_cell, k) != getattr(quick, k)
    }
    chosen = edited | {"profile": in_cell.get("profile")} | dict(given)
    for name in ("llm", "backbones", "seeds", "plain_steps"):
        if chosen.get(name) not in (None, "", []):
            chosen.setdefault(f"{name}_by_dataset", {})
    profile = _settings(notebook, {"profile": chosen["profile"]})
    if _is_local(profile.llm) and not _is_local(chosen.get("llm") or profile.llm):
        chosen.setdefault("llm_options", {})  # the short answers that suit a small local model
    settings = _settings(notebook, chosen)
    values = {
        k: getattr(settings, k) if k in fields else given.get(k, v) for k, v in in_cell.items()
    }
    values.pop("out", None)  # it stays None in the notebook, to follow the data
    out = settings.out or _default_folder(settings, profile)
    return settings.model_copy(update={"out": out}), values


def _is_local(llm: str | None) -> bool:
    return (llm or "").startswith("local:")


def _settings(notebook: str, parameters: Mapping[str, Any]) -> Settings:
    """`profile` is a built-in profile's name, or the path of a TOML file like them."""
    fields = Settings.model_fields
    given = {
        name: value
        for name, value in parameters.items()
        if name in fields and (value is not None or fields[name].default is None)
    }
    name = str(given.pop("profile", "quick"))
    if not name.endswith(".toml"):
        require_known("profile", name, [path.stem for path in PROFILES.glob("*.toml")])
    path = Path(name) if name.endswith(".toml") else PROFILES / f"{name}.toml"
    try:
        profile = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the profile {path}: {error}") from None
    own = profile.pop("notebook", {}).get(notebook.split("_")[0], {})
    if given.get("base_url"):
        host_of(str(given["base_url"]))  # before papermill writes it into a notebook
    try:
        return Settings(**{"profile": name, **profile, **own, **given})
    except ValidationError as error:
        problems = (f"{p['loc'][0]}: {p['msg']}" for p in error.errors())
        raise InputError(f"Bad setting. {'; '.join(problems)}.") from None


def _default_folder(settings: Settings, profile: Settings) -> Path:
    """runs/<profile>; other data than the profile's adds its names, so as to replace nothing."""
    words = [Path(settings.profile).stem]
    for name in DATA:
        if (sources := getattr(settings, name)) != getattr(profile, name):
            words += map(_folder_word, _listed([] if sources is None else sources))
    return Path("runs", "-".join(words))


def _folder_word(source: str) -> str:
    path = Path(source).expanduser()
    if not path.exists():
        return re.sub(r"\W+", "_", source)
    place = hashlib.sha256(bytes(path.resolve())).hexdigest()[:4]  # two files may share a name
    return re.sub(r"\W+", "_", f"{path.resolve().name.split('.')[0][:30]}_{place}")


def assignments(cell: str) -> dict[str, ast.expr]:
    """The names that a cell sets, each with its expression."""
    found: dict[str, ast.expr] = {}
    for line in ast.parse(cell).body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            found |= {target.id: line.value for target in targets if isinstance(target, ast.Name)}
    return found


def notebook_parameters(variables: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of a running notebook's parameters, and those of them that papermill set.

    papermill only warns about a mistyped `-p` name, so its cell is checked here.
    """
    cells = [cell for cell in variables.get("In", []) if cell.startswith(CELL)]
    own = [
        cell for cell in cells if not cell.startswith(INJECTED) and "profile" in assignments(cell)
    ]
    declared = assignments(own[-1]) if own else Settings.model_fields
    injected = assignments(cells[-1]) if cells and cells[-1].startswith(INJECTED) else {}
    for name in injected:
        require_known("parameter", name, [*declared, *Settings.model_fields])
    in_cell = {name: variables[name] for name in declared if name in variables}
    return in_cell, {name: variables[name] for name in injected}
