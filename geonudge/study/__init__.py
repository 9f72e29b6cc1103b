"""The study's schema."""

from importlib import resources

from geonudge.study.layers import Layer
from geonudge.study.schema import Study

__all__ = ["Layer", "Study", "template"]


def template() -> str:
    """A commented study file to start from."""
    return resources.files(__name__).joinpath("template.yaml").read_text(encoding="utf-8")
