import pytest

from tests.pipeline.forge import REVIEWER
from tests.pipeline.programs import dprov


@pytest.fixture(params=["workflow", "personal", "gitlab"])
def job(request, forge):
    return forge.gitlab if request.param == "gitlab" else {**forge.github, "GITHUB_TOKEN": request.param}


@pytest.fixture
def comment(tmp_path):
    def run(job, report, *options):
        (tmp_path / "report.md").write_bytes(report.encode())
        return dprov(tmp_path, "comment", "report.md", *options, **job)

    return run


def test_one_comment_is_kept_up_to_date_among_pages_of_others(forge, job, comment):
    for number in range(200):
        forge.add(f"remark {number}", REVIEWER)
    assert comment(job, "first").stdout == "Added a comment.\n"
    assert comment(job, "\ufeffsecond ✅\r\n").stdout == "Updated the comment.\n"
    assert forge.bodies[200:] == ["<!-- dprov-report dprov -->\n\nsecond ✅"]


def test_a_pasted_copy_is_never_overwritten(forge, job, comment):
    pasted = "<!-- dprov-report dprov -->\n\nIs this right?"
    forge.add(pasted, REVIEWER)
    comment(job, "report")
    assert forge.bodies == [pasted, "<!-- dprov-report dprov -->\n\nreport"]


def test_each_name_has_its_own_comment_and_name_and_link_stay_text(forge, comment):
    comment(forge.gitlab, "one", "--name", "a")
    comment(forge.gitlab, "two", "--name", "a --> b", "--link", "https://ci.example/a b>)")
    assert forge.bodies == [
        "<!-- dprov-report a -->\n\none",
        "<!-- dprov-report a%20--%3E%20b -->\n\ntwo\n\n[Full report](<https://ci.example/a%20b%3E%29>)",
    ]


def test_a_job_for_a_push_comments_nowhere(forge, comment):
    forge.event.write_text("{}")
    for job in (forge.github, {**forge.gitlab, "CI_MERGE_REQUEST_IID": ""}):
        done = comment(job, "report")
        assert (done.returncode, done.stdout[:10], forge.bodies) == (0, "No comment", [])


@pytest.mark.parametrize(
    ("token", "cause"), [("read-only", "from a fork"), ("expired", "401"), ("", "needs $GITHUB_TOKEN")]
)
def test_a_token_that_cannot_write_gets_its_cause(forge, comment, token, cause):
    done = comment({**forge.github, "GITHUB_TOKEN": token}, "report")
    assert (done.returncode, forge.bodies) == (2, [])
    assert cause in done.stderr


def test_outside_ci_there_is_nowhere_to_comment(comment):
    assert "not a GitHub Actions or GitLab CI job" in comment({}, "report").stderr
