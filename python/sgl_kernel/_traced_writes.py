"""Keeps `torch.compile` right when an operator writes a tensor that does not start its storage.

PyTorch traces a write to a view as a write to its base, and then cuts the view again. It counts that view's
offset from the start of the storage in some places, and from the start of the base in others. So a traced
call that writes a view goes to a twin of the operator, which takes whole bases and cuts the views itself.

Where Inductor cannot write a base in place it copies it, with the same mistake. We make those copies for it.
And where it can, it may read the old values too late.
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops import auto_functionalize
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves, tree_map_only

_library = torch.library.Library("sglk", "FRAGMENT")


def _define(schema: str, body: Callable[..., object]) -> None:
    name = _library.define(schema, tags=[torch.Tag.needs_exact_strides])
    for dispatch_key in ("CUDA", "CPU", "Meta") if schema.endswith("Tensor") else ("CUDA", "CPU"):
        _library.impl(name, body, dispatch_key)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


# Operators, so that Inductor can neither see into them nor drop them.
_define("_traced_copy(Tensor tensor) -> Tensor", _copy)
_define("_traced_write(Tensor(a!)[] tensors) -> ()", lambda tensors: None)
_declare_write = torch.ops.sglk._traced_write.default


def _by_name(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    arguments = operator._schema.arguments
    return {each.name: each.default_value for each in arguments} | {
        **{each.name: value for each, value in zip(arguments, args)},
        **kwargs,
    }


def _twin_schema(operator: Any) -> str:
    """A written tensor becomes its place in `bases + shared_bases`, its offset, and its sizes and strides."""
    parameters = [
        f"{'SymInt[]' if each.is_write else _spelled(each)} {each.name}"
        for each in operator._schema.arguments
    ]
    return f"{_twin_name(operator)}(Tensor(a!)[] bases, Tensor[] shared_bases, {', '.join(parameters)}) -> ()"


def _twin_name(operator: Any) -> str:
    return f"_traced_{operator._opname}"


def _spelled(argument: Any) -> str:
    text = re.sub(r"Optional\[(.*)\]", r"\1?", str(argument.type))
    return re.sub(r"List\[(.*)\]", r"\1[]", text).replace("int", "SymInt")


def _views(bases: Sequence[Tensor], layouts: Sequence[int]) -> Iterator[Tensor]:
    while layouts:
        index, offset, rank, *layouts = layouts
        sizes, strides, layouts = layouts[:rank], layouts[rank : 2 * rank], layouts[2 * rank :]
        yield bases[index].as_strided(sizes, strides, bases[index].storage_offset() + offset)


def _run_twin(operator: Any, bases: list[Tensor], shared_bases: list[Tensor], *args: Any) -> None:
    def argument(schema: Any, value: Any) -> Any:
        if not schema.is_write:
            return value
        views = _views(bases + shared_bases, value)
        return list(views) if isinstance(schema.type, torch.ListType) else next(views, None)

    operator(*map(argument, operator._schema.arguments, args))


def _base_of(tensor: Tensor) -> Tensor:
    base: Tensor | None = auto_functionalize.get_base(tensor)
    return tensor if base is None else base


def _traced_value(tensor: Any) -> Tensor:
    """What the graph holds for a functional tensor. After a write, only that has the right offset."""
    private: Any = torch
    private._sync(tensor.elem)
    return torch._from_functional_tensor(tensor.elem)


def _functionalize(
    mode: Any, operator: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    _mend_inductor()
    values = _by_name(operator, args, kwargs)
    written = {
        each.name: [tensor for tensor in tree_leaves(values[each.name]) if tensor is not None]
        for each in operator._schema.arguments
        if each.is_write
    }
    tensors = tree_leaves(written)

    # Graph inputs that were cut from one buffer share its storage, though neither is a view of the other.
    bases: list[Tensor] = []
    shared_bases: list[Tensor] = []
    for base in {id(base): base for base in map(_base_of, tensors)}.values():
        is_shared = any(
            _traced_value(base).untyped_storage() is _traced_value(x).untyped_storage() for x in bases
        )
        (shared_bases if is_shared else bases).append(base)
    if not shared_bases and all(_base_of(tensor) is tensor for tensor in tensors):
        return mode.__torch_dispatch__(operator, types, args, kwargs)

    places = {id(base): place for place, base in enumerate(bases + shared_bases)}

    def layout(tensor: Tensor) -> list[Any]:
        view, base = _traced_value(tensor), _traced_value(_base_of(tensor))
        offset = view.storage_offset() - base.storage_offset()
        return [places[id(_base_of(tensor))], offset, view.dim(), *view.shape, *view.stride()]

    values |= {name: [n for view in views for n in layout(view)] for name, views in written.items()}
    with mode:
        # If one call declared writes to two inputs that share storage, Inductor would copy the second, which
        # may be a whole KV pool. So its write is declared by an operator on either side of the call.
        for base in shared_bases:
            _declare_write([base])
        getattr(torch.ops.sglk, _twin_name(operator))(bases, shared_bases, *values.values())
        for base in shared_bases:
            _declare_write([base])
    return None


def _prepared_for_write(tensors: Any, needs_copy: bool) -> Any:
    if needs_copy:
        return tree_map_only(Tensor, torch.ops.sglk._traced_copy.default, tensors)
    # Inductor evaluates pending reads of a tensor only after the first operator that writes it. So that
    # operator must be one that changes nothing.
    _declare_write([each for each in tree_leaves(tensors) if each is not None])
    return tensors


@functools.cache
def _mend_inductor() -> None:
    """Wraps the step that turns a traced call back into a writing one, and is told which tensors to copy."""

    def by_place(operator: Any, chosen: Sequence[int], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {
            "_all_bases": [_prepared_for_write(x, i in chosen) for i, x in enumerate(kwargs["_all_bases"])]
        }

    def by_name(operator: Any, chosen: Sequence[str], kwargs: dict[str, Any]) -> dict[str, Any]:
        names = [each.name for each in operator._schema.arguments if each.is_write]
        return {name: _prepared_for_write(kwargs[name], name in chosen) for name in names}

    def wrapped(original: Any, prepare: Any, operator: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and args[0] is not None and getattr(operator, "namespace", None) in ("sgl_kernel", "sglk"):
            return original(operator, (), **kwargs | prepare(operator, args[0], kwargs))
        return original(operator, *args, **kwargs)

    for name, prepare in (("auto_functionalized_v2_dense", by_place), ("auto_functionalized_dense", by_name)):
        setattr(
            auto_functionalize, name, functools.partial(wrapped, getattr(auto_functionalize, name), prepare)
        )


def guard_traced_writes(name: str) -> None:
    """`name` is "library::operator"."""
    library, _, short_name = name.partition("::")
    operator = getattr(getattr(torch.ops, library), short_name).default
    if operator._schema.is_mutable:
        _define(_twin_schema(operator), functools.partial(_run_twin, operator))
        torch.library.register_torch_dispatch(name, FunctionalTensorMode, _functionalize)
