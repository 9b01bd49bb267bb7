"""Explains why a model with a class for each kind of attention, such as Falcon, cannot use fa4."""

import functools
import sys
from typing import Any, NoReturn

from transformers import PreTrainedModel


def explain_missing_classes(*names: str) -> None:
    """Such a model would raise a bare KeyError. transformers has no hook ahead of that."""
    check = PreTrainedModel.get_correct_attn_implementation

    @functools.wraps(check)
    def checked(model: Any, requested_attention: Any, *others: Any, **keywords: Any) -> Any:
        if requested_attention in names:
            for model_class in type(model).__mro__:
                _add_refusals(model_class, requested_attention)
        return check(model, requested_attention, *others, **keywords)

    PreTrainedModel.get_correct_attn_implementation = checked  # type: ignore[method-assign, assignment, unused-ignore]


def _add_refusals(model_class: type, name: str) -> None:
    module = sys.modules.get(model_class.__module__)
    for variable, classes in vars(module).items() if module else ():
        if variable.endswith("ATTENTION_CLASSES") and isinstance(classes, dict):
            classes.setdefault(name, functools.partial(_refuse, name, classes))


def _refuse(name: str, classes: dict[str, Any], *arguments: Any, **keywords: Any) -> NoReturn:
    own = {key: x for key, x in classes.items() if isinstance(x, type)}
    raise ValueError(
        f'attn_implementation="{name}" needs a model that calls the attention interface, '
        f"got one that computes attention in {next(iter(own.values())).__name__}; "
        f"use one of {', '.join(own)}"
    )
