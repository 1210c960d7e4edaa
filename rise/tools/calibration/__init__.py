"""Fits the cost model's correction to a card. `rise collect` and `rise fit` run it."""
