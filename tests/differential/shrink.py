"""Makes a failing case smaller for as long as it fails in the same way."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import tinfer
from differential.engines import Tinfer
from differential.graph import FLOATS, Arrays, Case


def plain_values(case: Case) -> Arrays:
    """Those of the last run; none if it fails."""
    try:
        return Tinfer(case, case.values).run(case.feeds[-1])
    except tinfer.Error:
        return {}


def _smaller_cases(case: Case, values: Arrays) -> Iterator[Case]:
    if len(case.feeds) > 1:
        yield from (replace(case, feeds=[feed]) for feed in case.feeds)
    if case.declared and len(case.feeds) == 1:
        yield replace(case, declared={})
    for name in case.values:
        if len(case.outputs) > 1 or name not in case.nodes[-1].outputs:
            yield replace(case, outputs=[name])
    for name in case.outputs if len(case.outputs) > 2 else ():
        yield replace(case, outputs=[other for other in case.outputs if other != name])
    if len(case.feeds) > 1:
        return
    feed = case.feeds[0]
    for node in reversed(case.nodes) if values else ():  # Its results become inputs.
        if outputs := [name for name in case.outputs if name not in node.outputs]:
            nodes = [other for other in case.nodes if other is not node]
            yield replace(case, nodes=nodes, outputs=outputs, feeds=[feed | {y: values[y] for y in node.outputs}])
    for name, array in (feed | case.weights).items():
        if array.dtype in FLOATS and not np.isfinite(array).all():
            finite = {name: np.where(np.isfinite(array), array, np.ones_like(array))}
            yield replace(case, feeds=[feed | finite]) if name in feed else replace(case, weights=case.weights | finite)


def shrink(case: Case, still_fails: Callable[[Case], bool], values_of: Callable[[Case], Arrays]) -> Case:
    while smaller := next(filter(still_fails, map(Case.pruned, _smaller_cases(case, values_of(case)))), None):
        case = smaller
    return case
