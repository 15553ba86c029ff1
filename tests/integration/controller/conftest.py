from tests.support.processes import controller, start_controller, start_router
from tests.support.tenant import tenant

__all__ = ["controller", "start_controller", "start_router", "tenant"]
