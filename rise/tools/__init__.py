"""What stands on programs: tuning, variants, calibration, rule checks, drawing, export, frameworks and the command."""
