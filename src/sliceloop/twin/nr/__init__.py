"""An NR cell that schedules as OCUDU does."""
