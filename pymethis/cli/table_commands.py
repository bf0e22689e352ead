"""The commands that analyse a reference table. Each prints its result, and with --out saves it and its plots."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import pymethis as pm
from pymethis.cli.app import Names, app, named_groups
from pymethis.errors import PymethisError

if TYPE_CHECKING:
    from pymethis.io.outputs import Outputs

# What each command may save: frames as NAME.tsv, and figures as NAME.pdf.
_FRAMES = {
    "choose": ("votes", "verdict", "confusion", "importance", "error_by_trees", "calibration", "errors"),
    "postpr": ("probabilities", "bayes_factors", "postpr_validation", "postpr_confusion"),
    "estimate": ("posterior", "samples"),
    "validate": ("validation", "comparison", "comparison_by_parameter"),
    "check": ("statistics", "pca", "fit"),
}
_WITHOUT_FIGURE = {"verdict", "calibration", "bayes_factors", "postpr_confusion", "samples", "comparison_by_parameter"}
_NOT_OF_THE_JOB = {"table", "observed", "common", "out", "workers", "overwrite", "quiet"}
_GROUP = "On a reference table"
_MANY = Parameter(consume_multiple=True)


@Parameter(name="*", group="Common options")
@dataclass(frozen=True, kw_only=True)
class Common:
    """Options of every analysis.

    Attributes:
        observed: A file of observed statistics, or a study file. By default, the data that the table was made for.
        out: A folder in which to save the results as TSV and the plots as PDF.
        statistics: The statistics to use: default, paper, all, or their names, which may have *.
        parameters: For a table from elsewhere, its parameters' columns, each as NAME or NAME=LOW:HIGH.
        scenario_column: For a table from elsewhere, its column of scenario names.
        engine: r is the original abc and abcrf; builtin is much faster; auto is builtin, unless like_methis.
        seed: The same seed gives the same result.
        workers: Cores to use (default: all).
        overwrite: Replace what this command saved in the folder from other input or options.
        quiet: Show no progress.
    """

    observed: Path | None = None
    out: Path | None = None
    statistics: Names | None = None
    parameters: Names | None = None
    scenario_column: str | None = None
    engine: Literal["auto", "r", "builtin"] = "auto"
    seed: int = 1
    workers: int | None = None
    overwrite: bool = False
    quiet: bool = False

    @contextmanager
    def open(self, command: str, arguments: dict[str, Any]) -> Iterator[tuple[Any, Any, dict[str, Any], _Saver]]:
        """Return the table, the observed data, the arguments common to all analyses, and an object that saves."""
        from pymethis.io.files import recording_inputs
        from pymethis.io.outputs import job_outputs, signature

        pm.set_quiet(self.quiet)
        parameters = self.parameters and dict(map(_bounds, self.parameters))
        columns = self.statistics if parameters and self.statistics not in (["default"], ["paper"], ["all"]) else None
        with recording_inputs() as inputs:
            table = pm.read_table(
                arguments["table"], parameters=parameters, statistics=columns, scenario_column=self.scenario_column
            )
            observed = self._observed(table)
        options = asdict(self) | arguments
        job = {"command": command, "input": list(map(signature, inputs))}
        job |= {f"--{name.replace('_', '-')}": options[name] for name in options.keys() - _NOT_OF_THE_JOB}
        frames = _FRAMES[command]
        names = [*(f"{name}.tsv" for name in frames), *(f"{n}.pdf" for n in frames if n not in _WITHOUT_FIGURE)]
        saving = job_outputs(self.out, names, job, overwrite=self.overwrite, inputs=inputs) if self.out else None
        with saving or nullcontext() as outputs:
            shared = {"statistics": self.statistics, "engine": self.engine, "seed": self.seed}
            yield table, observed, shared, _Saver(outputs)

    def _observed(self, table: Any) -> Any:
        from pymethis.io.files import require_file

        if self.observed and self.observed.suffix == ".toml":
            study = pm.read_study(self.observed)
            return pm.summarize(study.read_data(), like_methis=table.like_methis, statistics=study.read_statistics())
        return self.observed and require_file(self.observed, "file of observed statistics")


@dataclass(frozen=True)
class _Saver:
    """Prints a command's results and, if --out gave it `outputs`, saves them."""

    outputs: Outputs | None

    def show(self, name: str, result: Any) -> None:
        print(result)
        self.save(name, result.to_frame(), result.plot)

    def save(self, name: str, frame: Any, plot: Any = None) -> None:
        if self.outputs:
            from pymethis.io.files import write_tsv
            from pymethis.plots.canvas import figure_bytes

            write_tsv(self.outputs.path(f"{name}.tsv"), frame)
            if plot:
                self.outputs.path(f"{name}.pdf").write_bytes(figure_bytes(plot(), "pdf"))


