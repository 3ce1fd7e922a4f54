"""Tables of results, as DataFrames of text."""

from collections.abc import Sequence

import pandas as pd

from llm4gcl_core.data.catalogue import was_tuned_on
from llm4gcl_core.study.claims import Columns, listed, require_one_each
from llm4gcl_core.study.names import distinctly, heading

PLACES = ("1st", "2nd", "3rd")


def table(
    rows: pd.DataFrame,
    index: Columns,
    columns: Columns = "dataset",
    values: str = "accuracy",
    places: str | None = None,
) -> pd.DataFrame:
    """The mean and standard deviation of `values`; or its interval, given `low` and `high`.

    Args:
        places: a query for the rows among which each column's top three are marked. They are
            ranked on validation.
    """
    if rows.empty:
        return pd.DataFrame()
    require_one_each(rows, [*listed(index), *listed(columns)])
    result = pivoted(rows, listed(index), listed(columns), values, places)
    if tuned_on := list(filter(was_tuned_on, dict.fromkeys(rows.get("dataset", [])))):
        result.attrs["note"] += f" The defaults were tuned on {', '.join(tuned_on)}."
    return result


def pivoted(
    rows: pd.DataFrame,
    index: Sequence[str],
    columns: Sequence[str],
    values: str,
    places: str | None,
) -> pd.DataFrame:
    cells = rows.groupby([*index, *columns], sort=False, dropna=False)
    ranks = _ranks(rows.query(places), index, columns, f"val_{values}") if places else {}
    namers = [distinctly(column, rows[column]) for column in [*index, *columns]]
    grid: dict[tuple[str, ...], dict[str, str]] = {}
    for key, cell in cells:
        text = _summary(cell, values)
        if (rank := ranks.get(repr(key), len(PLACES))) < len(PLACES):
            text += f" ({PLACES[rank]})"
        names = [name(value) for name, value in zip(namers, key, strict=True)]
        grid.setdefault(tuple(names[: len(index)]), {})[", ".join(names[len(index) :])] = text
    firsts = list(dict.fromkeys(key[0] for key in grid))
    keys = sorted(grid, key=lambda key: firsts.index(key[0]))  # rows that share it stay together
    headings = list(dict.fromkeys(name for key in keys for name in grid[key]))
    body = [[*key, *(grid[key].get(name, "–") for name in headings)] for key in keys]
    result = pd.DataFrame(body, columns=[*map(heading, index), *headings])
    ranking = " Places go by validation accuracy, and leave out the controls." if places else ""
    result.attrs = rows.attrs | {"note": spread_note(rows, values) + ranking}
    return result


def _summary(cell: pd.DataFrame, values: str) -> str:
    text = f"{cell[values].mean():.1f}"
    if "low" in cell:
        return f"{text} ({cell['low'].mean():.1f} to {cell['high'].mean():.1f})"
    return f"{text} ± {cell[values].std():.1f}" if len(cell) > 1 else text


def _ranks(
    rows: pd.DataFrame, index: Sequence[str], columns: Sequence[str], by: str
) -> dict[str, int]:
    """Each cell's place in its column, from 0. A key may hold NaN, so its repr stands for it."""
    cells = rows.groupby([*index, *columns], sort=False, dropna=False)
    quality = cells[by].transform("mean")
    in_column = quality.groupby(rows.groupby(list(columns), dropna=False).ngroup())
    rank = in_column.rank("dense", ascending=False)
    return {repr(key): int(rank[cell.index[0]]) - 1 for key, cell in cells}


def spread_note(rows: pd.DataFrame, values: str = "accuracy") -> str:
    over = [f"{name}s" for name in ("seed", "split") if name in rows and rows[name].nunique() > 1]
    if "low" in rows:
        return (
            f"{heading(values)} with a 95% interval over test {' and '.join(['questions', *over])}."
        )
    if over:
        return f"{heading(values)}: mean and standard deviation over {' and '.join(over)}."
    return f"{heading(values)}."
