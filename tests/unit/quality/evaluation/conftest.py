from tests.support.refunds import folder

__all__ = ["folder"]
