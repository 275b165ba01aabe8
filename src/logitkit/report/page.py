"""Puts the report's parts into its template."""

import jinja2
from markupsafe import Markup

import logitkit
from logitkit import plot, progress
from logitkit.errors import counted
from logitkit.inference.evaluation.record import Evaluation
from logitkit.inference.results import USUAL_LEVEL
from logitkit.model import Model
from logitkit.output.summary import summarise
from logitkit.output.text import printable
from logitkit.report import words
from logitkit.report.cautions import cautions
from logitkit.report.figures import MOST_CLASSES, figure
from logitkit.report.findings import findings
from logitkit.report.performance import performance
from logitkit.report.ratios import ratios
from logitkit.report.sample import MOST_ROWS, Sample
from logitkit.report.terms import described_terms

_UNEQUAL = ("sampling", "relative")  # weights that do not count rows


def render(
    model: Model, evaluation: Evaluation | None, sample: Sample | None, title: str | None
) -> str:
    results, outcome = model._results, model._results.outcome
    found, terms = results.uncertainty(USUAL_LEVEL, None), described_terms(model, sample)
    main = findings(model, found, terms, sample)
    progress.report("Drawing the report")
    event = None if outcome.event is None else words.event(outcome)
    descent = None
    if model.history is not None:
        descent = figure(lambda ax: plot.descent(model, ax), "The loss after each step")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        name=words.name, names=words.names, counted=counted, printable=printable,
        percent=words.percent, sentences=words.joined,
    )  # fmt: skip
    return environment.get_template("page.html.j2").render(
        title=printable(title or f"What predicts {outcome.name}"),
        model=model,
        outcome=outcome,
        event=event,
        has_offset=results.encoding.offset is not None,
        is_moved=bool(results.fit.prevalence),
        tiles=_tiles(model, event, evaluation),
        findings=main,
        ratios=ratios(model, found, terms),
        n_available=sample and sample.n_available,
        most_rows=MOST_ROWS,
        most_classes=MOST_CLASSES,
        evaluation=evaluation,
        performance=evaluation and performance(evaluation, outcome),
        cautions=cautions(model, found, terms, evaluation),
        description=summarise(results, None).description,
        descent=descent,
        version=logitkit.__version__,
    )


def _tiles(
    model: Model, event: Markup | None, evaluation: Evaluation | None
) -> list[tuple[str, str]]:
    tiles: list[tuple[str, str]] = [(f"{model.n_used:,}", "rows in the fit")]
    if event is None:
        tiles.append((f"{len(model.classes):,}", "possible outcomes"))
    else:
        whose = "of trials{} are" if model._results.outcome.counts else "of them{} have"
        whose = whose.format(", by weight," * (model._results.fit.weighting in _UNEQUAL))
        share = words.percent(model._results.fit.event_rate)
        tiles.append((share, words.text("{} {}", whose, event)))
    n_terms = model.coef.shape[-1] - model._results.encoding.intercept
    tiles.append((f"{n_terms:,}", f"term{'s' * (n_terms != 1)} in the model"))
    if evaluation is not None:
        rows = {"training": "on the training rows (optimistic)", "given": "on the rows given"}
        tiles.append(
            (words.auc(evaluation.auc), f"AUC {rows.get(evaluation.rows, 'by cross-validation')}")
        )
    return tiles
