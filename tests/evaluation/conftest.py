from tests.debugger.conftest import agent, own, rt

__all__ = ["agent", "own", "rt"]
