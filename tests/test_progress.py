import logging

from insight_toolkit.progress import LineProgress, report_progress


def test_log_records_reach_the_progress_only_inside_its_context(capsys):
    logger = logging.getLogger("insight_toolkit.example")
    with report_progress(LineProgress()):
        logger.info("inside %d", 1)
        logger.debug("too detailed")
    logger.info("outside")
    assert capsys.readouterr().err == "inside 1\n"


def test_lines_are_throttled_and_give_score_speed_and_time_left_after_a_resume(capsys):
    now = 0
    lines = LineProgress(clock=lambda: now)
    lines.start("train")
    for now in range(13):
        lines.update(500_000 + 2000 * now, 1_000_000, "steps", score=-3.21 if now == 4 else None)
    lines.say("\x1b[2Jcleared")
    lines.finish()
    assert capsys.readouterr().err.splitlines() == [
        "train: started",
        "train: 520,000/1,000,000 steps, score -3.2, 2,000 steps/s, 4 min 0 s left",
        r"\x1b[2Jcleared",
        "train: done in 12 s",
    ]
