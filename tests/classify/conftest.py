from classify.fixtures import logs, observe, recording, rows, run

__all__ = ["logs", "observe", "recording", "rows", "run"]
