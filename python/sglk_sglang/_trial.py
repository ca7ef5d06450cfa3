"""One call that the self-check judges."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from sglk_sglang._agreement import Disagreement, expect_agreement, tensors_in
from sglk_sglang._seam import Parameters, with_parts
from sglk_sglang._sglang import Function


class Trial(Protocol):
    def rehearse(self) -> None:
        """Runs our side alone, to learn which kernels it needs."""

    def judge(self) -> None:
        """Raises `Disagreement` if our side is wrong."""


@dataclass
class Comparison:
    """Our side beside SGLang's. What they return must agree, and what they leave in `watched`."""

    theirs: Callable[[], Any]
    ours: Callable[[], Any]
    watched: Mapping[str, Any] = field(default_factory=dict)  # arguments and state, by name
    scratch: Sequence[str] = ()  # those that the caller gives up, and either side may overwrite
    compare: Callable[[Any, Any], None] = expect_agreement  # our result, and theirs

    def rehearse(self) -> None:
        self._outcome(self.ours)

    def judge(self) -> None:
        their_result, their_writes = self._outcome(self.theirs)
        our_result, our_writes = self._outcome(self.ours)
        self.compare(our_result, their_result)
        for name in sorted((our_writes.keys() | their_writes.keys()) - set(self.scratch)):
            if name not in their_writes:
                raise Disagreement(f"it writes `{name}`, which SGLang leaves alone")
            if name not in our_writes:
                raise Disagreement(f"it leaves `{name}` alone, which SGLang writes")
            expect_agreement(our_writes[name], their_writes[name], f"`{name}`")

    def _outcome(self, side: Callable[[], Any]) -> tuple[Any, dict[str, list[Tensor]]]:
        """The result, and the new values of what it wrote. It then puts the old ones back."""
        watched = {name: tensors_in(value) for name, value in self.watched.items()}
        with _restored(watched) as changed:
            result = torch.utils._pytree.tree_map_only(Tensor, Tensor.clone, side())
            return result, {name: [each.clone() for each in watched[name]] for name in changed()}


@contextlib.contextmanager
def _restored(watched: Mapping[str, list[Tensor]]) -> Iterator[Callable[[], list[str]]]:
    before = {name: [each.clone() for each in tensors] for name, tensors in watched.items()}

    def changed() -> list[str]:
        return [name for name in watched if not all(map(_have_same_bits, watched[name], before[name]))]

    try:
        yield changed
    finally:
        for name in changed():
            for tensor, old in zip(watched[name], before[name]):
                tensor.copy_(old)


def _have_same_bits(a: Tensor, b: Tensor) -> bool:
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[a.element_size()]
    return torch.equal(a.view(integers), b.view(integers))


@dataclass
class FormulaTrial:
    """An operator against its formula in `sglk._cases`, for where SGLang's code cannot be the judge."""

    case: str  # as "family.maker"
    shapes: Sequence[tuple[Any, ...]] = ()  # by default, the case's small ones

    def _calls(self) -> Iterator[tuple[Any, Any]]:
        from sglk._cases import family

        family_name, _, maker = self.case.partition(".")
        (case,) = (each for each in family(family_name).cases if each.make.__name__ == maker)
        for shape in self.shapes or case.small:
            yield case, case.call(shape, "cpu").copy_to("cuda")

    def rehearse(self) -> None:
        for _, call in self._calls():
            call.run()

    def judge(self) -> None:
        for case, call in self._calls():
            try:
                case.check(call)
            except AssertionError as error:
                raise Disagreement(f"{call.op} differs from its formula") from error


@dataclass(frozen=True)
class Sides:
    """SGLang's function and the hook's, which both take their arguments by name."""

    original: Function
    hook: Any

    @functools.cached_property
    def _parameters(self) -> Parameters:
        return Parameters(self.original, self.hook.run)

    def theirs(self, **arguments: Any) -> Any:
        return self.original(**self._parameters.theirs(arguments))

    def ours(self, **arguments: Any) -> Any:
        return self.hook.run(**self._parameters.ours((), arguments))

    def takes(self, parameter: str) -> bool:
        return parameter in inspect.signature(self.original).parameters

    def on(self, **arguments: Any) -> Comparison:
        """Watches the arguments, and the layer's own small weights."""
        layer = self.hook.layer
        weights = layer.named_parameters(recurse=False) if isinstance(layer, torch.nn.Module) else ()
        watched = {name: weight.data for name, weight in weights if weight.dim() < 2} | arguments
        return Comparison(lambda: self.theirs(**arguments), lambda: self.ours(**arguments), watched)

    def with_parts(self, **parts: Any) -> "Sides":
        """Both on a copy of the layer with other attributes, such as stand-ins for parts with effects."""
        hook = copy.copy(self.hook)
        hook.layer = with_parts(hook.layer, **parts)
        return Sides(types.MethodType(self.original.__func__, hook.layer), hook)  # type: ignore[attr-defined]


def instance_of(dataclass_type: type, **known: Any) -> Any:
    """One of SGLang's records, with None for each field that has no default and is not given."""
    required = [
        each.name
        for each in dataclasses.fields(dataclass_type)
        if each.init and each.default is each.default_factory is dataclasses.MISSING
    ]
    return dataclass_type(**dict.fromkeys(required) | known)
