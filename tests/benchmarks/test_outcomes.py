"""The benchmark on outcomes, on a few of its real cases."""

from benchmarks.outcomes import count_red, load_cases


def test_wrong_rows_are_red_and_other_ways_to_the_right_ones_are_not(shared):
    cases = load_cases(shared / "traces" / "outcomes" / "sql.jsonl.gz")
    few = [case for label in ("broken", "same") for case in [c for c in cases if c["label"] == label][:4]]
    red = count_red(few)
    assert (red["--only outcomes", "broken"], red["--only outcomes", "same"]) == (4, 0)