_DEFAULTS = Common()


def _bounds(text: str) -> tuple[str, tuple[float, float] | None]:
    name, _, bounds = text.rpartition("=")
    if not name:
        return text, None
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        raise PymethisError(
            f"Cannot read --parameters {text}. Write NAME or NAME=LOW:HIGH, such as rate=0:0.5."
        ) from None
    return name, (low, high)


def _classes(scenarios: list[str] | None) -> Any:
    if not scenarios or not any("=" in text for text in scenarios):
        return scenarios
    return named_groups(scenarios)


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@app.command(group=_GROUP)
def choose(
    table: Path,
    /,
    *,
    scenarios: Names | None = None,
    method: str | None = None,
    trees: int | None = None,
    no_lda: bool = False,
    errors_of: str | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Choose a scenario by random forest or deep networks, for one or many observed rows.

    Args:
        table: An Arrow, Parquet or CSV file of simulations.
        scenarios: Compare only these, or groups of them, each as GROUP=NAME,NAME.
        method: By default, deep with over 100 statistics and otherwise forest.
        trees: The size of the forest (default 1,000).
        no_lda: Add no discriminant axes to the statistics.
        errors_of: With --out, also show where in its parameters this scenario is mistaken for others.
    """
    with common.open("choose", locals()) as (opened, observed, shared, saver):
        if errors_of:
            opened.parameters(errors_of)
        settings = {
            "scenarios": _classes(scenarios),
            **_given(method=method, trees=trees),
            "lda": not no_lda,
            "error_curve": bool(common.out),
        }
        choice = pm.choose(opened, observed, workers=common.workers, **settings, **shared)
        saver.show("votes", choice)
        saver.save("verdict", choice.verdicts.assign(prior_error=choice.prior_error, engine=choice.engine))
        saver.save("confusion", choice.confusion, choice.plot_confusion)
        if choice.trees:
            saver.save("importance", choice.importance.to_frame(), choice.plot_importance)
            saver.save("error_by_trees", choice.error_by_trees.to_frame(), choice.plot_error_by_trees)
        else:
            saver.save("calibration", choice.calibration)
        if errors_of:
            saver.save("errors", choice.errors(errors_of), lambda: choice.plot_errors(errors_of))


@app.command(group=_GROUP)
def postpr(
    table: Path,
    /,
    *,
    method: str = "mnlogistic",
    tolerance: float | None = None,
    hidden_units: int | None = None,
    scenarios: Names | None = None,
    validations: int | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Give every scenario's probability from the nearest simulations, or cross-validate that.

    Args:
        table: An Arrow, Parquet or CSV file of simulations.
        method: rejection counts the nearest simulations; mnlogistic and neuralnet fit a regression to them.
        tolerance: The fraction of simulations to keep (default: 0.01, or 1,000 rows if that is more).
        hidden_units: The size of each network (default: 5).
        scenarios: Compare only these, or groups of them, each as GROUP=NAME,NAME.
        validations: Instead of the data, use this many left-out simulations of each scenario.
    """
    with common.open("postpr", locals()) as (opened, observed, shared, saver):
        shared |= {
            "method": method,
            "tolerance": tolerance,
            "hidden_units": hidden_units,
            "scenarios": _classes(scenarios),
        }
        if validations is None:
            found = pm.postpr(opened, observed, **shared)
            saver.show("probabilities", found)
            saver.save("bayes_factors", found.bayes_factors)
        else:
            validation = pm.cross_validate_postpr(opened, validations=validations, workers=common.workers, **shared)
            saver.show("postpr_validation", validation)
            saver.save("postpr_confusion", validation.confusion)


@app.command(group=_GROUP)
def estimate(
    table: Path,
    /,
    *,
    scenario: str | None = None,
    method: str | None = None,
    tolerance: float | None = None,
    kernel: str | None = None,
    hidden_units: int | None = None,
    jointly: Annotated[bool | None, Parameter(negative="--one-at-a-time")] = None,
    heteroscedastic: Annotated[bool | None, Parameter(negative="--homoscedastic")] = None,
    trees: int | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Estimate a scenario's parameters.

    Args:
        table: An Arrow, Parquet or CSV file of simulations.
        scenario: Which scenario, if the table has several.
        method: A method of docs/inference.md, or your own as FILE.py:NAME (default: neuralnet, or deep if the
            statistics go beyond MetHis's).
        tolerance: The fraction of simulations to keep (default: 0.01, or 1,000 rows if that is more).
        kernel: How a regression weighs them (default: epanechnikov).
        hidden_units: The size of each network (default: 4).
        jointly: Whether one network fits all parameters (default), or each has its own.
        heteroscedastic: Whether a regression also corrects the spread (default).
        trees: The size of each parameter's forest (default: 500).
    """
    with common.open("estimate", locals()) as (opened, observed, shared, saver):
        settings = _given(
            tolerance=tolerance,
            kernel=kernel,
            hidden_units=hidden_units,
            jointly=jointly,
            heteroscedastic=heteroscedastic,
            trees=trees,
        )
        posterior = pm.estimate(
            opened, observed, scenario=scenario, workers=common.workers, **_given(method=method), **settings, **shared
        )
        saver.show("posterior", posterior)
        samples = posterior.samples.join(posterior.weights.add_suffix(".weight"))
        saver.save("samples", samples[posterior.weights.any(axis=1)])


@app.command(group=_GROUP)
def validate(
    table: Path,
    /,
    *,
    scenario: str | None = None,
    validations: int = 100,
    near: bool = False,
    method: Annotated[list[str] | None, _MANY] = None,
    tolerance: Annotated[list[float] | None, _MANY] = None,
    hidden_units: Annotated[list[int] | None, _MANY] = None,
    networks: Annotated[list[Literal["jointly", "one-at-a-time"]] | None, _MANY] = None,
    trees: int | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Cross-validate estimation. Give several methods, tolerances or hidden units to compare them.

    Args:
        table: An Arrow, Parquet or CSV file of simulations.
        scenario: Which scenario, if the table has several.
        validations: How many simulations are treated in turn as the data.
        near: Take those nearest the observed data, and not random ones.
        method: One or more methods (default: as for `estimate`).
        tolerance: One or more shares of simulations to keep.
        hidden_units: One or more sizes of network.
        networks: Fit the parameters jointly (default), one at a time, or both ways.
        trees: The size of each parameter's forest (default: 500).
    """
    with common.open("validate", locals()) as (opened, observed, shared, saver):
        if common.observed and not near:
            raise PymethisError(
                "Cross-validation uses the observed data only with --near. Add that, or leave out --observed."
            )
        jointly = [way == "jointly" for way in networks] if networks else None
        shared |= _given(method=method, tolerance=tolerance, hidden_units=hidden_units, jointly=jointly, trees=trees)
        target = True if observed is None else observed
        found = pm.compare(
            opened,
            scenario=scenario,
            validations=validations,
            near=near and target,
            workers=common.workers,
            **shared,
        )
        if len(found.validations) == 1:
            saver.show("validation", *found.validations.values())
        else:
            saver.show("comparison", found)
            saver.save("comparison_by_parameter", found.by_parameter())


@app.command(group=_GROUP)
def check(
    table: Path,
    /,
    *,
    scenarios: Names | None = None,
    replicates: int = 1000,
    tolerance: float | None = None,
    common: Common = _DEFAULTS,
) -> None:
    """Check that the simulations resemble the data: each statistic, principal components and goodness of fit.

    Args:
        table: An Arrow, Parquet or CSV file of simulations.
        scenarios: Use only these.
        replicates: Simulations left out in turn for the goodness of fit.
        tolerance: The fraction of simulations whose distance counts (default: 0.01, or 1,000 rows if that is more).
    """
    with common.open("check", locals()) as (opened, observed, shared, saver):
        selection = {"scenarios": scenarios, "statistics": shared.pop("statistics")}
        statistics = pm.check_statistics(opened, observed, **selection)
        saver.show("statistics", statistics)
        if len(statistics.observed) > 1:
            saver.show("pca", pm.pca(opened, observed, **selection))
        shared |= {"replicates": replicates, "tolerance": tolerance, "workers": common.workers}
        saver.show("fit", pm.goodness_of_fit(opened, observed, **selection, **shared))
