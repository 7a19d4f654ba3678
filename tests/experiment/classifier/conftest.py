from classify.fixtures import recording

__all__ = ["recording"]
