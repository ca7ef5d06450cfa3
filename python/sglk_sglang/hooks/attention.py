"""The two launchers of SGLang's Triton backend."""

import functools
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from sglk._cases.attention import offsets_of
from sglk._core.loader import runtime
from sglk._tuning.problem import Launches, Workload
from sglk_sglang._hook import HALVES, Hook
from sglk_sglang._machine import architecture
from sglk_sglang._model import Model, bucket_of
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._sglang import Function, sglang, wrap
from sglk_sglang._trial import Comparison, Sides

_LAUNCHERS = "kernels.ops.attention"
_MOST_NEW_TOKENS = (
    256  # longer turns are bound by arithmetic, so ours serves them only if it was timed faster
)
_TIMED_POOL_BYTES = 128 << 20  # of the keys, and as much of the values
_SPLITS = 16


@functools.cache
def _make_backends_look_launchers_up() -> None:
    """A backend keeps the functions that it finds when it is built, which is before they are hooked."""

    def build(original: Function, backend: Any, *args: Any, **kwargs: Any) -> None:
        original(backend, *args, **kwargs)
        for kind in "decode", "extend":
            module, name = sglang(f"{_LAUNCHERS}.{kind}_attention"), f"{kind}_attention_fwd"
            launch = lambda *args, module=module, name=name, **kwargs: getattr(module, name)(*args, **kwargs)  # noqa: E731
            setattr(backend, name, torch.compiler.disable(launch))

    wrap("srt.layers.attention.triton_backend.TritonAttnBackend.__init__", build)


def _timed_pools(_: Model) -> dict[Any, Tensor]:
    return {}


class _Attention(Hook):
    family = "attention"
    phase: ClassVar[str]
    widths: ClassVar[Sequence[int]]

    @classmethod
    def before_loading(cls, model: Model) -> None:
        _make_backends_look_launchers_up()

    @classmethod
    def layers(cls, model: Model) -> Sequence[Any]:
        return model.modules_of("RadixAttention")

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        backend, self.cache_dtype = (
            getattr(model.runner, f"{self.phase}_attention_backend_str"),
            model.runner.kv_cache_dtype,
        )
        expect(backend == "triton", f"the backend is {backend}")
        expect(
            runtime.target_of(model.gpu_index).has_matrix_unit, f"{architecture()} has no matrix instructions"
        )
        expect(
            not model.runner.use_mla_backend and layer.qk_head_dim == layer.v_head_dim, "the model has MLA"
        )
        expect(layer.qk_head_dim in self.widths, f"the heads are of {layer.qk_head_dim}")
        expect(model.dtype in HALVES, f"the model is {model.dtype}")
        expect(self.cache_dtype in (model.dtype, model.fp8), f"the KV cache is {self.cache_dtype}")
        self.shape = layer.tp_q_head_num, layer.tp_k_head_num, layer.qk_head_dim
        self.window = layer.sliding_window_size if (layer.sliding_window_size or 0) > 0 else -1

    def key(self) -> object:
        return self.shape, self.layer.logit_cap

    @cached_property
    def _sinks(self) -> Tensor | None:
        has_sinks = any(isinstance(getattr(each, "sinks", None), Tensor) for each in self.model.modules)
        return self.model.random(self.shape[0]) if has_sinks else None

    def _random_caches(self, slots: int) -> Tensor:
        return self.model.random(2, slots, *self.shape[1:]).to(self.cache_dtype)

    def _cached(self, caches: Tensor, lengths: list[int]) -> dict[str, Any]:
        """The arguments that both launchers name alike."""
        scales = (1.0, 1.0) if self.cache_dtype == self.model.dtype else (0.75, 1.5)
        return {
            "k_buffer": caches[0],
            "v_buffer": caches[1],
            "kv_indptr": offsets_of(lengths, torch.int32).cuda(),
            "kv_indices": torch.randint(caches.shape[1], (sum(lengths),), device="cuda"),
            "sm_scale": self.shape[2] ** -0.5,
            "k_scale": scales[0],
            "v_scale": scales[1],
            "logit_cap": float(self.layer.logit_cap or 0),
            "sinks": self._sinks,
        }

    def _comparison(self, sides: Sides, arguments: dict[str, Any]) -> Comparison:
        """With an FP8 cache SGLang also rounds the queries, so it gets the same keys in 16 bits."""
        widened = {name: arguments[name].to(self.model.dtype) for name in ("k_buffer", "v_buffer")}
        watched = {name: value for name, value in arguments.items() if not name.startswith("attn_")}
        return Comparison(
            partial(sides.theirs, **arguments | widened), partial(sides.ours, **arguments), watched
        )

    def _workload(
        self,
        sides: Sides,
        call: tuple[Any, ...],
        out: str,
        draws: Sequence[Function],
        rule_is_rival: bool = False,
    ) -> Workload:
        """Each of `draws` takes the caches, and gives arguments. With no `call`, SGLang is no candidate."""

        def launch(side: Function, arguments: dict[str, Any]) -> Tensor:
            result = torch.empty_like(arguments[out])
            side(**arguments | {out: result})
            return result

        def draw() -> Launches:
            pools = self.model.remembered(_timed_pools)
            if self.shape[1:] not in pools:
                pools.clear()
                pools[self.shape[1:]] = self._random_caches(
                    _TIMED_POOL_BYTES // (2 * self.shape[1] * self.shape[2])
                )
            calls = [each(pools[self.shape[1:]]) for each in draws]
            rivals = calls if call and (self.cache_dtype == self.model.dtype or rule_is_rival) else []
            return Launches(
                [partial(launch, sides.ours, each) for each in calls],
                [partial(launch, sides.theirs, each) for each in rivals],
            )

        return Workload(draw, rule_is_rival, partial(self.model.ours_is_faster.__setitem__, call))

    def expect_gain(self) -> None:
        self.model.remembered(_timed_pools).clear()


