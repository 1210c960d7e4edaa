"""Rows for the tests of `make card`. Every time in those tests is SYNTHETIC: made up, and never kept."""

SETUP = {"card": "Synthetic Card", "target": "sm_90", "release": "9.9", "cuda": "13.0", "source": "abc"}


def row_of(job, finished=True, date="2030-01-01T00:00:00Z", setup=SETUP, **facts):
    return {"job": job, "date": date, "setup": setup, "finished": finished, "failures": {}} | facts
