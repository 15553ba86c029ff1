from tests.support.prometheus import exporter, prometheus

__all__ = ["exporter", "prometheus"]
