"""Fits the cost model's correction to a card. Run it as `python -m rise.calibration`."""
