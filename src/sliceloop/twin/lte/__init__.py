"""An LTE cell that schedules as SCOPE does, defects included."""
