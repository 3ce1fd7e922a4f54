"""A notebook's settings: its profile, overridden by its parameters."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)  # fmt: skip

from llm4gcl_core.errors import InputError, require_known
from llm4gcl_core.llm.base import host_of

PROFILES = Path(__file__).parent / "profiles"
T = TypeVar("T")


def _listed(value: Any) -> Any:
    """A command line gives a list as `5`, `1,5` or `[1, 5]`."""
    if isinstance(value, str) and not Path(value).exists():
        return [part for part in re.split(r"""[\s"']*,[\s"']*""", value.strip("[]\"' ")) if part]
    return value if isinstance(value, list | tuple) else [str(value)]


def _parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


Many = Annotated[list[T], BeforeValidator(_listed)]
Options = Annotated[dict[str, Any], BeforeValidator(_parsed)]


class Settings(BaseModel):
    """docs/running.md describes each. None leaves the choice to the stage that uses it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    profile: str
    out: Path
    dataset: Many[str]
    read_options: Options = {}
    max_nodes: PositiveInt | None = None
    jobs: PositiveInt = 1
    scheduler: str | None = None

    seeds: PositiveInt
    splits: PositiveInt
    shots: Many[PositiveInt] = [1, 3, 5, 10, 15, 20, 50]
    methods: Many[str] = ["graphcl", "bgrl", "gbt"]
    epochs: PositiveInt | None = None
    hidden: Many[PositiveInt] | None = None
    supervised_epochs: PositiveInt | None = None

    features: Many[str] = ["shallow", "fix", "mlm", "tacl", "giant"]
    model: str
    plain_model: str
    backbones: Many[str]
    backbones_by_dataset: dict[str, list[str]] = {}
    text_epochs: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    text_options: Options = {}
    tsne_points: PositiveInt = 3000

    llm: str | None = None
    llm_by_dataset: dict[str, str] = {}
    base_url: str | None = None
    max_cost: NonNegativeFloat = 5.0
    llm_options: Options = {}
    prompts: Many[str] = ["sas", "idr", "sar"]
    neighbours: PositiveInt = 10
    candidates: PositiveInt = 20
    budgets: Many[float] = [0, 0.02, 0.05, 0.1, 0.2]

    questions: Many[str] = ["hpo"]
    knowledge_graph: str | None = None
    readers: Many[str] = ["google/flan-t5-small"]
    variants: Many[str] | None = None
    train_questions: PositiveInt | None = None
    test_questions: PositiveInt | None = None
    cases: NonNegativeInt = 2
    gnp_options: Options = {}


def load_settings(notebook: str, parameters: Mapping[str, Any]) -> Settings:
    """`profile` is a built-in profile's name, or the path of a TOML file like them."""
    given = {name: value for name, value in parameters.items() if value is not None}
    name = str(given.get("profile", "quick"))
    if not name.endswith(".toml"):
        require_known("profile", name, [path.stem for path in PROFILES.glob("*.toml")])
    path = Path(name) if name.endswith(".toml") else PROFILES / f"{name}.toml"
    try:
        profile = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the profile {path}: {error}") from None
    own = profile.pop("notebook", {}).get(notebook.split("_")[0], {})
    if "base_url" in given:
        host_of(str(given["base_url"]))  # before papermill writes it into a notebook
    given |= {f"{name}_by_dataset": {} for name in ("llm", "backbones") if name in given}
    try:
        return Settings(
            **{"profile": name, "out": Path("runs", path.stem), **profile, **own, **given}
        )
    except ValidationError as error:
        problems = (f"{p['loc'][0]}: {p['msg']}" for p in error.errors())
        raise InputError(f"Bad setting. {'; '.join(problems)}.") from None


def notebook_parameters(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a notebook's variables.

    papermill only warns about a mistyped `-p` name, so its injected cell is checked here.
    """
    for cell in namespace.get("In", []):
        if cell.startswith("# Parameters\n"):
            for name in re.findall(r"^(\w+) = ", cell, re.M):
                require_known("parameter", name, Settings.model_fields)
    return {name: namespace[name] for name in Settings.model_fields if name in namespace}
