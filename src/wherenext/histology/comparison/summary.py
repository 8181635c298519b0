"""A comparison's figures, as JSON and as tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wherenext.histology.catalogue import OURS
from wherenext.histology.comparison.compare import Comparison, Result
from wherenext.histology.scores import COLUMNS, POSSIBLY_INFLATED, Predictions, cells
from wherenext.study.intervals import Interval, flatten
from wherenext.study.pages import Table


class Summary:
    def __init__(self, comparison: Comparison, results: Mapping[str, Result]) -> None:
        self.comparison, self.results = comparison, results
        self.predictions = {name: result.predictions for name, result in results.items()}
        self.figures = {name: predictions.figures() for name, predictions in self.predictions.items()}
        ours = self.predictions[OURS]
        self.leads = {name: ours.lead_over(other) for name, other in self.predictions.items() if name != OURS}
        self.auc_leads = {name: ours.auc_lead_over(self.predictions[name]) for name in self.leads}
        self.inflated = bool(comparison.collection.unknown_cases)
        self.by_budget = {
            name: {budget: _cost_and_accuracy(Predictions.joined(folds)) for budget, folds in result.by_budget.items()}
            for name, result in results.items()
        }

    def conditions(self) -> str:
        collection = self.comparison.collection
        return (
            f"{collection.source}: {len(collection.entries):,} images of {len(collection.classes)} classes, in "
            f"{len(set(collection.groups)):,} groups by {collection.group}; {self.comparison.design}."
            + f" {POSSIBLY_INFLATED}"
            * self.inflated
        )

    def table(self) -> Table:
        rows = [[name, *cells(figures)] for name, figures in self.figures.items()]
        return ["method", *(title for title, _ in COLUMNS.values())], rows

    def paired(self) -> Table:
        def verdict(lead: Interval) -> str:
            return "better" if lead.low > 0 else "worse" if lead.high < 0 else "no clear difference"

        rows = [
            [name, verdict(lead), f"{lead:+.1%}", f"{self.auc_leads[name]:+.3f}"] for name, lead in self.leads.items()
        ]
        return ["against", f"{OURS} is", "difference in accuracy", "in AUC"], rows

    def as_json(self) -> dict[str, Any]:
        collection = self.comparison.collection
        results = [
            {
                "name": name,
                **flatten(figures | self._leads_over(name)),
                "possibly_inflated": self.inflated,
                "confusion": self.predictions[name].confusion_per_pass().tolist(),
                "by_budget": [{"budget": key, **flatten(point)} for key, point in self.by_budget[name].items()],
            }
            for name, figures in self.figures.items()
        ]
        counts = {
            "images": len(collection.entries),
            "groups": len(set(collection.groups)),
            "possibly_inflated": self.inflated,
        }
        return {"results": results, "classes": collection.classes, **counts, "notices": self.comparison.notices}

    def _leads_over(self, name: str) -> dict[str, Interval]:
        return {} if name == OURS else {"wherenext_lead": self.leads[name], "wherenext_auc_lead": self.auc_leads[name]}


def _cost_and_accuracy(predictions: Predictions) -> dict[str, Interval]:
    return {"pixels": predictions.mean(predictions.pixels), "accuracy": predictions.share(predictions.right)}
