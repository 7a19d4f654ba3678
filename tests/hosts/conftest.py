from hosts.fixtures import confine, root, start, start_cli, wait_for

__all__ = ["confine", "root", "start", "start_cli", "wait_for"]
