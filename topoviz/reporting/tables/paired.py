"""The table of paired tests between detectors."""

from topoviz.detection import Results
from topoviz.detection.paired import compute_paired_tests
from topoviz.reporting.tables.cells import Composite, Number, PValue, Row

PAIRED_TEST_CAPTION = (
    "The column's accuracy minus the row's, in percentage points, on the test questions of all "
    "sources for which both have a valid prediction. p is from McNemar's exact test, adjusted by "
    "Holm's method over the whole table."
)


def build_paired_table(results: Results) -> list[Row]:
    """Tabulate the tests with a column for each detector, and a row for each baseline."""
    tests = compute_paired_tests(results)
    detectors = [test.detector for test in tests]
    rows: dict[str, Row] = {}
    for test in tests:
        row = rows.setdefault(
            test.baseline, {"against": test.baseline, **dict.fromkeys(detectors), "n": test.n}
        )
        difference = Number(100 * test.difference, format_spec="+.1f")
        row[test.detector] = Composite(
            "{value} ({Holm})", {"value": difference, "Holm": PValue(test.p_adjusted)}
        )
    return list(rows.values())
