"""The flexible model's result in plain words."""

from pymethis.errors import join_and, number
from pymethis.interpretation.flexible import ONGOING, SEVERAL, SEX_BIASED, STRUCTURED
from pymethis.report.results import Results

_LIKELY = 0.8
_CLAIMS = {  # if it is likely; if it is unlikely; and if neither
    SEVERAL: (
        "more ancestry arrived after the founding",
        "nearly all the ancestry came in one pulse",
        "whether more ancestry arrived after the founding",
    ),
    ONGOING: ("migration is still going on", "migration has stopped", "whether migration is still going on"),
    SEX_BIASED: (
        "the sources' contributions were biased by sex",
        "the sources gave about as many women as men",
        "whether the contributions were biased by sex",
    ),
    STRUCTURED: (
        "the sample is from places that differ in ancestry",
        "the sample is from one well-mixed population",
        "whether the sample is from places that differ in ancestry",
    ),
}


def ancestry_today(results: Results) -> str:
    headlines, cohort = results.headlines, results.cohort
    shares = [
        "{:.1%} ({:.1%} to {:.1%}) from ".format(*headlines.loc[f"ancestry.{name}"])
        + (name if name in cohort.sources else "a source that has no sample")
        for name in cohort.all_sources
    ]
    return f"The ancestry of {cohort.admixed} is {join_and(shares)}, with 95% intervals."


def flexible_findings(results: Results) -> list[str]:
    """Paragraphs: the ancestry and its age, and then the statements."""
    assert results.statements is not None
    return [f"{ancestry_today(results)} {_dates(results)}", _statements(results)]


def _dates(results: Results) -> str:
    statements, headlines = results.statements, results.headlines.map(number)
    assert statements is not None
    age = "On average the admixture is {} generations old ({} to {}).".format(*headlines.loc["age"])
    if "generations" not in headlines.index:
        return f"{age} The date of the founding, {statements.horizon} generations ago, is assumed and not estimated."
    if not statements.dates_founding:
        return (
            f"{age} It began at least {statements.horizon} generations ago. The data cannot see further back than "
            "that, so the founding may be much older."
        )
    return f"{age} The data see back to the founding, " + "{} generations ago ({} to {}).".format(
        *headlines.loc["generations"]
    )


def _statements(results: Results) -> str:
    assert results.statements is not None
    shown, open_ones = [], []
    for name, probability in results.statements.probabilities["probability"].items():
        if (surest := max(probability, 1 - probability)) >= _LIKELY:
            shown.append(f"{_CLAIMS[name][probability < 0.5]} ({'over 0.99' if surest > 0.99 else f'{surest:.2f}'})")
        else:
            open_ones.append(f"{_CLAIMS[name][2]} ({probability:.2f})")
    sentences = [f"With their probabilities: {'; '.join(shown)}."] * bool(shown)
    sentences += [f"The data leave open {join_and(open_ones)}."] if open_ones else []
    has_x = SEX_BIASED in results.statements.probabilities.index
    return " ".join([*sentences, *["Without a sex chromosome, sex bias cannot be seen."] * (not has_x)])
