"""The figures of a search's report, as Vega-Lite."""

from itertools import combinations
from typing import Any

from orchestrator.analysis.charts import INK, MUTED, Figure
from orchestrator.searching.candidates import COMPLETE, DID_NOT_LEARN, PRUNED
from orchestrator.searching.confirmation import THRESHOLD
from orchestrator.searching.importances import TOP_SHARE

Spec = dict[str, Any]
WORST = "worst task"
SEED, MEDIAN, SEARCHED = "one fresh seed", "confirmed median and 95% interval", "the search's own figure"
_BLUE, _ORANGE, _GREY = "#2166ac", "#e08214", "#9aa5b1"
_NOT_CONFIRMED = "Search half and search seeds: not confirmed."
_TOOLTIP = [{"field": name} for name in ("candidate", "state", "settings", "seeds")]
_POINT = {"type": "point", "filled": True, "size": 70, "opacity": 0.85}


def _share(field: str, title: str) -> Spec:
    axis = {"tickCount": 5}
    return {"field": field, "type": "quantitative", "title": title, "scale": {"domain": [0, 1]}, "axis": axis}


def _legend(field: str, domain: list[str], colours: list[str], shapes: list[str]) -> Spec:
    shared = {"field": field, "type": "nominal", "title": None, "legend": {"orient": "top"}}
    return {
        "color": shared | {"scale": {"domain": domain, "range": colours}},
        "shape": shared | {"scale": {"domain": domain, "range": shapes}},
    }


def _candidates(x: Spec, y: Spec) -> Spec:
    states = _legend(
        "state", [COMPLETE, PRUNED, DID_NOT_LEARN], [_BLUE, _ORANGE, _GREY], ["circle", "diamond", "cross"]
    )
    return {"mark": _POINT, "encoding": {"x": x, "y": y, "tooltip": _TOOLTIP} | states}


def _finalist_labels(x: Spec, y: Spec) -> Spec:
    return {
        "transform": [{"filter": "datum.finalist"}],
        "mark": {"type": "text", "dy": -11, "color": INK, "fontSize": 11},
        "encoding": {"x": x, "y": y, "text": {"field": "candidate"}},
    }


def history(tasks: tuple[str, ...]) -> list[Figure]:
    x = {
        "field": "candidate",
        "type": "quantitative",
        "axis": {"tickMinStep": 1, "format": "d", "grid": False},
    }
    x |= {"scale": {"nice": False, "padding": 12}}
    y = _share(
        "search_figure", "worst task's median gen_hierarchical" if tasks[1:] else "median gen_hierarchical"
    )
    best = {
        "mark": {"type": "line", "interpolate": "step-after", "color": _BLUE, "strokeWidth": 1.5},
        "encoding": {"x": x, "y": y | {"field": "best_so_far"}},
    }
    frame = {"data": {"name": "trials"}, "width": 720, "height": 280}
    test = _share("lowest_test_exact", "lowest median test_exact")
    bound = {
        "mark": {"type": "rule", "strokeDash": [4, 4], "color": MUTED},
        "encoding": {"y": test | {"field": "min_test_exact", "aggregate": "max"}},
    }
    return [
        Figure(
            "history",
            "Objective",
            "Candidates in the order tried. The line follows the best complete one, and the finalists are numbered. "
            "A model that did not learn can score by chance, and never counts.",
            frame | {"layer": [best, _candidates(x, y), _finalist_labels(x, y)]},
            _NOT_CONFIRMED,
        ),
        *(
            Figure(
                f"history_{place}",
                task,
                f"Each candidate's median on {task} alone.",
                frame | _candidates(x, _share(f"gen_{place}", f"{task}: median gen_hierarchical")),
                _NOT_CONFIRMED,
            )
            for place, task in enumerate(tasks if tasks[1:] else ())
        ),
        Figure(
            "constraint",
            "Constraint",
            "Each candidate's median test_exact on the task where it is lowest. The dashed line is the constraint.",
            frame | {"layer": [bound, _candidates(x, test)]},
        ),
    ]


