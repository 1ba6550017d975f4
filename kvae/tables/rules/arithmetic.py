"""Finding orders between numbers, and columns that are sums or products of others."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import linalg

from kvae.tables.rules.evidence import DIRTY, convincing
from kvae.tables.rules.expressions import quoted
from kvae.tables.rules.kinds import Cells, Columns, Comparison, unit

MAX_TERMS = 12
SCREENED_ROWS = 256
FITTED_ROWS = 2000
MIN_OVERLAP = 0.05  # the share of unrelated rows that would break an order
Reader = Callable[[str], Comparison]
Rules = Iterator[Comparison]


def orders(names: list[Any], cells: Cells, columns: Columns, read: Reader) -> Rules:
    """Orders among `names` that do not follow from two others, at most two for each column."""
    if len(names) < 2:
        return
    x = np.column_stack([cells[name][:SCREENED_ROWS] / unit(columns[name]) for name in names])
    shuffled = np.random.default_rng(0).permutation(x)
    below, by_chance = (np.array([(c[:, None] < y).mean(0) for c in x.T]) for y in (x, shuffled))
    holds = (below <= np.minimum(2 * DIRTY, by_chance / 10)) & (by_chance >= MIN_OVERLAP)
    holds &= ~holds.T  # equal columns, which `formulas` finds
    direct = holds & (holds.astype("float32") @ holds == 0)
    pairs = sorted(np.argwhere(direct).tolist(), key=lambda pair: -by_chance[tuple(pair)])
    for i, j in pairs[: 2 * len(names)]:
        larger = names[i]
        smaller = names[j]
        ties = (cells[larger] == cells[smaller]).any()
        rule = read(f"{quoted(larger)} {'>=' if ties else '>'} {quoted(smaller)}")
        # Columns that merely go together come close to an order, so it is allowed less dirt.
        dirt = np.mean(rule.broken(cells, columns))
        if dirt <= DIRTY / 2 * by_chance[i, j] and convincing(rule, cells, columns):
            yield rule


def formulas(names: list[Any], cells: Cells, columns: Columns, read: Reader) -> Rules:
    """Regresses each column on those before it: as they are for sums, and in logs for products.

    One dirty row spoils a regression. So it is tried on a few small blocks of rows, and only
    proposes the terms, which are then fitted again without the rows that stand out.
    """
    if len(names) < 2:
        return
    whole = np.column_stack([cells[name][:FITTED_ROWS] / unit(columns[name]) for name in names])
    whole = whole[np.argsort(np.isnan(whole).sum(1), kind="stable")]
    free = list(range(len(names)))
    size = 3 * len(names) + 40
    blocks = [slice(i, i + size) for i in range(0, min(len(whole), 10 * size, 800), size)]
    for is_product, block in itertools.product([False, True], [*blocks, slice(None)]):
        x = np.log(abs(np.where(whole == 0, np.nan, whole))) if is_product else whole
        done: int | None = 0
        while done is not None:
            proposals = _proposals(x[block][:, free], done)
            done = None
            for place, others in proposals:
                chosen = [free[i] for i in (*others, place)]
                texts = _spellings([names[i] for i in chosen], x[:, chosen], is_product)
                exact = (rule for rule in map(read, texts) if _is_exact(rule, cells, columns))
                rule = next(exact, None)
                if rule:
                    yield rule
                    del free[done := place]  # it follows from the others, and would blur them
                    break


def _proposals(x: np.ndarray, start: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each column from `start` on that those before it nearly explain, with the chief of those."""
    seen = ~np.isnan(x)
    x = x / np.maximum(np.where(seen, abs(x), 0).max(0), 1e-300)
    x = np.where(seen, x - np.nansum(x, 0) / np.maximum(seen.sum(0), 1), 0)
    norms = np.linalg.norm(x, axis=0)
    varies = norms > 1e-9
    x = x / np.where(varies, norms, np.inf)
    factor = np.linalg.cholesky(x.T @ x + np.diag(np.where(varies, 1e-10, 1)))
    inverse = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)
    for place in range(max(start, 1), len(factor)):
        if factor[place, place] < (0.1 if seen.all() else 0.8):
            yield place, np.sort(np.argsort(-abs(inverse[place, :place]))[:MAX_TERMS])


