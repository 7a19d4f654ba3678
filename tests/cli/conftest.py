from classify.fixtures import logs, run
from hosts.fixtures import confine, root, start, start_cli, wait_for

__all__ = ["confine", "logs", "root", "run", "start", "start_cli", "wait_for"]
