from tests.diagnosis.conftest import generated, skin

__all__ = ["generated", "skin"]
