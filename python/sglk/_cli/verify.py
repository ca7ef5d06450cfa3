import shlex
from argparse import Namespace

from sglk._cli.output import Report
from sglk._core.architectures import choose_targets
from sglk._core.filling import missing_entries, wanted_entries
from sglk._core.inventory import State, examine, stored_tunings
from sglk._core.loader import runtime

_MOST_LINES = 10


def run(options: Namespace) -> Report:
    targets = choose_targets(options.arch)
    wanted = wanted_entries(targets, options.families)
    missing, total = missing_entries(wanted, options.cache_dir), len(wanted)
    # Each reason takes a look through the folders, so those that are not shown are not sought.
    shown = missing if options.json else missing[:_MOST_LINES]
    reasons = {entry: runtime.explain_miss(*entry, options.cache_dir) for entry in shown}

    lines = [f"{entry}: {reason}" for entry, reason in reasons.items()]
    if len(shown) < len(missing):
        lines.append(f"... and {len(missing) - len(shown)} more")
    lines.append(f"{', '.join(targets)}: {total - len(missing)} of {total} entries are cached and intact")
    if missing:
        command = ["sglk", "prewarm", "--arch", ",".join(dict.fromkeys(entry.target for entry in missing))]
        command += ["--family", *options.families] if options.families else []
        command += ["--cache-dir", str(options.cache_dir)] if options.cache_dir else []
        lines.append(f"Run `{shlex.join(command)}`")

    tunings = {file.path: examine(file)[0] for file in stored_tunings(options.cache_dir, targets)}
    damaged = [path for path, state in tunings.items() if state is State.DAMAGED]
    usable = list(tunings.values()).count(State.USABLE)
    lines += [f"{path} is damaged, so a server would tune again" for path in damaged]
    lines += [f"{usable} of {len(tunings)} tuned choices are usable"] if tunings else []

    data = {
        "targets": targets,
        "intact": total - len(missing),
        "missing": [{**entry._asdict(), "reason": reason} for entry, reason in reasons.items()],
        "tunings": {"usable": usable, "damaged": damaged},
    }
    return Report(data, lines, succeeded=not missing and not damaged)
