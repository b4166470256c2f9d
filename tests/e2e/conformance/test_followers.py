"""A follower is told where its prerequisite has saved."""


def test_a_follower_is_told_the_job_directory_and_reads_it_where_files_are_shared(q, engine):
    first = engine.submit("--shell", "echo weights > $CHIPQ_JOB_DIR/model; exit 1")
    shown = q.ended(first)
    has_image = bool(shown["spec"]["image"])
    is_mounted = has_image and not shown["remote"]
    script = 'echo $CHIPQ_AFTER_IDS $CHIPQ_AFTER_STATES "$CHIPQ_AFTER_DIR"'
    expected = f"1 failed {'/chipq/after/1' if is_mounted else shown['job_dir']}\n"
    if is_mounted or not (has_image or shown["remote_files"]):
        script += '; cat "$CHIPQ_AFTER_DIR/model"'
        expected += "weights\n"
    assert engine.run("--after-any", first, "--shell", script).stdout == expected
