"""Why a hook cannot serve, whatever the model. The log and `sglk info` both ask here."""

from sglk_sglang._digests import change_of, has_changed
from sglk_sglang._hook import Hook
from sglk_sglang._machine import uses_aiter
from sglk_sglang._seam import Parameters
from sglk_sglang._settings import VARIABLE, Settings
from sglk_sglang._sglang import has, sglang, short_name


def unwanted(hook: type[Hook], settings: Settings) -> str | None:
    if hook.family not in settings.families:
        return f"{VARIABLE} does not list {hook.family}"
    if hook.replaces_aiter and not settings.replaces_aiter and uses_aiter():
        return "AITER is on"
    return None


def misfit(hook: type[Hook]) -> str | None:
    """What this release of SGLang has done to it."""
    if not has(hook.target):
        return f"this release has no {short_name(hook.target)}"
    if missing := set(Parameters(sglang(hook.target), hook.run).missing()) - {"self"}:
        return f"{short_name(hook.target)} has no `{min(missing)}` in this release"
    changed = next(filter(has_changed, hook.assumes), None)
    return changed and change_of(changed)