def _fit(x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The last column's coefficients on the others, if it has next to no residual; and the rows."""
    terms = np.arange(x.shape[1] - 1)
    for _ in range(3):  # each time without the terms that did nothing
        rows = x[~np.isnan(x[:, [*terms, -1]]).any(1)]
        if len(rows) < 3 * len(terms) + 20 or not len(terms):
            return None
        kept = np.ones(len(rows), bool)
        for _ in range(4):
            centred = rows - rows[kept].mean(0)
            spread = np.maximum(abs(centred[kept]).mean(0), 1e-300)
            a = centred[:, terms] / spread[terms]
            b = centred[:, -1] / spread[-1]
            weights = np.linalg.lstsq(a[kept], b[kept], 1e-9)[0]
            residual = abs(b - a @ weights - np.median(b - a @ weights))
            noise = np.quantile(residual, 1 - 3 * DIRTY)
            kept = residual <= max(2 * noise, 1e-9)
        useful = abs(weights) * abs(a[kept]).max(0) > max(2 * noise, 1e-6)
        if useful.all():
            break
        terms = terms[useful]
    if noise > 0.1 or not useful.all():
        return None
    coefficients = np.zeros(x.shape[1] - 1)
    coefficients[terms] = weights / spread[terms] * spread[-1]
    return coefficients, rows[kept]


def _spellings(names: list[Any], x: np.ndarray, is_product: bool) -> Iterator[str]:
    """The relation between the columns of `x` as text, in round numbers first."""
    fitted = _fit(x)
    if fitted is None:
        return
    used = np.append(fitted[0] != 0, True)
    exact, rows = np.append(fitted[0], -1)[used], fitted[1][:, used]  # exact @ row is constant
    shown = [quoted(name) for name in itertools.compress(names, used)]
    tried = set()
    for digits in (1, 2, 3, 4, 6, 9):
        weights = exact.round() if is_product else np.array([_rounded(w, digits) for w in exact])
        too_steep = is_product and abs(weights).max() > 3
        if not weights.all() or abs(weights / exact - 1).max() > 0.05 or too_steep:
            continue
        # The result is the one column whose sign differs from all others', as a total's does.
        alone = [i for i, w in enumerate(weights) if abs(w) == 1 and (weights * w > 0).sum() == 1]
        result = alone[-1] if alone and shown[alone[-1]][0] != "(" else len(weights) - 1
        weights = weights / -weights[result]
        rest = -float(np.median(rows @ weights))
        terms = [pair for i, pair in enumerate(zip(weights, shown, strict=True)) if i != result]
        terms.sort(key=lambda term: (term[0] < 0, term[1][0] == "("))
        neutral, rest = (1.0, np.exp(rest)) if is_product else (0.0, rest)
        for constant in (neutral, _rounded(rest, digits)):
            text = (_product if is_product else _sum)(terms, constant)
            if text not in tried:
                tried.add(text)
                yield f"{shown[result]} == {text}"


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _sum(terms: list[tuple[float, str]], constant: float) -> str:
    parts = [(w, name if abs(w) == 1 else f"{abs(w):.10g} * {name}") for w, name in terms]
    parts += [(constant, f"{abs(constant):.10g}")] * bool(constant)
    return " ".join(f"{'-' if w < 0 else '+'} {text}" for w, text in parts).removeprefix("+ ")


def _product(terms: list[tuple[float, str]], constant: float) -> str:
    factors = "".join(f" {'/' if w < 0 else '*'} {name}" * int(abs(w)) for w, name in terms)
    return f"{constant:.10g}{factors}".removeprefix("1 * ")


def _is_exact(rule: Comparison, cells: Cells, columns: Columns) -> bool:
    """On a few rows first, since most proposals fail."""
    head = {name: cells[name][:FITTED_ROWS] for name in rule.names}
    return convincing(rule, head, columns, 10) and convincing(rule, cells, columns)
