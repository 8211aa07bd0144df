"""python -m conformance [V1_VECTOR_DIR]"""

from collections.abc import Iterable
from pathlib import Path

import click

from conformance.derivation import check_vectors
from conformance.result import Result
from conformance.scenarios import check_scenarios, score
from conformance.v1 import CHECKS, check_v1


@click.command()
@click.argument(
    "v1_vector_dir", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def main(v1_vector_dir: Path | None) -> None:
    """Check our own vectors, the 13 validation scenarios and, given their folder, the v1 vectors."""
    if v1_vector_dir and (absent := [file for file in CHECKS if not (v1_vector_dir / file).is_file()]):
        raise click.BadParameter(f"it lacks {', '.join(absent)}", param_hint="V1_VECTOR_DIR")
    results = _section("Spans to steps", check_vectors())
    scenarios = _section("Validation scenarios", check_scenarios())
    click.echo("Findings: precision {:.3f}, recall {:.3f}, F1 {:.3f}\n".format(*score(scenarios)))
    results += scenarios
    if v1_vector_dir:
        results += _section("v1 vectors", check_v1(v1_vector_dir))
    else:
        click.echo("v1 vectors: not run, because their folder was not given\n")
    failed = sum(not result.passed for result in results)
    click.echo(f"{len(results) - failed} passed, {failed} failed")
    raise SystemExit(1 if failed else 0)


def _section(title: str, checks: Iterable[Result]) -> list[Result]:
    results = list(checks)
    click.echo(f"{title}: {sum(result.passed for result in results)} of {len(results)}")
    for result in results:
        click.echo(f"  {'ok  ' if result.passed else 'FAIL'} {result.name}")
        if not result.passed:
            click.echo(f"       expected {result.expected}\n       got      {result.actual}")
    click.echo()
    return results


if __name__ == "__main__":
    main()