def trade_offs(tasks: tuple[str, ...]) -> list[Figure]:
    figures = []
    for first, second in combinations(range(len(tasks)), 2):
        x, y = (
            _share(f"gen_{place}", f"{tasks[place]}: median gen_hierarchical") for place in (first, second)
        )
        ring = {
            "transform": [{"filter": "datum.on_front"}],
            "mark": {"type": "point", "size": 220, "color": INK, "strokeWidth": 1},
            "encoding": {"x": x, "y": y},
        }
        labels = _finalist_labels(x, y)
        labels["mark"]["dy"] = -15
        figures.append(
            Figure(
                f"trade_off_{first}_{second}",
                f"{tasks[first]} and {tasks[second]}",
                "A candidate that is hierarchical on both tasks lies at the top right. Rings mark the Pareto front "
                "of the complete candidates, and the finalists are numbered.",
                {
                    "data": {"name": "trials"},
                    "width": 400,
                    "height": 400,
                    "layer": [ring, _candidates(x, y), labels],
                },
                _NOT_CONFIRMED,
            )
        )
    return figures


def importance(targets: list[str], settings: list[str]) -> Figure:
    encoding = {
        "x": _share("importance", "share of importance"),
        "y": {"field": "setting", "type": "nominal", "title": None, "sort": settings},
        "column": {"field": "target", "type": "nominal", "title": None, "sort": targets},
        "tooltip": [{"field": "setting"}, {"field": "importance", "format": ".2f"}],
    }
    return Figure(
        "importances",
        "What sets the best candidates apart",
        f"PED-ANOVA: how much each setting's values among the best {TOP_SHARE:.0%} of candidates differ from its "
        "values among all. Those that did not learn rank last, so a setting also matters by deciding whether a "
        "model learns. One that TPE settled early varies little, and gets a small share however much it matters. "
        "The shares add up to 1 even where the differences are noise: a hint, not a test.",
        {
            "data": {"name": "importances"},
            "width": 220,
            "mark": {"type": "bar", "color": _BLUE},
            "encoding": encoding,
        },
        _NOT_CONFIRMED,
    )


def confirmation(labels: list[str], targets: list[str]) -> Figure:
    x = _share("value", "gen_hierarchical")
    y = {"field": "label", "type": "nominal", "title": None, "sort": labels}
    kinds = _legend(
        "kind", [MEDIAN, SEED, SEARCHED], [_BLUE, _GREY, _ORANGE], ["square", "circle", "triangle-down"]
    )

    def layer(kind: str, mark: Spec, **encoding: Any) -> Spec:
        only = [{"filter": {"field": "kind", "equal": kind}}]
        return {"transform": only, "mark": mark, "encoding": {"x": x, "y": y} | encoding}

    layers = [
        {
            "mark": {"type": "rule", "strokeDash": [4, 4], "color": _GREY},
            "encoding": {"x": {"datum": THRESHOLD}},
        },
        layer(SEED, _POINT | {"size": 30, "yOffset": 11}, **kinds),
        layer(
            MEDIAN,
            {"type": "rule", "color": _BLUE, "strokeWidth": 2},
            x=x | {"field": "low"},
            x2={"field": "high"},
        ),
        layer(MEDIAN, _POINT, **kinds),
        layer(SEARCHED, _POINT | {"yOffset": -11}, **kinds),
    ]
    return Figure(
        "confirmation",
        "Finalists on fresh seeds",
        "In the order in which the search ranked them. Fresh seeds are scored on the held-out half of the gen set.",
        {
            "data": {"name": "marks"},
            "facet": {"column": {"field": "target", "type": "nominal", "title": None, "sort": targets}},
            "spec": {"width": 230, "height": {"step": 50}, "layer": layers},
        },
    )