class Decode(_Attention):
    title = "decode attention"
    target = f"{_LAUNCHERS}.decode_attention.decode_attention_fwd"
    phase = "decode"
    widths = (64, 128, 256, 512)

    def run(
        self,
        q: Tensor,
        k_buffer: Tensor,
        v_buffer: Tensor,
        o: Tensor,
        kv_indptr: Tensor,
        kv_indices: Tensor,
        sm_scale: float,
        k_scale: float,
        v_scale: float,
        logit_cap: float = 0.0,
        sinks: Tensor | None = None,
        xai_temperature_len: int = -1,
        # These only tune SGLang's launch, or are its scratch memory.
        attn_logits: Any = None,
        attn_lse: Any = None,
        num_kv_splits: Any = None,
        max_kv_splits: Any = None,
        use_pdl: Any = None,
        page_size: Any = None,
        enable_lean: Any = None,
        lean_Mp: Any = None,
        lean_Lp: Any = None,
        lean_Op: Any = None,
        lean_locks: Any = None,
        uneven_batch: Any = None,
    ) -> None:
        expect(xai_temperature_len <= 0, "it has a temperature")
        expect(
            self.model.ours_is_faster.get((q.shape[1:], bucket_of(len(q))), True), "SGLang's was timed faster"
        )
        options = sm_scale, k_scale, v_scale, logit_cap, sinks
        attempt(
            torch.ops.sglk.decode_attention.default, o, q, k_buffer, v_buffer, kv_indptr, kv_indices, *options
        )

    def _arguments(self, lengths: list[int], caches: Tensor) -> dict[str, Any]:
        q, o = (self.model.random(len(lengths), self.shape[0], self.shape[2]) for _ in range(2))
        splits = min(_SPLITS, self.model.arguments.triton_attention_num_kv_splits)
        partials = q.new_empty(len(q), self.shape[0], splits, self.shape[2], dtype=torch.float32)
        scratch = {
            "attn_logits": partials,
            "attn_lse": torch.empty_like(partials[..., 0]),
            "enable_lean": False,
        }
        scratch |= {
            "num_kv_splits": q.new_full((len(q),), splits, dtype=torch.int32),
            "max_kv_splits": splits,
        }
        return {"q": q, "o": o, **self._cached(caches, lengths), **scratch}

    def trials(self, sides: Sides, rows: int) -> Iterator[Comparison]:
        if rows == 1:  # one kernel serves every batch
            yield self._comparison(sides, self._arguments([150, 3], self._random_caches(200)))

    def workloads(self, sides: Sides, alike: Sequence[Any]) -> Iterator[tuple[int, Workload]]:
        for requests in self.model.batch_sizes(256):
            # A short context and a long one, since a graph's choice serves both.
            draws = [
                partial(self._arguments, [keys] * requests) for keys in (256, min(8192, 65536 // requests))
            ]
            call = (self.shape[::2], requests)
            yield requests, self._workload(sides, call, "o", draws * 2)


class Extend(_Attention):
    title = "extend attention"
    target = f"{_LAUNCHERS}.extend_attention.extend_attention_fwd"
    phase = "prefill"
    widths = (64, 128, 256)

    def run(
        self,
        q_extend: Tensor,
        k_extend: Tensor,
        v_extend: Tensor,
        o_extend: Tensor,
        k_buffer: Tensor,
        v_buffer: Tensor,
        qo_indptr: Tensor,
        kv_indptr: Tensor,
        kv_indices: Tensor,
        custom_mask: Tensor | None,
        is_causal: bool,
        mask_indptr: Tensor | None,
        max_len_extend: int,
        k_scale: float,
        v_scale: float,
        sm_scale: float | None = None,
        logit_cap: float = 0.0,
        sliding_window_size: int = -1,
        sinks: Tensor | None = None,
        xai_temperature_len: int = -1,
        # These only tune SGLang's launch, or go with a mask and a window together, which is refused.
        page_size: Any = None,
        extend_seq_lens_cpu: Any = None,
        bf16_dot: Any = None,
        window_kv_offsets: Any = None,
    ) -> None:
        expect(is_causal and xai_temperature_len <= 0, "it is not plain causal attention")
        if max_len_extend > _MOST_NEW_TOKENS:
            is_faster = self.model.ours_is_faster.get((q_extend.shape[1:], "prefill"), False)
            expect(is_faster, f"over {_MOST_NEW_TOKENS} new tokens, ours has not been timed faster")
        scale = q_extend.shape[-1] ** -0.5 if sm_scale is None else sm_scale
        attempt(
            torch.ops.sglk.extend_attention.default,
            o_extend,
            q_extend,
            k_extend,
            v_extend,
            qo_indptr,
            max_len_extend,
            k_buffer,
            v_buffer,
            kv_indptr,
            kv_indices,
            scale,
            k_scale,
            v_scale,
            logit_cap,
            sinks,
            sliding_window_size,
            custom_mask,
            None if custom_mask is None else mask_indptr,
        )

    def key(self) -> object:
        return super().key(), self.window

    def _arguments(self, prefixes: list[int], new: list[int], caches: Tensor) -> dict[str, Any]:
        heads = {
            "q_extend": self.shape[0],
            "o_extend": self.shape[0],
            "k_extend": self.shape[1],
            "v_extend": self.shape[1],
        }
        rows = {name: self.model.random(sum(new), count, self.shape[2]) for name, count in heads.items()}
        rule = {
            "custom_mask": None,
            "mask_indptr": None,
            "is_causal": True,
            "sliding_window_size": self.window,
        }
        return (
            rows
            | rule
            | self._cached(caches, prefixes)
            | {"qo_indptr": offsets_of(new, torch.int64).cuda(), "max_len_extend": max(new)}
        )

    def trials(self, sides: Sides, rows: int) -> Iterator[Comparison]:
        if rows > _MOST_NEW_TOKENS:
            return
        prefixes, new = [70, 0], [min(rows, 80), 2]
        arguments = self._arguments(prefixes, new, self._random_caches(100))
        if rows == 1 and self.model.speculates and self.window < 0:
            sees = [torch.rand(n, p + n).lt(0.5) | torch.eye(p + n)[p:].bool() for p, n in zip(prefixes, new)]
            mask = torch.cat([each.flatten() for each in sees]).cuda()
            arguments |= {
                "custom_mask": mask,
                "mask_indptr": offsets_of([each.numel() for each in sees], torch.int64).cuda(),
            }
        yield self._comparison(sides, arguments)

    def workloads(self, sides: Sides, alike: Sequence[Any]) -> Iterator[tuple[int, Workload]]:
        if self.window > 0:
            return
        if self.model.speculates:
            for requests in self.model.batch_sizes(64):
                new = [self.model.draft_tokens] * requests
                draws = [
                    partial(self._arguments, [keys] * requests, new)
                    for keys in (256, min(8192, 65536 // requests))
                ]
                yield requests, self._workload(sides, (), "o_extend", draws * 2)
        draws = [partial(self._arguments, [prefix], [1024]) for prefix in (0, 2048)]
        yield 1024, self._workload(sides, (self.shape[::2], "prefill"), "o_extend", draws, rule_is_rival=True)


HOOKS: list[type[Hook]] = [Decode, Extend]
