"""What stands in for a tensor on its way through a model to fa4's attention."""

from typing import Any, ClassVar, NoReturn


class Opaque:
    """Explains itself to a model that tries to compute with it."""

    refusal: ClassVar[str]
    ndim = 4

    @classmethod
    def __torch_function__(cls, *call: Any, **keywords: Any) -> NoReturn:
        raise ValueError(cls.refusal)

    def __getitem__(self, index: Any) -> NoReturn:
        raise ValueError(self.refusal)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self.refusal} (it asked for .{name})")
