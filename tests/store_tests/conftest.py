from .helpers import hs  # noqa: F401
