"""A linear program with a few whole variables, solved by HiGHS' simplex inside a depth-first search.

HiGHS' own search spends seconds on cuts and heuristics among the thousands of continuous variables. Here each
node only moves a bound and goes on from the last basis, and the first descent already gives an answer.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import highspy
import numpy as np
from highspy import HighsModelStatus

GAP = 0.002
NODES_BY_SIZE = 200_000  # the node limit times the number of variables; counted, so that answers repeat
MAX_NODES = 2000
LARGE = 3000  # variables, past which the interior-point method finds the first basis sooner
LARGE_SEARCH_TOLERANCE = 1e-4  # of a cost: finer ones only break ties, which takes a third of the time
_DEVEX = 1  # its edge weights need no setting up at each node
_DUAL, _PRIMAL = 1, 4
_WHOLE = 1e-7
_DECIDED = HighsModelStatus.kOptimal, HighsModelStatus.kInfeasible, HighsModelStatus.kTimeLimit

Bounds = dict[int, tuple[float, float]]


class CutShort(Exception):
    """The time ran out before there was any answer."""


@dataclass(frozen=True)
class Solution:
    cost: float
    values: Sequence[float]
    duals: Sequence[float]  # of the rows, with the whole variables as they are


class Program:
    """Minimises. Its rows must be feasible however the whole variables are rounded down."""

    def __init__(self) -> None:
        self.costs: list[float] = []
        self._bounds: list[tuple[float, float]] = []
        self._rows: list[tuple[float, float, dict[int, float]]] = []
        self._whole: list[int] = []

    def variable(
        self, cost: float, least: float = 0.0, most: float = math.inf, *, whole: bool = False
    ) -> int:
        self.costs.append(cost)
        self._bounds.append((least, most))
        if whole:
            self._whole.append(len(self.costs) - 1)
        return len(self.costs) - 1

    def row(self, terms: dict[int, float], most: float, least: float = -math.inf) -> int:
        self._rows.append((least, most, terms))
        return len(self._rows) - 1

    def solve(self, seconds: float) -> Solution:
        if not self.costs:
            return Solution(0.0, (), ())
        highs, stop_at = self._loaded(), time.monotonic() + seconds
        highs.setOptionValue("time_limit", seconds)
        best: Solution | None = None
        nodes = min(MAX_NODES, NODES_BY_SIZE // len(self.costs))
        stack = [(-math.inf, {at: self._bounds[at] for at in self._whole})]
        while stack and (best is None or nodes > 0) and time.monotonic() < stop_at:
            bound, bounds = stack.pop()
            enough = math.inf if best is None else best.cost - GAP * self._whole_cost(best)
            if bound >= enough:
                continue
            nodes -= 1
            if (found := self._relaxed(highs, bounds)) is None or found.cost >= enough:
                continue
            if (at := self._dearest_fraction(found)) is None:
                best = found
                continue
            # Rounding up comes first: it costs a replica at most, and rounding down may cost an objective.
            (least, most), below = bounds[at], math.floor(found.values[at])
            stack += [(found.cost, bounds | {at: side}) for side in ((least, below), (below + 1, most))]
        if best is None:
            raise CutShort
        return best

    def _whole_cost(self, found: Solution) -> float:
        return max(1.0, sum(self.costs[at] * found.values[at] for at in self._whole))

    def _dearest_fraction(self, found: Solution) -> int | None:
        fractions = [at for at in self._whole if abs(found.values[at] - round(found.values[at])) > _WHOLE]
        return max(fractions, key=self.costs.__getitem__, default=None)

    @staticmethod
    def _relaxed(highs: highspy.Highs, bounds: Bounds) -> Solution | None:
        for at, (least, most) in bounds.items():
            highs.changeColBounds(at, least, most)
        highs.run()
        highs.setOptionValue("solver", "simplex")
        if highs.getModelStatus() not in _DECIDED:  # the dual method may fail on costs ten orders apart
            highs.clearSolver()
            highs.setOptionValue("simplex_strategy", _PRIMAL)
            highs.run()
            highs.setOptionValue("simplex_strategy", _DUAL)
        if highs.getModelStatus() != HighsModelStatus.kOptimal:
            return None
        found = highs.getSolution()
        return Solution(highs.getObjectiveValue(), found.col_value, found.row_dual)

    def _loaded(self) -> highspy.Highs:
        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = len(self.costs), len(self._rows)
        model.col_cost_ = np.array(self.costs)
        model.col_lower_, model.col_upper_ = np.array(self._bounds, dtype=float).T
        model.row_lower_ = np.array([least for least, _, _ in self._rows], dtype=float)
        model.row_upper_ = np.array([most for _, most, _ in self._rows], dtype=float)
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = np.cumsum([0, *(len(terms) for _, _, terms in self._rows)])
        matrix.index_ = [at for _, _, terms in self._rows for at in terms]
        matrix.value_ = [value for _, _, terms in self._rows for value in terms.values()]
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("threads", 1)
        highs.setOptionValue("presolve", "off")
        highs.setOptionValue("simplex_dual_edge_weight_strategy", _DEVEX)
        highs.setOptionValue("solver", "ipm" if len(self.costs) > LARGE else "simplex")
        if len(self.costs) > LARGE and any(self._bounds[at][0] < self._bounds[at][1] for at in self._whole):
            highs.setOptionValue("dual_feasibility_tolerance", LARGE_SEARCH_TOLERANCE)
        highs.passModel(model)
        return highs
