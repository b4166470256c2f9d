"""The variables of an --env-file reach the job on every engine, and are kept as secrets."""

from conformance.test_exact import encodings

SECRET = "hunter2hunter2"


def test_its_values_reach_the_job_and_show_nowhere(q, engine):
    q.write({".env": f"TOKEN='{SECRET} $(HOME)\né'\nPATH=${{PATH}}:/more\n"})
    line = ["--env-file=.env", "--shell", 'echo "$TOKEN"; echo "${PATH##*:}"']
    assert engine.run(*line).stdout == f"{SECRET} $(HOME)\né\n/more\n"
    shown = [
        q("show", "--json", 1).stdout,
        engine.run("--dry-run", "--json", *line).stdout,
        *(path.read_text("latin-1") for path in q.home.glob("queue.db*")),
    ]
    assert [text for text in shown if any(form in text for form in encodings(SECRET))] == []
