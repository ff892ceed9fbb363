"""Holds the stand-in to the names and signatures of the installed CuPy."""

import ast
import inspect
import re
from functools import wraps
from types import ModuleType

import cupy
import cupyx
import cupyx.scipy.sparse

__all__ = ["Module", "checked", "cupy", "cupyx", "like"]


def _signature(function):
    """Compiled functions have theirs only on the first line of the docstring, in Cython."""
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        found = re.match(r"[\w.]+\((.*?)\)( ->.*)?$", (function.__doc__ or "").split("\n")[0])
    if not found:
        return None
    untyped = re.sub(r"(^|, )(?:[\w.]+ )+(\w+)", r"\1\2", found[1].replace("\\*", "*"))
    try:
        ast.parse(f"lambda {untyped}: 0")
    except SyntaxError:
        return None
    return inspect.signature(eval(f"lambda {re.sub('=[^,]+', '=None', untyped)}: 0"))


def checked(original, function):
    """Make ``function`` refuse any call that CuPy's ``original`` would not take."""
    signature = _signature(original)
    accepted = set()

    @wraps(function)
    def call(*arguments, **keywords):
        form = (len(arguments), *keywords)
        if signature and form not in accepted:
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise TypeError(f"CuPy's {call.__name__}{signature}: {error}") from None
            accepted.add(form)
        return function(*arguments, **keywords)

    return call


def like(original):
    """Check that a class adds nothing public to CuPy's, and give its methods CuPy's signatures."""

    def decorate(cls):
        for name, member in list(vars(cls).items()):
            if not name.startswith("_"):
                counterpart = getattr(original, name)
                if inspect.isfunction(member):
                    setattr(cls, name, checked(counterpart, member))
        return cls

    return decorate


class Module(ModuleType):
    """Offers ``members``, and whatever ``fallback(name)`` finds, if CuPy's module has the name."""

    def __init__(self, original, fallback=None, **members):
        super().__init__(original.__name__)
        self.__spec__, self.__path__ = original.__spec__, []
        self._original, self._fallback = original, fallback
        for name, member in members.items():
            counterpart = getattr(original, name)
            setattr(
                self, name, checked(counterpart, member) if inspect.isfunction(member) else member
            )

    def __getattr__(self, name):
        if name.startswith("_") or not hasattr(self._original, name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        member = self._fallback and self._fallback(name)
        if member is None:
            raise AttributeError(f"the stand-in lacks {self.__name__}.{name}: add it to tests/cuda")
        setattr(self, name, member)
        return member
